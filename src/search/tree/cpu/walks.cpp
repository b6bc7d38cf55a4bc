// The CPU's walks of the BVH: one query at a time, against all 32 slots of a node or leaf at once;
// or for k = 1 a packet of them. Queries come in curve order, so each finds in the cache what the
// one before it used.

#include <algorithm>

#include "core/checks.h"
#include "search/common/route.h"
#include "search/common/visitor.h"
#include "search/tree/layout.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "search/tree/cpu/walks.cpp"
#include "backend/cpu/targets.h"
// The targets must be chosen before these.
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "search/tree/cpu/closest-inl.h"

HWY_BEFORE_NAMESPACE();
namespace voxnear::detail::search::tree::HWY_NAMESPACE {
namespace {

// Waking a thread costs about as much as this many queries, and a run of them learns its guess.
constexpr std::int64_t kQueryGrain = 128;

// For k = 1: the packets that may fail in a row, and the queries that then go without them.
constexpr int kMostFailures = 2;
constexpr std::int64_t kShortestStretch = 128;

/// Prefetches the query at a position, and returns its row.
template <class T>
HWY_INLINE std::int64_t prefetch_query(const TreeView<T>& search, std::int64_t position) {
  const std::int64_t row = search.row_at(position);
  __builtin_prefetch(search.queries + row * search.dimension);
  __builtin_prefetch(search.queries + (row + 1) * search.dimension - 1);
  if (search.limits != nullptr) __builtin_prefetch(search.limits + row);
  return row;
}

/// Calls `answer(position, query, coming)` for a range of positions. Ordered queries read and write
/// rows all over memory, so `coming` is the row of one a bundle later, whose memory it should
/// prefetch. `reach` is read anew for each bundle.
template <class T, class Answer>
HWY_INLINE void for_each_query(const TreeView<T>& search, Bundle<T>& bundle, std::int64_t begin,
                               std::int64_t end, const T& reach, const Answer& answer) {
  for (; begin < end; begin += bundle.size()) {
    bundle.load(begin, end, reach);
    for (int i = 0; i < bundle.size(); ++i) {
      const std::int64_t coming = std::min(begin + i + Bundle<T>::kMostQueries, end - 1);
      answer(static_cast<int>(begin + i), bundle[i], prefetch_query(search, coming));
    }
  }
}

template <class T>
HWY_NOINLINE void nearest_range(const TreeView<T>& search, std::int64_t begin, std::int64_t end,
                                std::int64_t k, const NeighborOutput& output,
                                std::int64_t* counts) {
  Bundle<T> bundle(search);
  NearestFinder<T> finder(search, k);
  const auto answer = [&](int /*position*/, const Query<T>& query, std::int64_t coming) HWY_ATTR {
    prefetch_output<T>(output, coming * k, k);
    if (counts != nullptr) __builtin_prefetch(counts + coming, 1);
    const Candidates<T>& found = finder.find(query, bundle);
    found.write(output, query.row * k);
    for (std::int64_t rank = found.size(); rank < k; ++rank) {
      put_neighbor(output, query.row * k + rank, kNoRow, Real<T>::kInfinity);
    }
    if (counts != nullptr) counts[query.row] = found.size();
  };
  for_each_query(search, bundle, begin, end, finder.reach(), answer);
}

/// Stops early if packets keep failing, and returns the position that it reached.
template <class T>
HWY_NOINLINE std::int64_t closest_in_packets(const TreeView<T>& search, std::int64_t begin,
                                             std::int64_t end, const NeighborOutput& output,
                                             std::int64_t* counts) {
  constexpr int kSize = ClosestPacket<T>::kSize;
  // Queries that are not ordered are not neighbours.
  const std::int64_t most = search.order != nullptr ? kSize : 1;
  ClosestPacket<T> packet(search);
  Query<T> queries[kSize];
  int failures = 0;  // in a row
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
      failures = packet.find(queries, size, span) || size < kSize ? 0 : failures + 1;
      for (int i = 0; i < size; ++i) {
        const Candidate<T> best = packet.best(i);
        const bool found = best.row != kNoRow;
        put_neighbor(output, queries[i].row, best.row, found ? best.s : Real<T>::kInfinity);
        if (counts != nullptr) counts[queries[i].row] = found;
      }
      if (failures == kMostFailures) return begin;
    }
  }
  return end;
}

/// Packets lose to the general search where queries are much sparser than points, or where boxes
/// overlap. That search then takes over for a stretch, which grows while packets go on failing.
template <class T>
void closest_range(const TreeView<T>& search, std::int64_t begin, std::int64_t end,
                   const Pass& pass) {
  for (std::int64_t stretch = kShortestStretch; begin < end;) {
    const std::int64_t reached = closest_in_packets(search, begin, end, pass.output, pass.counts);
    if (reached == end) return;
    note_route("closest without packets");
    stretch = reached - begin < kShortestStretch ? 2 * stretch : kShortestStretch;
    begin = std::min(reached + stretch, end);
    nearest_range(search, reached, begin, 1, pass.output, pass.counts);
  }
}

/// One bit for each point of a leaf that the query finds.
template <class T>
HWY_INLINE std::uint32_t slots_found(const TreeView<T>& search, Span span, int leaf,
                                     const Query<T>& query) {
  T unused[kWidth];
  return in_span(measure(search.metric, search.leaves[leaf], query.point, query.limit, unused),
                 span, leaf);
}

