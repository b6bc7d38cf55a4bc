// The CPU's searches of a hashed grid: one query at a time, against 32 points of a run at once.

#include <algorithm>

#include "core/checks.h"
#include "search/cells/layout.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "search/cells/cpu/walks.cpp"
#include "backend/cpu/targets.h"
// The targets must be chosen before these.
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "search/common/cpu/candidates-inl.h"

HWY_BEFORE_NAMESPACE();
namespace voxnear::detail::search::cells::HWY_NAMESPACE {
namespace {

using namespace search::HWY_NAMESPACE;

// Waking a thread costs about as much as this many queries.
constexpr std::int64_t kQueryGrain = 128;

// Ordered queries read and write rows all over memory. This many queries hide a miss.
constexpr std::int64_t kPrefetchDistance = 8;

/// Consecutive points, to be measured as a leaf is.
template <class T>
struct Stretch {
  const T* axis[kAxes];
  const std::uint32_t* row;
};

/// Calls `visit(stretch, slots)` for the query's candidates, with a bit for each slot that is one.
template <class T, class Visit>
HWY_INLINE void for_each_stretch(const CellView<T>& search, Span span, const Query<T>& query,
                                 const Visit& visit) {
  if (!query.searches) return;
  // All runs are found first, so that their long chains of arithmetic overlap.
  const Window<T> window(search, span, query);
  Run runs[(kFarthestColumns + 1) * (kFarthestColumns + 1)];
  int count = 0;
  for (int y = 0; y < window.columns_in_y(); ++y) {
    for (int z = 0; z < window.columns_in_z(); ++z) {
      runs[count] = window.run(y, z);
      count += runs[count].length > 0;
    }
  }
  const Grid<T>& grid = search.grid;
  for (int i = 0; i < count; ++i) {
    runs[i].for_each_range(span, [&](std::int64_t begin, std::int64_t end) HWY_ATTR {
      for (std::int64_t at = begin; at < end; at += kWidth) {
        visit(Stretch<T>{{grid.axis[0] + at, grid.axis[1] + at, grid.axis[2] + at}, grid.rows + at},
              ~0U >> std::max<std::int64_t>(at + kWidth - end, 0));
      }
    });
  }
}

/// Calls `answer(span, query, coming)` for a range of positions, where `coming` is the row of a
/// later query, whose memory it should prefetch.
template <class T, class Answer>
HWY_INLINE void for_each_query(const CellView<T>& search, std::int64_t begin, std::int64_t end,
                               const Answer& answer) {
  Span span;
  for (std::int64_t position = begin, member_end = 0; position < end; ++position) {
    if (position >= member_end) {
      const std::int64_t member = search.query_splits.member_of(position);
      member_end = search.query_splits.end(member);
      span = search.span(member);
    }
    const std::int64_t coming = search.row_at(std::min(position + kPrefetchDistance, end - 1));
    __builtin_prefetch(search.queries + coming * search.dimension);
    __builtin_prefetch(search.queries + (coming + 1) * search.dimension - 1);
    answer(span, search.query(position, span), coming);
  }
}

template <class T>
HWY_NOINLINE HWY_FLATTEN void collect(const CellView<T>& search, Span span, const Query<T>& query,
                                      Candidates<T>& found) {
  found.clear(query.excluded);
  for_each_stretch(search, span, query,
                   [&](const Stretch<T>& points, std::uint32_t slots) HWY_ATTR {
                     found.offer(search.metric, points, slots, query.point, query.limit);
                   });
  found.settle();
}

template <class T>
HWY_NOINLINE HWY_FLATTEN std::int64_t tally(const CellView<T>& search, Span span,
                                            const Query<T>& query) {
  std::int64_t count = 0;
  for_each_stretch(
      search, span, query, [&](const Stretch<T>& points, std::uint32_t slots) HWY_ATTR {
        T unused[kWidth];
        if (query.excluded != kNoRow) slots &= ~slots_of_row(points, query.excluded);
        count += popcount(measure(search.metric, points, query.point, query.limit, unused) & slots);
      });
  return count;
}

template <class T>
void count_range(const CellView<T>& search, std::int64_t begin, std::int64_t end,
                 std::int64_t* counts) {
  for_each_query(search, begin, end,
                 [&](Span span, const auto& query, std::int64_t coming) HWY_ATTR {
                   __builtin_prefetch(counts + coming, 1);
                   counts[query.row] = tally(search, span, query);
                 });
}

template <class T>
void nearest_range(const CellView<T>& search, std::int64_t begin, std::int64_t end, std::int64_t k,
                   const NeighborOutput& output, std::int64_t* counts) {
  Candidates<T> found;
  for_each_query(search, begin, end,
                 [&](Span span, const auto& query, std::int64_t coming) HWY_ATTR {
                   prefetch_output<T>(output, coming * k, k);
                   if (counts != nullptr) __builtin_prefetch(counts + coming, 1);
                   collect(search, span, query, found);
                   found.keep_lowest(k);
                   found.write(output, query.row * k);
                   for (std::int64_t rank = found.size(); rank < k; ++rank) {
                     put_neighbor(output, query.row * k + rank, kNoRow, Real<T>::kInfinity);
                   }
                   if (counts != nullptr) counts[query.row] = found.size();
                 });
}

template <class T>
void list_range(const CellView<T>& search, std::int64_t begin, std::int64_t end, const Pass& pass) {
  Candidates<T> found;
  for_each_query(search, begin, end,
                 [&](Span span, const auto& query, std::int64_t coming) HWY_ATTR {
                   __builtin_prefetch(pass.row_splits + coming);
                   const std::int64_t first = pass.row_splits[query.row];
                   const std::int64_t count = pass.row_splits[query.row + 1] - first;
                   if (count == 0) return;
                   prefetch_output<T>(pass.output, first, count);
                   collect(search, span, query, found);
                   if (pass.sorted) found.keep_lowest(count);
                   found.write(pass.output, first);
                 });
}

void walk(const Job& job, const Pass& pass) {
  ++counters().launches;
  visit_dtype<float, double>(job.queries.dtype(), [&]<class T>(T) {
    const CellView<T> search(job);
    parallel_ranges(job.queries.rows(), kQueryGrain, [&](std::int64_t begin, std::int64_t end) {
      if (pass.goal == Goal::count) return count_range(search, begin, end, pass.counts);
      if (pass.goal == Goal::list) return list_range(search, begin, end, pass);
      nearest_range(search, begin, end, pass.k, pass.output, pass.counts);
    });
  });
}

}  // namespace
}  // namespace voxnear::detail::search::cells::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace voxnear::detail::search::cells {
namespace {

HWY_EXPORT(walk);

const Implements registration(walk_op, [](Context&, const Job& job, const Pass& pass) {
  HWY_DYNAMIC_DISPATCH(walk)(job, pass);
});

}  // namespace
}  // namespace voxnear::detail::search::cells
#endif
