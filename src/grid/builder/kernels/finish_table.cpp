// The end of the builder: everything in a table that follows from its leaves and masks.

#include <utility>

#include "grid/builder/kernels/builder.h"

namespace voxnear::detail {
namespace {

struct Tally {
  std::int64_t voxels = 0;
  std::int32_t lowers = 0;
  std::int32_t uppers = 0;

  VOXNEAR_HOST_DEVICE friend Tally operator+(const Tally& a, const Tally& b) {
    return {a.voxels + b.voxels, a.lowers + b.lowers, a.uppers + b.uppers};
  }
};

/// The box is summed but never scanned, which would double the scan's registers.
struct BoxedTally : Tally {
  Box box;

  VOXNEAR_HOST_DEVICE friend BoxedTally operator+(const BoxedTally& a, const BoxedTally& b) {
    return {static_cast<const Tally&>(a) + b, a.box + b.box};
  }
};

/// A leaf counts the nodes of which it is the first.
VOXNEAR_DEVICE inline Tally tally_of(const TableView& table, std::int64_t i) {
  const Leaf leaf = table.leaves[i];
  const Leaf previous = table.leaves[i == 0 ? 0 : i - 1];
  const std::int32_t changed =
      i == 0 || leaf.member != previous.member
          ? -1
          : (leaf.x ^ previous.x) | (leaf.y ^ previous.y) | (leaf.z ^ previous.z);
  const LeafMask mask = table.masks[i];
  int voxels = 0;
  VOXNEAR_UNROLL
  for (int x = 0; x < 8; ++x) voxels += popcount(mask.words[x]);
  return {voxels, changed >> 7 != 0 ? 1 : 0, changed >> 12 != 0 ? 1 : 0};
}

VOXNEAR_DEVICE inline std::uint64_t running_counts(const LeafMask& mask) {
  std::uint64_t running = 0;
  std::uint64_t count = 0;
  VOXNEAR_UNROLL
  for (int x = 0; x < 7; ++x) {
    count += popcount(mask.words[x]);
    running |= count << (9 * x);
  }
  return running;
}

/// Which leaf gets which slot varies from run to run, but no look-up can tell.
VOXNEAR_DEVICE void enter(const TableView& table, const Leaf& leaf, std::int32_t number) {
  const std::uint32_t slots = table.slot_count();
  if constexpr (!Executor::kIsGpu) {
    constexpr std::int64_t kAhead = 8;  // leaves, whose work takes about as long as a cache miss
    const Leaf later = table.leaves[minimum(number + kAhead, table.leaf_count - 1)];
    __builtin_prefetch(table.slots + later.home_slot(slots), /*for writing*/ 1);
  }
  for (std::uint32_t slot = leaf.home_slot(slots);
       atomic_cas(table.slots + slot, -1, number) >= 0;) {
    if (++slot == slots) slot = 0;
  }
}

void hash_leaves(Executor& executor, const TableView table) {
  executor.for_each("hash leaves", table.leaf_count, [=] VOXNEAR_DEVICE(std::int64_t i) {
    enter(table, table.leaves[i], static_cast<std::int32_t>(i));
  });
}

VOXNEAR_DEVICE void index_leaf(const TableView& table, std::int32_t i, const Tally& own,
                               const Tally& sum) {
  const Leaf leaf = table.leaves[i];
  const MemberStart start{sum.voxels - own.voxels, i, sum.lowers - own.lowers,
                          sum.uppers - own.uppers};
  table.rows[i] = {start.voxel, running_counts(table.masks[i])};
  if (own.lowers != 0) table.lower_starts[start.lower] = i;
  if (own.uppers != 0) {
    table.upper_starts[start.upper] = start.lower;
    // A member's first leaf also starts the empty members before it.
    const std::int32_t previous = i == 0 ? -1 : table.leaves[i - 1].member;
    for (std::int32_t member = leaf.member; member > previous; --member)
      table.starts[member] = start;
  }
  if (i + 1 == table.leaf_count) {
    table.lower_starts[sum.lowers] = i + 1;
    table.upper_starts[sum.uppers] = sum.lowers;
    for (std::int64_t member = table.members; member > leaf.member; --member) {
      table.starts[member] = {sum.voxels, i + 1, sum.lowers, sum.uppers};
    }
  }
}

VOXNEAR_DEVICE void widen(Box& bounds, const Box& box) {
  VOXNEAR_UNROLL
  for (int axis = 0; axis < 3; ++axis) {
    atomic_min(&bounds.low[axis], box.low[axis]);
    atomic_max(&bounds.high[axis], box.high[axis]);
  }
}

}  // namespace

LeafTable finish_table(Executor& executor, LeafTable table) {
  if (table.leaves() == 0) return LeafTable::empty(executor.context(), table.members());
  const TableView view = table.view();
  const auto clear_and_count = [=] VOXNEAR_DEVICE(std::int64_t i) {
    for (int slot = 0; slot < kSlotsPerLeaf; ++slot) view.slots[kSlotsPerLeaf * i + slot] = -1;
    view.lower_starts[i + 1] = view.upper_starts[i + 1] = 0;  // copies read the unused ones too
    if (i == 0) *view.bounds = {};
    return BoxedTally{tally_of(view, i), box_of(view.leaves[i], view.masks[i])};
  };
  const auto sums =
      sum_chunks<BoxedTally>(executor, "count voxels", table.leaves(), clear_and_count);
  const BoxedTally* chunks = sums.sums.data();
  const std::int64_t chunk_count = sums.sums.size();
  scan_chunks<Tally>(
      executor, "index leaves", sums,
      [=] VOXNEAR_DEVICE(std::int64_t i) { return tally_of(view, i); },
      [=] VOXNEAR_DEVICE(std::int64_t i, const Tally& own, const Tally& sum) {
        index_leaf(view, static_cast<std::int32_t>(i), own, sum);
        if (i < chunk_count) widen(*view.bounds, chunks[i].box);
      });
  // The host needs nothing of the hash table, so the device fills that while the host wakes up.
  table.read_summary(executor.context(), [&] { hash_leaves(executor, view); });
  return table;
}

LeafTable drop_empty_leaves(Executor& executor, const LeafTable& source, const LeafMask* masks) {
  const auto kept = sum_chunks<std::int32_t>(
      executor, "count leaves", source.leaves(),
      [=] VOXNEAR_DEVICE(std::int64_t i) { return is_empty(masks[i]) ? 0 : 1; });
  return drop_empty_leaves(executor, source, masks, kept);
}

LeafTable drop_empty_leaves(Executor& executor, const LeafTable& source, const LeafMask* masks,
                            const ChunkSums<std::int32_t>& kept) {
  LeafTable table(executor.context(), source.members(), kept.read_total(executor.context()));
  const Leaf* leaves = source.view().leaves;
  const TableView out = table.view();
  scan_chunks<std::int32_t>(
      executor, "drop empty leaves", kept,
      [=] VOXNEAR_DEVICE(std::int64_t i) { return is_empty(masks[i]) ? 0 : 1; },
      [=] VOXNEAR_DEVICE(std::int64_t i, std::int32_t keep, std::int32_t end) {
        if (keep == 0) return;
        out.leaves[end - 1] = leaves[i];
        out.masks[end - 1] = masks[i];
      });
  return finish_table(executor, std::move(table));
}

}  // namespace voxnear::detail
