#include "io/outline.h"

#include <algorithm>
#include <cstddef>
#include <exception>
#include <memory>
#include <utility>

#include "grid/nanovdb/kernels/records.h"
#include "io/checksum.h"

namespace voxnear::detail::nvdb {
namespace {

constexpr std::int64_t kLeafBytes = sizeof(IndexLeaf);

Box leaf_box(const Bytes& outline, std::int64_t i) {
  return stored_box(load<IndexLeaf>(outline, kEmptyGridBytes + i * kLeafBytes));
}

/// Moves what follows the root by `bytes`, in a head.
void shift(GridHead& head, std::int64_t bytes) {
  head.grid.grid_size += bytes;
  head.grid.blind_offset += bytes;
  head.tree.node_offsets[kLeafLevel] += bytes;
}

/// Passes on the nodes of one level. Node i has the children from `starts[i]` up to `starts[i +
/// 1]`, which are `child_bytes` each and follow the last node.
template <class Node, class BoxOf>
void expand_level(std::int64_t count, const std::int32_t* starts, std::int64_t child_bytes,
                  const BoxOf& box_of_child, const Sink& sink) {
  const auto node = std::make_unique<Node>();
  for (std::int64_t i = 0; i < count; ++i) {
    std::memset(static_cast<void*>(node.get()), 0, sizeof(Node));
    node->box = {};
    node->flags = kHasBoxes;
    for (std::int64_t child = starts[i]; child < starts[i + 1]; ++child) {
      const Box box = box_of_child(child);
      const int slot = Node::slot_of(box.low[0], box.low[1], box.low[2]);
      node->table[slot] = (count - i) * std::int64_t{sizeof(Node)} + child * child_bytes;
      node->child_mask[slot / 64] |= std::uint64_t{1} << (slot % 64);
      node->box = node->box + box;
    }
    sink(bytes_of(*node));
  }
}

/// Stops the pieces of a grid that has no outline.
struct NeededWhole : std::exception {};

/// None if the head is damaged. Reading the grid whole then reports that, with the file's name.
std::optional<TreePlan> plan_of(const GridHead& head, std::int64_t size) {
  try {
    check_frame(head, size, {});
    return check_grid(head, 0, {}).plan;
  } catch (const FormatError&) {
    return {};
  }
}

/// The range of bytes that an outline leaves out, from the root's tiles up to the leaves. There is
/// none unless that is at least half of the grid, and the leaves alone determine it.
std::optional<std::pair<std::int64_t, std::int64_t>> dispensable(const GridHead& head,
                                                                 std::int64_t size) {
  const std::optional<TreePlan> plan = plan_of(head, size);
  if (!plan) return {};
  const std::int64_t leaves_at = plan->nodes[kLeafLevel].begin;
  const bool has_tiles = std::ranges::any_of(head.tree.tile_counts, [](auto n) { return n > 0; });
  const bool blind_follows = head.grid.blind_count == 0 || head.grid.blind_offset >= leaves_at;
  const bool has_boxes = (head.grid.flags & kHasBoxes) != 0;
  if (has_tiles || !blind_follows || !has_boxes || leaves_at < size / 2 ||
      leaves_at < plan->tiles || std::cmp_not_equal(head.grid.grid_size, size) ||
      !has_running_checksums(head)) {
    return {};
  }
  return std::pair{plan->tiles, leaves_at};
}

}  // namespace

Bytes outline_of(Context& host, const GridBatch& member, const Stream& stream) {
  const LeafTable& table = member.table();
  const GridBatch nothing(LeafTable::empty(host, 1), member.members());
  auto head = load<GridHead>(nothing.to_nanovdb(stream), 0);
  const Bytes outline = host.allocate<std::uint8_t>(kEmptyGridBytes + table.leaves() * kLeafBytes);
  host.zero(outline);
  const TableView view = table.view();
  for (std::int64_t i = 0; i < table.leaves(); ++i) {
    store(outline, kEmptyGridBytes + i * kLeafBytes, leaf_record(view, i, 0));
    head.box = head.box + leaf_box(outline, i);
  }
  write_world_bounds(head.grid, head.box, member.members().transforms().front());
  head.grid.flags |= kHasBoxes;
  head.grid.grid_size = head.grid.blind_offset = outline.size();
  head.grid.value_count = table.voxels() + 1;
  head.tree.node_offsets[kLeafLevel] = kEmptyGridBytes - kTreeOffset;
  head.tree.node_counts[kLeafLevel] = static_cast<std::uint32_t>(table.leaves());
  head.tree.voxel_count = table.voxels();
  store(outline, 0, head);
  return outline;
}

GridHead whole_head(const Bytes& outline, const GridBatch& member) {
  const MemberStart& total = member.table().starts().back();
  auto head = load<GridHead>(outline, 0);
  std::int64_t* offsets = head.tree.node_offsets;
  offsets[kUpperLevel] = offsets[kLeafLevel] + total.upper * std::int64_t{sizeof(IndexTile)};
  offsets[kLowerLevel] = offsets[kUpperLevel] + total.upper * std::int64_t{sizeof(IndexUpper)};
  shift(head, offsets[kLowerLevel] + total.lower * std::int64_t{sizeof(IndexLower)} -
                  offsets[kLeafLevel]);
  head.tree.node_counts[kLowerLevel] = total.lower;
  head.tree.node_counts[kUpperLevel] = head.root_tiles = total.upper;
  return head;
}

void expand(const GridHead& head, const Bytes& outline, const GridBatch& member, const Sink& sink) {
  const TableView table = member.table().view();
  const MemberStart& total = member.table().starts().back();
  sink(bytes_of(head));
  sink(span_of(outline.slice(kHeadBytes, kEmptyGridBytes)));
  for (std::int64_t i = 0; i < total.upper; ++i) {
    const Leaf& first = table.leaves[table.lower_starts[table.upper_starts[i]]];
    const std::int64_t node =
        head.tree.node_offsets[kUpperLevel] + i * std::int64_t{sizeof(IndexUpper)};
    sink(bytes_of(
        IndexTile{tile_key(first.x, first.y, first.z), kTreeOffset + node - kRootOffset, 0, 0}));
  }
  const auto of_leaf = [&](std::int64_t i) { return leaf_box(outline, i); };
  const auto of_lower = [&](std::int64_t i) {
    Box box;
    for (auto leaf = table.lower_starts[i]; leaf < table.lower_starts[i + 1]; ++leaf) {
      box = box + of_leaf(leaf);
    }
    return box;
  };
  expand_level<IndexUpper>(total.upper, table.upper_starts, sizeof(IndexLower), of_lower, sink);
  expand_level<IndexLower>(total.lower, table.lower_starts, kLeafBytes, of_leaf, sink);
  sink(span_of(outline.slice(kEmptyGridBytes, outline.size())));
}

std::optional<Outlined> read_outline(Context& host, std::int64_t size, const Pieces& grid) {
  Outlined found{};
  RunningChecksums sums(size);
  std::int64_t at = 0;
  std::pair<std::int64_t, std::int64_t> gap;
  const auto keep = [&](std::span<const std::uint8_t> piece) {
    if (at == 0) {
      if (std::ssize(piece) < kHeadBytes) throw NeededWhole();
      std::memcpy(static_cast<void*>(&found.head), piece.data(), kHeadBytes);
      const auto range = dispensable(found.head, size);
      if (!range) throw NeededWhole();
      gap = *range;
      found.outline = host.allocate<std::uint8_t>(size - (gap.second - gap.first));
    }
    const std::int64_t end = at + std::ssize(piece);
    if (at < gap.first) {
      std::memcpy(found.outline.data() + at, piece.data(), std::min(end, gap.first) - at);
    }
    if (const std::int64_t from = std::max(at, gap.second); from < end) {
      std::memcpy(found.outline.data() + gap.first + (from - gap.second),
                  piece.data() + (from - at), end - from);
    }
    sums.add(piece);
    at = end;
  };
  try {
    grid(keep);
  } catch (const NeededWhole&) {
    return {};
  }
  const Checksums stored{found.head.grid.checksum_head, found.head.grid.checksum_tail};
  if (at != size || sums.result() != stored) return {};

  GridHead head = found.head;
  shift(head, gap.first - gap.second);
  head.tree.node_counts[kLowerLevel] = head.tree.node_counts[kUpperLevel] = head.root_tiles = 0;
  store(found.outline, 0, head);
  return found;
}

GridBatch read_leaves(Context& host, const Bytes& outline, const CheckedGrid& checked,
                      Array<FoundNode>& leaves, const Stream& stream) {
  const NodeArray& nodes = checked.plan.nodes[kLeafLevel];
  leaves = host.allocate<FoundNode>(nodes.count);
  const AnyArray origins = host.allocate(DType::int32, {nodes.count, 3});
  const AnyArray masks = host.allocate(DType::uint64, {nodes.count, 8});
  std::int32_t* corners = origins.as<std::int32_t>().data();
  std::uint64_t* words = masks.as<std::uint64_t>().data();
  for (std::int64_t i = 0; i < nodes.count; ++i) {
    // Leaves of every type start alike.
    const std::int64_t at = nodes.begin + i * nodes.node_bytes;
    const auto leaf = load<IndexLeaf>(outline, at);
    for (int axis = 0; axis < 3; ++axis) corners[3 * i + axis] = leaf.low[axis] & ~7;
    std::ranges::copy(leaf.mask.words, words + 8 * i);
    leaves.data()[i] = {Leaf::holding(0, leaf.low[0], leaf.low[1], leaf.low[2]), at, false};
  }
  const GridBatch grid = GridBatch::from_leaves(origins, masks, {}, {}, stream);
  check_voxel_count(checked, grid.num_voxels());
  const GridHeader& header = checked.head.grid;
  return {grid.table(), Members({transform_of(header)}, {name_in(header)})};
}

}  // namespace voxnear::detail::nvdb
