// The CPU's tree walks: one query at a time, against all 32 slots of a node or leaf at once; or
// for k = 1 a packet of them. Queries come in curve order, so each finds in the cache what the one
// before it used.

#include <algorithm>

#include "core/checks.h"
#include "search/tree/layout.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "search/tree/cpu/walks.cpp"
#include "search/common/cpu/targets.h"
// The targets must be chosen before these.
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "search/tree/cpu/closest-inl.h"

HWY_BEFORE_NAMESPACE();
namespace voxnear::detail::tree::HWY_NAMESPACE {
namespace {

// Waking a thread costs about as much as this many queries, and a run of them learns its guess.
constexpr std::int64_t kQueryGrain = 128;

/// Returns the query's row.
template <class T>
HWY_INLINE std::int64_t prefetch_query(const Search<T>& search, std::int64_t position) {
  const std::int64_t row = search.row_at(position);
  __builtin_prefetch(search.queries + row * search.dimension);
  __builtin_prefetch(search.queries + (row + 1) * search.dimension - 1);
  if (search.limits != nullptr) __builtin_prefetch(search.limits + row);
  return row;
}

/// Calls `answer(query, coming)` for a range of positions. Ordered queries read and write rows all
/// over memory, so `coming` is the row of one a bundle later, whose memory it should prefetch.
/// `reach` is read anew for each bundle.
template <class T, class Answer>
HWY_INLINE void for_each_query(const Search<T>& search, Bundle<T>& bundle, std::int64_t begin,
                               std::int64_t end, const T& reach, const Answer& answer) {
  for (; begin < end; begin += bundle.size()) {
    bundle.load(begin, end, reach);
    for (int i = 0; i < bundle.size(); ++i) {
      const std::int64_t coming = std::min(begin + i + Bundle<T>::kMostQueries, end - 1);
      answer(bundle[i], prefetch_query(search, coming));
    }
  }
}

template <class T>
HWY_NOINLINE void nearest_range(const Search<T>& search, std::int64_t begin, std::int64_t end,
                                std::int64_t k, const NeighborOutput& output,
                                std::int64_t* counts) {
  Bundle<T> bundle(search);
  NearestFinder<T> finder(search, k);
  const auto answer = [&](const Query<T>& query, std::int64_t coming) HWY_ATTR {
    prefetch_output<T>(output, coming * k, k);
    if (counts != nullptr) __builtin_prefetch(counts + coming, 1);
    const Candidates<T>& found = finder.find(query, bundle);
    found.write(output, query.row * k);
    for (std::int64_t rank = found.size(); rank < k; ++rank) {
      put_neighbor(output, query.row * k + rank, -1, kInfinity<T>);
    }
    if (counts != nullptr) counts[query.row] = found.size();
  };
  for_each_query(search, bundle, begin, end, finder.reach(), answer);
}

template <class T>
HWY_NOINLINE void closest_range(const Search<T>& search, std::int64_t begin, std::int64_t end,
                                const NeighborOutput& output, std::int64_t* counts) {
  constexpr int kSize = ClosestPacket<T>::kSize;
  // Queries that are not ordered are not neighbours.
  const std::int64_t most = search.order != nullptr ? kSize : 1;
  ClosestPacket<T> packet(search);
  Query<T> queries[kSize];
  while (begin < end) {
    const std::int64_t member = search.query_splits.member_of(begin);
    const Span span = search.span(member);
    for (const std::int64_t stop = std::min(end, search.query_splits.end(member)); begin < stop;) {
      const auto size = static_cast<int>(std::min(most, stop - begin));
      for (int i = 0; i < size; ++i, ++begin) {
        const std::int64_t coming = prefetch_query(search, std::min(begin + 2 * kSize, end - 1));
        prefetch_output<T>(output, coming, 1);
        queries[i] = search.query(begin, span);
      }
      packet.find(queries, size, span);
      for (int i = 0; i < size; ++i) {
        const Worst<T> best = packet.best(i);
        const bool found = best.row != kNoPoint;
        put_neighbor(output, queries[i].row, static_cast<std::int32_t>(best.row),
                     found ? best.s : kInfinity<T>);
        if (counts != nullptr) counts[queries[i].row] = found;
      }
    }
  }
}

template <class T>
HWY_INLINE int count_in(const Search<T>& search, Span span, LeafSet leaves, const Query<T>& query) {
  int count = 0;
  for (; leaves.bits != 0; leaves.bits &= leaves.bits - 1) {
    const int item = leaves.items[lowest_bit(leaves.bits)];
    const Leaf<T>& leaf = search.leaves[item];
    T unused[kWidth];
    std::uint32_t slots = measure(search.metric, leaf, query.point, query.limit, unused);
    if (query.excluded != kNoPoint) slots &= ~slots_of_row(leaf, query.excluded);
    count += popcount(in_span(slots, span, item));
  }
  return count;
}

template <class T>
HWY_NOINLINE void count_range(const Search<T>& search, std::int64_t begin, std::int64_t end,
                              std::int64_t* counts) {
  Bundle<T> bundle(search);
  const auto answer = [&](const Query<T>& query, std::int64_t coming) HWY_ATTR {
    __builtin_prefetch(counts + coming, 1);
    std::int64_t count = 0;
    const auto tally = [&](LeafSet leaves) HWY_ATTR {
      count += count_in(search, bundle.span(), leaves, query);
      return true;
    };
    if (query.searches) bundle.visit_leaves(query.point, query.limit, tally);
    counts[query.row] = count;
  };
  for_each_query(search, bundle, begin, end, kInfinity<T>, answer);
}

template <class T>
HWY_NOINLINE void list_range(const Search<T>& search, std::int64_t begin, std::int64_t end,
                             const Listing& listing) {
  Bundle<T> bundle(search);
  Candidates<T> found;
  const auto answer = [&](const Query<T>& query, std::int64_t coming) HWY_ATTR {
    __builtin_prefetch(listing.row_splits + coming);
    const std::int64_t first = listing.row_splits[query.row];
    const std::int64_t count = listing.row_splits[query.row + 1] - first;
    if (count == 0) return;
    prefetch_output<T>(listing.output, first, count);
    found.clear(query.excluded);
    bundle.visit_leaves(query.point, query.limit, [&](LeafSet leaves) HWY_ATTR {
      found.offer(search, bundle.span(), leaves, query.point, query.limit);
      return true;
    });
    found.settle();
    if (listing.sorted) found.keep_lowest(count);
    found.write(listing.output, first);
  };
  for_each_query(search, bundle, begin, end, kInfinity<T>, answer);
}

template <class Body>
void for_each_range(const Job& job, const Body& body) {
  ++counters().launches;
  visit_dtype<float, double>(job.queries.points.dtype(), [&]<class T>(T) {
    const Search<T> search(job);
    parallel_ranges(job.queries.splits.rows, kQueryGrain,
                    [&](std::int64_t begin, std::int64_t end) { body(search, begin, end); });
  });
}

void nearest(const Job& job, std::int64_t k, const NeighborOutput& output, std::int64_t* counts) {
  for_each_range(job, [&](const auto& search, std::int64_t begin, std::int64_t end) {
    if (k == 1 && job.queries.exclude_offset < 0)
      return closest_range(search, begin, end, output, counts);
    nearest_range(search, begin, end, k, output, counts);
  });
}

void count(const Job& job, std::int64_t* counts) {
  for_each_range(job, [&](const auto& search, std::int64_t begin, std::int64_t end) {
    count_range(search, begin, end, counts);
  });
}

void list(const Job& job, const Listing& listing) {
  for_each_range(job, [&](const auto& search, std::int64_t begin, std::int64_t end) {
    list_range(search, begin, end, listing);
  });
}

}  // namespace
}  // namespace voxnear::detail::tree::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace voxnear::detail::tree {
namespace {

HWY_EXPORT(nearest);
HWY_EXPORT(count);
HWY_EXPORT(list);

void dispatch_nearest(Context& /*context*/, const Job& job, std::int64_t k,
                      const NeighborOutput& output, std::int64_t* counts) {
  HWY_DYNAMIC_DISPATCH(nearest)(job, k, output, counts);
}

void dispatch_count(Context& /*context*/, const Job& job, std::int64_t* counts) {
  HWY_DYNAMIC_DISPATCH(count)(job, counts);
}

void dispatch_list(Context& /*context*/, const Job& job, const Listing& listing) {
  HWY_DYNAMIC_DISPATCH(list)(job, listing);
}

const Implements nearest_registration(nearest_op, dispatch_nearest);
const Implements count_registration(count_op, dispatch_count);
const Implements list_registration(list_op, dispatch_list);

}  // namespace
}  // namespace voxnear::detail::tree
#endif
