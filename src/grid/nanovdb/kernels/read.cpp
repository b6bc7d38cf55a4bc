// Finds the leaves of NanoVDB grids, level by level from the roots. An active tile is treated as a
// node whose slots are all active tiles, so it expands on the way down like any other.

#include "grid/nanovdb/read.h"

#include <cstddef>

#include "grid/builder/kernels/builder.h"
#include "primitives/splits.h"

namespace voxnear::detail::nvdb {
namespace {

constexpr std::uint64_t kAllBits = ~std::uint64_t{0};
constexpr std::int64_t kWordBytes = sizeof(std::uint64_t);

std::vector<GridHead> read_heads(Context& context, const AnyView& buffer) {
  constexpr std::int64_t kHeadWords = kHeadBytes / kWordBytes;
  const std::int64_t size = buffer.size();
  const auto* words = static_cast<const std::uint64_t*>(buffer.data());
  if (size < kHeadBytes) return {};
  Executor executor(context);

  // Only a grid's size leads to the next, so one thread walks the chain.
  const auto count_and_starts = context.allocate<std::int64_t>(1 + size / kHeadBytes);
  std::int64_t* count = count_and_starts.data();
  std::int64_t* starts = count + 1;
  executor.for_each("walk chain", 1, [=] VOXNEAR_DEVICE(std::int64_t) {
    std::int64_t found = 0;
    for (std::int64_t at = 0; size - at >= kHeadBytes;) {
      starts[found++] = at;
      const auto bytes =
          static_cast<std::int64_t>(words[(at + offsetof(GridHeader, grid_size)) / kWordBytes]);
      if (bytes < kHeadBytes || bytes % kAlignment != 0 || bytes > size - at) break;
      at += bytes;
    }
    *count = found;
  });

  std::vector<GridHead> heads(static_cast<std::size_t>(context.read(count)));
  const auto gathered = context.allocate<std::uint64_t>(std::ssize(heads) * kHeadWords);
  std::uint64_t* out = gathered.data();
  executor.for_each("gather heads", gathered.size(), [=] VOXNEAR_DEVICE(std::int64_t i) {
    out[i] = words[starts[i / kHeadWords] / kWordBytes + i % kHeadWords];
  });
  context.download(heads.data(), out, heads.size() * sizeof(GridHead));
  return heads;
}

struct Findings {
  std::uint64_t first_fault = kAllBits;
  Box bounds;  // of the lower nodes
};

/// The buffer, read only at positions that a plan or a checked link gives.
struct Walker {
  const std::uint64_t* words;
  const TreePlan* plans;
  std::uint32_t* reached;  // a bit for each position at which a node may start
  Findings* findings;

  [[nodiscard]] VOXNEAR_DEVICE std::uint64_t word(std::int64_t at) const {
    return words[at / kWordBytes];
  }

  VOXNEAR_DEVICE std::int64_t fail(std::int64_t at, LinkFault fault) const {
    atomic_min(&findings->first_fault, static_cast<std::uint64_t>(at) << kLinkFaultBits |
                                           static_cast<std::uint64_t>(fault));
    return FoundNode::kNothing;
  }

  /// The node that the link at `at`, an offset from `parent`, leads to.
  [[nodiscard]] VOXNEAR_DEVICE std::int64_t follow(std::int64_t at, std::int64_t parent,
                                                   const NodeArray& nodes) const {
    // In unsigned arithmetic a link before the array lands far past its end.
    const std::uint64_t offset = word(at) + static_cast<std::uint64_t>(parent - nodes.begin);
    if (offset >= static_cast<std::uint64_t>(nodes.count * nodes.node_bytes) ||
        offset % static_cast<std::uint64_t>(nodes.node_bytes) != 0) {
      return fail(at, LinkFault::stray);
    }
    const std::int64_t node = nodes.begin + static_cast<std::int64_t>(offset);
    const std::uint32_t bit = 1U << (node / kAlignment % 32);
    if ((atomic_or(reached + node / kAlignment / 32, bit) & bit) != 0) {
      return fail(node, LinkFault::shared);
    }
    return node;
  }

