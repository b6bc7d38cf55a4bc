// The tree's count of neighbours, which is the simplest visitor.

#include "core/checks.h"
#include "search/tree/kernels/visit.h"

namespace voxnear::detail::search::tree {

struct CountNeighbors {
  struct State {
    std::uint32_t row;
    int count;
  };

  [[nodiscard]] VOXNEAR_DEVICE State start(int /*position*/, std::uint32_t row) const {
    return {row, 0};
  }

  VOXNEAR_DEVICE void tally(State& query, int neighbours) const { query.count += neighbours; }

  // A point that finds anything finds itself, so leaving it out needs no look at rows.
  VOXNEAR_DEVICE void finish(const State& query) const {
    counts[query.row] = query.count - (exclude_self && query.count > 0 ? 1 : 0);
  }

  [[nodiscard]] const void* output(std::uint32_t row) const { return counts + row; }

  std::int64_t* counts;
  bool exclude_self;
};

namespace {

void count(Context& context, const Job& job, const Pass& pass) {
  const CountNeighbors visitor{pass.counts, job.exclude_offset >= 0};
  visit_dtype<float, double>(
      job.queries.dtype(), [&]<class T>(T) { visit_tree<T>(context, "tree count", job, visitor); });
}

const Implements registration(count_op, count);

}  // namespace
}  // namespace voxnear::detail::search::tree
