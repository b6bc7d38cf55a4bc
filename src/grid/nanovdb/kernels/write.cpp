// NanoVDB's bytes, from the bottom up: one launch for each level, in which a block clears a node,
// links its children and unites their boxes. Every byte is written by the block that owns it, so
// the buffer is crossed once. The table knows all the counts, so nothing waits.

#include <cstring>

#include "grid/nanovdb/kernels/records.h"
#include "grid/nanovdb/layout.h"
#include "grid/ops.h"
#include "primitives/kernels/chunk_scan.h"

namespace voxnear::detail {
namespace {

using namespace nvdb;

/// Where the parts of one member's grid are. Nodes go by their numbers in the whole table.
class GridPlace {
 public:
  VOXNEAR_DEVICE GridPlace(const TableView& table, std::int64_t member, std::uint8_t* buffer)
      : first(table.starts[member]),
        end(table.starts[member + 1]),
        grid(buffer + grid_offset(member, first)) {}

  [[nodiscard]] VOXNEAR_DEVICE IndexTile* tile(std::int32_t i) const {
    return reinterpret_cast<IndexTile*>(grid + kEmptyGridBytes) + (i - first.upper);
  }
  [[nodiscard]] VOXNEAR_DEVICE IndexUpper* upper(std::int32_t i) const {
    return reinterpret_cast<IndexUpper*>(tile(end.upper)) + (i - first.upper);
  }
  [[nodiscard]] VOXNEAR_DEVICE IndexLower* lower(std::int32_t i) const {
    return reinterpret_cast<IndexLower*>(upper(end.upper)) + (i - first.lower);
  }
  [[nodiscard]] VOXNEAR_DEVICE IndexLeaf* leaf(std::int32_t i) const {
    return reinterpret_cast<IndexLeaf*>(lower(end.lower)) + (i - first.leaf);
  }