  /// Which of 64 slots of an upper or lower node hold a child.
  [[nodiscard]] VOXNEAR_DEVICE std::uint64_t children(const FoundNode& node, int mask_words,
                                                      int index) const {
    return node.is_tile ? 0 : word(node.at + kTileMask + (mask_words + index) * kWordBytes);
  }

  /// Which of them hold a child or an active tile.
  [[nodiscard]] VOXNEAR_DEVICE std::uint64_t occupied(const FoundNode& node, int mask_words,
                                                      int index) const {
    if (node.at == FoundNode::kNothing) return 0;
    if (node.is_tile) return kAllBits;
    return word(node.at + kTileMask + index * kWordBytes) | children(node, mask_words, index);
  }

  static constexpr std::int64_t kTileMask = offsetof(IndexLower, tile_mask);
};

Array<FoundNode> find_uppers(Executor& executor, Walker walker,
                             std::span<const CheckedGrid> grids) {
  std::vector<std::int64_t> host_splits{0};
  for (const CheckedGrid& grid : grids) {
    host_splits.push_back(host_splits.back() + grid.head.root_tiles);
  }
  const auto offsets = executor.context().upload<std::int64_t>(host_splits);
  const SplitsView splits{offsets.data(), std::ssize(grids), host_splits.back()};
  auto found = executor.context().allocate<FoundNode>(splits.rows);
  FoundNode* out = found.data();
  executor.for_each("read root tiles", splits.rows, [=] VOXNEAR_DEVICE(std::int64_t i) {
    const std::int64_t member = splits.member_of(i);
    const TreePlan& plan = walker.plans[member];
    const std::int64_t tile = plan.tiles + (i - splits.begin(member)) * plan.tile_bytes;
    const std::uint64_t key = walker.word(tile);
    const Leaf corner{static_cast<std::int32_t>(key >> 42 << 12),
                      static_cast<std::int32_t>(key >> 21 << 12),
                      static_cast<std::int32_t>(key << 12), static_cast<std::int32_t>(member)};
    const std::int64_t link = tile + offsetof(IndexTile, child);
    if (walker.word(link) != 0) {
      out[i] = {corner, walker.follow(link, plan.root, plan.nodes[kUpperLevel]), false};
    } else {
      const auto active =
          static_cast<std::uint32_t>(walker.word(tile + offsetof(IndexTile, active)));
      out[i] = {corner, active != 0 ? tile + plan.tile_value : FoundNode::kNothing, true};
    }
  });
  return found;
}

VOXNEAR_DEVICE void include_lower(Box& bounds, const Leaf& corner) {
  const std::int32_t low[3] = {corner.x, corner.y, corner.z};
  for (int axis = 0; axis < 3; ++axis) {
    atomic_min(&bounds.low[axis], low[axis]);
    atomic_max(&bounds.high[axis], low[axis] + 127);
  }
}

/// What the upper or lower nodes in `parents` hold. One thread takes one word of a node's masks.
Array<FoundNode> find_children(Executor& executor, Walker walker,
                               std::span<const CheckedGrid> grids, const Array<FoundNode>& parents,
                               Level level) {
  Context& context = executor.context();
  const int bits = level == kUpperLevel ? 5 : 4;
  const int child_bits = level == kUpperLevel ? 7 : 3;
  const int mask_words = 1 << (3 * bits - 6);
  const std::int64_t items = parents.size() * mask_words;
  if (items == 0) return {};

  const FoundNode* nodes = parents.data();
  const auto count_of = [=] VOXNEAR_DEVICE(std::int64_t i) -> std::int64_t {
    const auto index = static_cast<int>(i % mask_words);
    return popcount(walker.occupied(nodes[i / mask_words], mask_words, index));
  };
  const auto sums = sum_chunks<std::int64_t>(executor, "count children", items, count_of);
  const std::int64_t total = sums.read_total(context);
  check_found(context.device(), grids, static_cast<Level>(level - 1), total);

  auto found = context.allocate<FoundNode>(total);
  FoundNode* out = found.data();
  scan_chunks<std::int64_t>(
      executor, "follow links", sums, count_of,
      [=] VOXNEAR_DEVICE(std::int64_t i, std::int64_t count, std::int64_t end) {
        if (count == 0) return;
        const FoundNode node = nodes[i / mask_words];
        const TreePlan& plan = walker.plans[node.corner.member];
        const auto index = static_cast<int>(i % mask_words);
        const std::uint64_t children = walker.children(node, mask_words, index);
        std::int64_t next = end - count;
        for (auto left = walker.occupied(node, mask_words, index); left != 0; left &= left - 1) {
          const int slot = index * 64 + lowest_bit(left);
          const int last = (1 << bits) - 1;
          const Leaf corner{node.corner.x + (slot >> 2 * bits << child_bits),
                            node.corner.y + ((slot >> bits & last) << child_bits),
                            node.corner.z + ((slot & last) << child_bits), node.corner.member};
          const std::int64_t entry = node.at + plan.nodes[level].table + slot * plan.entry_bytes;
          if ((children >> lowest_bit(left) & 1) != 0) {
            out[next++] = {corner, walker.follow(entry, node.at, plan.nodes[level - 1]), false};
          } else {
            out[next++] = {corner, node.is_tile ? node.at : entry, true};
          }
          if (level == kUpperLevel) include_lower(walker.findings->bounds, corner);
        }
      });
  return found;
}

struct LeafSource {
  Walker walker;
  const FoundNode* leaves;

