// Operations that keep leaves where they are: union, intersection, pruning and concatenation.

#include <utility>
#include <vector>

#include "grid/builder/kernels/builder.h"
#include "grid/ops.h"

namespace voxnear::detail {
namespace {

struct UnionSource {
  template <class Sink>
  VOXNEAR_DEVICE void operator()(std::int64_t item, Sink& sink) const {
    const bool first = item < left.leaf_count;
    const std::int64_t i = first ? item : item - left.leaf_count;
    sink.add_lazily((first ? left.leaves : right.leaves)[i],
                    [&](int x) { return (first ? left.masks : right.masks)[i].words[x]; });
  }

  TableView left, right;
};

LeafTable merge(Context& context, const LeafTable& left, const LeafTable& right) {
  Executor executor(context);
  const std::int64_t leaves = left.leaves() + right.leaves();
  return build<Fill::by_word>(executor, "merge",
                              {left.members(), left.bounds() + right.bounds(), leaves, 8 * leaves},
                              UnionSource{left.view(), right.view()});
}

LeafTable intersect(Context& context, const LeafTable& left, const LeafTable& right,
                    bool complement) {
  Executor executor(context);
  const TableView own = left.view();
  const GridView other = right.lookup_view();
  const LeafMask* other_masks = right.view().masks;
  const std::uint64_t flip = complement ? ~std::uint64_t{0} : 0;
  return rebuild(executor, "intersect", left, [=] VOXNEAR_DEVICE(std::int64_t i) {
    const Leaf leaf = own.leaves[i];
    const std::int32_t match = other.find_leaf(leaf.member, leaf.x, leaf.y, leaf.z);
    const LeafMask allowed = match < 0 ? LeafMask{} : other_masks[match];
    LeafMask mask = own.masks[i];
    VOXNEAR_UNROLL
    for (int x = 0; x < 8; ++x) mask.words[x] &= allowed.words[x] ^ flip;
    return mask;
  });
}

// A thread for each word: a whole leaf would be a long chain of loads.
LeafTable prune(Context& context, const LeafTable& table, const std::uint8_t* keep) {
  Executor executor(context);
  const TableView own = table.view();
  const auto scratch = context.allocate<LeafMask>(table.leaves());
  LeafMask* masks = scratch.data();
  executor.for_each("prune", 8 * table.leaves(), [=] VOXNEAR_DEVICE(std::int64_t i) {
    const auto x = static_cast<int>(i & 7);
    const LeafRows rows = own.rows[i >> 3];
    const std::uint8_t* next = keep + rows.first + rows.before(x);
    std::uint64_t kept = 0;
    for (std::uint64_t bits = own.masks[i >> 3].words[x]; bits != 0; bits &= bits - 1) {
      kept |= bits & (0 - bits) & (0 - std::uint64_t{*next++ != 0});
    }
    masks[i >> 3].words[x] = kept;
  });
  return drop_empty_leaves(executor, table, masks);
}

/// Leaves that are copied together.
struct LeafRun {
  const Leaf* leaves;
  const LeafMask* masks;
  std::int64_t member_shift;
};

// The leaves are in order already, so only the builder's last step is needed.
LeafTable concat(Context& context, std::span<const MemberRun> member_runs) {
  Executor executor(context);
  std::vector<LeafRun> host_runs;
  std::vector<std::int64_t> host_splits{0};
  std::int64_t members = 0;
  for (const auto& [table, begin, end] : member_runs) {
    const std::int64_t first = table->starts()[begin].leaf;
    host_runs.push_back(
        {table->view().leaves + first, table->view().masks + first, members - begin});
    host_splits.push_back(host_splits.back() + table->starts()[end].leaf - first);
    members += end - begin;
  }
  LeafTable table(context, members, host_splits.back());
  const Array<LeafRun> device_runs = context.upload<LeafRun>(host_runs);
  const Array<std::int64_t> device_splits = context.upload<std::int64_t>(host_splits);

  const LeafRun* runs = device_runs.data();
  const SplitsView splits{device_splits.data(), device_runs.size(), table.leaves()};
  const TableView out = table.view();
  executor.for_each("copy leaves", table.leaves(), [=] VOXNEAR_DEVICE(std::int64_t i) {
    const std::int64_t run = splits.member_of(i);
    const std::int64_t from = i - splits.begin(run);
    Leaf leaf = runs[run].leaves[from];
    leaf.member = static_cast<std::int32_t>(leaf.member + runs[run].member_shift);
    out.leaves[i] = leaf;
    out.masks[i] = runs[run].masks[from];
  });
  return finish_table(executor, std::move(table));
}

const Implements merge_registration(merge_op, merge);
const Implements intersect_registration(intersect_op, intersect);
const Implements prune_registration(prune_op, prune);
const Implements concat_registration(concat_op, concat);

}  // namespace
}  // namespace voxnear::detail