/// Removes from `slots` the children of a node whose points the query finds all, and counts those.
template <class T>
HWY_INLINE int take_whole(const TreeView<T>& search, Span span, int level, int item,
                          const Query<T>& query, std::uint32_t& slots) {
  const Node<T>& node = search.node(level, item);
  std::uint32_t whole = slots & wholly_within(search.metric, node, query.point, query.limit);
  if (whole == 0) return 0;
  // Only the children at either end can have points of other members.
  for (const int slot : {lowest_bit(whole), highest_bit(whole)}) {
    if (!span.holds(search.below(level, item * kWidth + slot))) whole &= ~(1U << slot);
  }
  slots &= ~whole;
  int points = 0;
  for (; whole != 0; whole &= whole - 1) points += node.size[lowest_bit(whole)];
  return points;
}

template <class T>
HWY_NOINLINE void visit_range(const TreeView<T>& search, std::int64_t begin, std::int64_t end,
                              AnyVisitor& visitor) {
  const AnyVisitor::Traits traits = visitor.traits();
  // A visitor that only adds up is called once for a query, and any other for each leaf.
  const bool adds_up = traits.tallies && !traits.stops && !traits.prunes;
  Bundle<T> bundle(search);
  const auto answer = [&](int position, const Query<T>& query, std::int64_t coming) HWY_ATTR {
    const Span span = bundle.span();
    bool going = visitor.start(position, query.row, coming) && query.searches;
    int total = 0;
    const auto wants = [&](int level, int child) HWY_ATTR {
      return going && (!traits.prunes || visitor.wants(span.clip(search.below(level, child))));
    };
    const auto enters = [&](int level, int item, std::uint32_t near) HWY_ATTR {
      for (std::uint32_t left = traits.prunes && level > 0 ? near : 0; left != 0;
           left &= left - 1) {
        if (!wants(level, item * kWidth + lowest_bit(left))) near ^= 1U << lowest_bit(left);
      }
      if (traits.tallies && going) {
        const int points = take_whole(search, span, level, item, query, near);
        if (points > 0) going = visitor.tally(points);
      }
      return going ? near : 0;
    };
    const auto add_up = [&](LeafSet leaves) HWY_ATTR {
      for (; leaves.bits != 0; leaves.bits &= leaves.bits - 1) {
        total += popcount(slots_found(search, span, leaves.items[lowest_bit(leaves.bits)], query));
      }
      return true;
    };
    const auto hand_over = [&](LeafSet leaves) HWY_ATTR {
      for (; leaves.bits != 0 && going; leaves.bits &= leaves.bits - 1) {
        const int leaf = leaves.items[lowest_bit(leaves.bits)];
        const std::uint32_t slots = wants(0, leaf) ? slots_found(search, span, leaf, query) : 0;
        if (slots == 0) continue;
        going =
            traits.tallies ? visitor.tally(popcount(slots)) : visitor.take(leaf * kWidth, slots);
      }
      return going;
    };
    if (going && adds_up) {
      bundle.visit_leaves(query.point, query.limit, add_up, enters);
      visitor.tally(total);
    } else if (going) {
      bundle.visit_leaves(query.point, query.limit, hand_over, enters);
    }
    visitor.finish();
  };
  for_each_query(search, bundle, begin, end, Real<T>::kInfinity, answer);
}

template <class T>
HWY_NOINLINE void list_range(const TreeView<T>& search, std::int64_t begin, std::int64_t end,
                             const Pass& pass) {
  Bundle<T> bundle(search);
  Candidates<T> found;
  const auto answer = [&](int /*position*/, const Query<T>& query, std::int64_t coming) HWY_ATTR {
    __builtin_prefetch(pass.row_splits + coming);
    const std::int64_t first = pass.row_splits[query.row];
    const std::int64_t count = pass.row_splits[query.row + 1] - first;
    if (count == 0) return;
    prefetch_output<T>(pass.output, first, count);
    found.clear(query.excluded);
    bundle.visit_leaves(query.point, query.limit, [&](LeafSet leaves) HWY_ATTR {
      found.offer(search.metric, search.leaves, bundle.span(), leaves, query.point, query.limit);
      return true;
    });
    found.settle();
    if (pass.sorted) found.keep_lowest(count);
    found.write(pass.output, first);
  };
  for_each_query(search, bundle, begin, end, Real<T>::kInfinity, answer);
}

void walk(const Job& job, const Pass& pass) {
  const bool closest = pass.k == 1 && job.exclude_offset < 0;
  note_route(pass.goal == Goal::visit  ? "visit in bundles"
             : pass.goal == Goal::list ? "list in bundles"
             : closest                 ? "closest in packets"
                                       : "nearest in bundles");
  ++counters().launches;
  visit_dtype<float, double>(job.queries.dtype(), [&]<class T>(T) {
    const TreeView<T> search(job);
    parallel_ranges(job.queries.rows(), kQueryGrain, [&](std::int64_t begin, std::int64_t end) {
      if (pass.goal == Goal::visit) return visit_range(search, begin, end, *pass.visitor->clone());
      if (pass.goal == Goal::list) return list_range(search, begin, end, pass);
      if (closest) return closest_range(search, begin, end, pass);
      nearest_range(search, begin, end, pass.k, pass.output, pass.counts);
    });
  });
}

}  // namespace
}  // namespace voxnear::detail::search::tree::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace voxnear::detail::search::tree {
namespace {

HWY_EXPORT(walk);

const Implements registration(single_op, [](Context&, const Job& job, const Pass& pass) {
  HWY_DYNAMIC_DISPATCH(walk)(job, pass);
});

}  // namespace
}  // namespace voxnear::detail::search::tree
#endif