  template <class Sink>
  VOXNEAR_DEVICE void operator()(std::int64_t i, Sink& sink) const {
    const FoundNode leaf = leaves[i];
    LeafMask mask;
    VOXNEAR_UNROLL
    for (int x = 0; x < 8; ++x) {
      mask.words[x] = leaf.is_tile ? kAllBits : walker.word(leaf.at + kMask + x * kWordBytes);
    }
    sink.add(leaf.corner, mask);
  }

  static constexpr std::int64_t kMask = offsetof(IndexLeaf, mask);
};

Topology read_trees(Context& context, const AnyView& buffer, std::span<const CheckedGrid> grids) {
  const auto members = std::ssize(grids);
  if (members == 0) return {LeafTable::empty(context, 0), {}};
  Executor executor(context);
  std::vector<TreePlan> host_plans;
  host_plans.reserve(grids.size());
  for (const CheckedGrid& grid : grids) host_plans.push_back(grid.plan);
  const auto plans = context.upload<TreePlan>(host_plans);
  const auto reached = context.allocate<std::uint32_t>(buffer.size() / kAlignment / 32 + 1);
  context.zero(reached);
  const Findings nothing;
  const auto findings = context.upload<Findings>({&nothing, 1});
  const Walker walker{static_cast<const std::uint64_t*>(buffer.data()), plans.data(),
                      reached.data(), findings.data()};

  const auto uppers = find_uppers(executor, walker, grids);
  const auto lowers = find_children(executor, walker, grids, uppers, kUpperLevel);
  const auto leaves = find_children(executor, walker, grids, lowers, kLowerLevel);
  const Findings found = context.read(findings.data());
  if (found.first_fault != kAllBits) refuse_link(grids, found.first_fault);

  const BuildPlan plan{members, found.bounds, leaves.size(), 8 * leaves.size()};
  return {build(executor, "read leaves", plan, LeafSource{walker, leaves.data()}), leaves};
}

const Implements heads_registration(read_heads_op, read_heads);
const Implements trees_registration(read_trees_op, read_trees);

}  // namespace
}  // namespace voxnear::detail::nvdb