  MemberStart first, end;
  std::uint8_t* grid;
};

VOXNEAR_DEVICE std::int64_t distance(const void* from, const void* to) {
  return static_cast<const std::uint8_t*>(to) - static_cast<const std::uint8_t*>(from);
}

VOXNEAR_DEVICE void clear(const Block& block, void* data, int bytes) {
  struct alignas(16) Widest {
    std::uint64_t words[2];
  };
  if constexpr (Executor::kIsGpu) {
    for (int i = block.thread(); i < bytes / 16; i += block.size())
      static_cast<Widest*>(data)[i] = {};
    block.sync();
  } else {
    std::memset(data, 0, bytes);
  }
}

struct Child {
  const void* node;
  Box box;
};

/// Writes a node whose children are `child_of(i)` for i from `begin` up to `end`.
template <class Node, class ChildOf>
VOXNEAR_DEVICE void write_node(const Block& block, BlockSums<Box>& shared, Node* node,
                               std::int32_t begin, std::int32_t end, ChildOf child_of) {
  clear(block, node, sizeof(Node));
  Box box;
  for (std::int32_t i = begin + block.thread(); i < end; i += block.size()) {
    const Child child = child_of(i);
    const int slot = Node::slot_of(child.box.low[0], child.box.low[1], child.box.low[2]);
    node->table[slot] = distance(node, child.node);
    const std::uint64_t bit = std::uint64_t{1} << (slot % 64);
    if constexpr (Executor::kIsGpu) {
      atomic_or(&node->child_mask[slot / 64], bit);
    } else {
      node->child_mask[slot / 64] |= bit;
    }
    box = box + child.box;
  }
  box = shared.sum(block, box);
  if (block.thread() != 0) return;
  node->box = box;
  node->flags = kHasBoxes;
}

VOXNEAR_DEVICE Child write_leaf(const TableView& table, const GridPlace& place, std::int32_t i) {
  const IndexLeaf leaf = leaf_record(table, i, place.first.voxel);
  *place.leaf(i) = leaf;
  return {place.leaf(i), stored_box(leaf)};
}

template <class T>
VOXNEAR_DEVICE void write_map(Map<T>& map, const Transform& transform) {
  VOXNEAR_UNROLL
  for (int axis = 0; axis < 3; ++axis) {
    const auto size = static_cast<T>(transform.voxel_size[axis]);
    map.matrix[4 * axis] = size;
    map.inverse[4 * axis] = 1 / size;
    map.translation[axis] = static_cast<T>(transform.origin[axis]);
  }
  map.taper = 1;
}

/// Everything before the tiles, apart from the name, over zeros.
VOXNEAR_DEVICE void write_headers(const GridPlace& place, std::int64_t member, std::int64_t members,
                                  const Transform& transform, const Box& box) {
  const MemberStart first = place.first;
  const MemberStart end = place.end;
  const bool empty = first.leaf == end.leaf;

  auto& header = *reinterpret_cast<GridHeader*>(place.grid);
  header.magic = kGridMagic;
  header.checksum_head = header.checksum_tail = kNoChecksum;
  header.version = kVersion;
  header.flags = kBreadthFirst | (empty ? 0 : kHasBoxes);
  header.grid_index = static_cast<std::uint32_t>(member);
  header.grid_count = static_cast<std::uint32_t>(members);
  header.grid_size = header.blind_offset = distance(place.grid, place.leaf(end.leaf));
  write_map(header.map32, transform);
  write_map(header.map64, transform);
  write_world_bounds(header, box, transform);
  VOXNEAR_UNROLL
  for (int axis = 0; axis < 3; ++axis) {
    const double size = transform.voxel_size[axis];
    const double origin = transform.origin[axis];
    header.voxel_size[axis] = (size + origin) - origin;  // as NanoVDB rounds it
  }
  header.grid_class = kIndexClass;
  header.grid_type = kOnIndexType;
  header.value_count = end.voxel - first.voxel + 1;

  auto& tree = *reinterpret_cast<TreeHeader*>(place.grid + kTreeOffset);
  if (!empty) {
    tree.node_offsets[0] = distance(&tree, place.leaf(first.leaf));
    tree.node_offsets[1] = distance(&tree, place.lower(first.lower));
    tree.node_offsets[2] = distance(&tree, place.upper(first.upper));
  }
  tree.node_offsets[3] = kRootOffset - kTreeOffset;
  tree.node_counts[0] = end.leaf - first.leaf;
  tree.node_counts[1] = end.lower - first.lower;
  tree.node_counts[2] = end.upper - first.upper;
  tree.voxel_count = end.voxel - first.voxel;

  auto& root = *reinterpret_cast<IndexRoot*>(place.grid + kRootOffset);
  root.box = box;
  root.tile_count = end.upper - first.upper;
}

void write_nanovdb(Context& context, const LeafTable& source,
                   const TransformsView& member_transforms, const char* names,
                   std::uint8_t* buffer) {
  Executor executor(context);
  const TableView table = source.view();
  const TransformsView transforms = member_transforms;
  const MemberStart total = source.starts().back();
  using Shared = BlockSums<Box>;

  executor.for_each_block<kChunkThreads, Shared>(
      "write lower nodes", total.lower, [=] VOXNEAR_DEVICE(const Block& block, Shared& shared) {
        const auto node = static_cast<std::int32_t>(block.index());
        const std::int32_t begin = table.lower_starts[node];
        const GridPlace place(table, table.leaves[begin].member, buffer);
        write_node(block, shared, place.lower(node), begin, table.lower_starts[node + 1],
                   [&](std::int32_t i) { return write_leaf(table, place, i); });
      });

  executor.for_each_block<kChunkThreads, Shared>(
      "write upper nodes", total.upper, [=] VOXNEAR_DEVICE(const Block& block, Shared& shared) {
        const auto node = static_cast<std::int32_t>(block.index());
        const std::int32_t begin = table.upper_starts[node];
        const GridPlace place(table, table.leaves[table.lower_starts[begin]].member, buffer);
        write_node(block, shared, place.upper(node), begin, table.upper_starts[node + 1],
                   [&](std::int32_t i) { return Child{place.lower(i), place.lower(i)->box}; });
      });

  executor.for_each_block<kChunkThreads, Shared>(
      "write roots", table.members, [=] VOXNEAR_DEVICE(const Block& block, Shared& shared) {
        const std::int64_t member = block.index();
        const GridPlace place(table, member, buffer);
        clear(block, place.grid, kEmptyGridBytes);
        Box box;
        for (std::int32_t i = place.first.upper + block.thread(); i < place.end.upper;
             i += block.size()) {
          const Box child = place.upper(i)->box;
          *place.tile(i) = {tile_key(child.low[0], child.low[1], child.low[2]),
                            distance(place.grid + kRootOffset, place.upper(i)), 0, 0};
          box = box + child;
        }
        for (std::size_t i = block.thread(); names != nullptr && i < kNameBytes;
             i += block.size()) {
          reinterpret_cast<GridHeader*>(place.grid)->name[i] = names[member * kNameBytes + i];
        }
        box = shared.sum(block, box);
        if (block.thread() == 0)
          write_headers(place, member, table.members, transforms[member], box);
      });
}

const Implements registration(write_nanovdb_op, write_nanovdb);

}  // namespace
}  // namespace voxnear::detail
