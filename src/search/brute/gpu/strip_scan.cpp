// Exact distances on a GPU: one warp for each query, and one point of a strip in each
// lane.

#include "search/brute/gpu/strip_scan.h"

#include <algorithm>

#include "core/checks.h"
#include "search/brute/gpu/strip_queue.h"
#include "search/common/distance.h"
#include "search/common/gpu/collectors.h"

namespace voxnear::detail::search {
namespace {

static_assert(kWidth == Group::kLanes);

/// s from a finite query to the point whose first coordinate is at `column` in a strip.
template <Metric kMetric, class T>
VOXNEAR_DEVICE T strip_separation(const T* query, const T* column, std::int64_t dimension) {
  if (dimension <= kPartialSums) {
    T s = 0;
    VOXNEAR_UNROLL
    for (int axis = 0; axis < kPartialSums; ++axis) {
      if (axis < dimension) s = accumulate<kMetric>(s, query[axis] - column[axis * kWidth]);
    }
    return s;
  }
  T partial[kPartialSums] = {};
  for (std::int64_t left = dimension; left > 0; left -= kPartialSums) {
    VOXNEAR_UNROLL
    for (int j = 0; j < kPartialSums; ++j) {
      if (j < left) partial[j] = accumulate<kMetric>(partial[j], query[j] - column[j * kWidth]);
    }
    query += kPartialSums;
    column += kPartialSums * kWidth;
  }
  return combine_partial_sums<kMetric>(partial);
}

/// One query, and the rows that it may find.
template <class T>
struct Probe {
  const T* point;
  std::int64_t begin;
  std::int64_t end;
  std::int64_t excluded;
};

template <class T>
struct Scan {
  /// Offers every point that query `first + i` may find and that its bounds do not rule out.
  template <class Collector>
  VOXNEAR_DEVICE void visit(const Group& group, std::int64_t i, Collector& collector) const {
    const std::int64_t q = first + i;
    const std::int64_t member = search.query_splits.member_of(q);
    const Probe<T> probe{search.coordinates(q), search.splits.begin(member),
                         search.splits.end(member), search.excluded(q)};
    bool finite = true;
    for (std::int64_t axis = group.lane(); axis < search.dimension; axis += Group::kLanes) {
      finite &= Real<T>::is_finite(probe.point[axis]);
    }
    if (!group.all(finite)) return;
    const auto first_strip = static_cast<std::int32_t>(probe.begin / kWidth);
    const auto count = static_cast<std::int32_t>(strips_for(probe.end) - first_strip);
    if (bounds.values == nullptr) {
      for (int strip = 0; strip < count; ++strip)
        offer(group, probe, first_strip + strip, collector);
      return;
    }

    const Cutoff cutoff(bounds.rounding, search.metric, search.dimension, bounds.scale(member),
                        bounds.query_sizes[i]);
    StripQueue queue(bounds.values + i * bounds.width, count, ranked_rounds);
    for (float highest = cutoff(collector.limit()); queue.has_more(highest);) {
      const bool ranked = queue.is_ranked();
      const Candidate<float> mine = queue.take(group, highest);
      std::uint32_t waiting = group.ballot(mine.row != kNoRow && mine.s <= highest);
      while (waiting != 0) {
        offer(group, probe, first_strip + group.shuffle(mine.row, lowest_bit(waiting)), collector);
        highest = cutoff(collector.limit());
        waiting &= (waiting - 1) & group.ballot(mine.s <= highest);
      }
      if (!ranked) continue;
      collector.settle(group);
      highest = cutoff(collector.limit());
    }
  }

  template <class Collector>
  VOXNEAR_DEVICE void offer(const Group& group, const Probe<T>& probe, std::int64_t strip,
                            Collector& collector) const {
    const std::int64_t row = strip * kWidth + group.lane();
    const T* column = strips + strip * kWidth * search.dimension + group.lane();
    const bool valid = row >= probe.begin && row < probe.end && row != probe.excluded;
    const T s = separation(probe.point, column);
    collector.offer(group, s, static_cast<std::uint32_t>(row),
                    valid && Real<T>::is_finite(*column));
  }

  /// The metric is a branch, not a kernel of its own: all lanes take it alike.
  [[nodiscard]] VOXNEAR_DEVICE T separation(const T* query, const T* column) const {
    if (search.metric == Metric::l2)
      return strip_separation<Metric::l2>(query, column, search.dimension);
    if (search.metric == Metric::l1)
      return strip_separation<Metric::l1>(query, column, search.dimension);
    return strip_separation<Metric::linf>(query, column, search.dimension);
  }

  SearchView<T> search;
  const T* strips;
  std::int64_t first;
  std::int64_t size;
  StripBounds bounds;
  int ranked_rounds;
};

template <class T>
void nearest_few(Context& context, const Scan<T>& scan, const Pass& pass) {
  const int k = static_cast<int>(pass.k);
  const NeighborOutput output = pass.output;
  std::int64_t* counts = pass.counts;
  Executor(context).for_each_group("scan nearest", scan.size,
                                   [=] VOXNEAR_DEVICE(const Group& group, std::int64_t i) {
                                     const std::int64_t q = scan.first + i;
                                     LaneList<T> list(k, scan.search.limit(q));
                                     scan.visit(group, i, list);
                                     list.write(group, output, q, counts);
                                   });
}

template <class T>
void nearest_many(Context& context, const Scan<T>& scan, const Pass& pass,
                  std::int64_t scratch_bytes) {
  const std::int64_t k = pass.k;
  const NeighborOutput output = pass.output;
  std::int64_t* counts = pass.counts;
  const std::int64_t points = scan.search.splits.rows;
  const std::int64_t kept = std::min(k, points);
  const std::int64_t capacity = Pile<T>::capacity_for(kept, points);
  const std::int64_t queries = scan.size;
  const std::int64_t tile = std::clamp<std::int64_t>(
      scratch_bytes / (capacity * (sizeof(T) + sizeof(std::int32_t))), 1, queries);
  const auto s = context.allocate<T>({tile, capacity});
  const auto rows = context.allocate<std::uint32_t>({tile, capacity});
  const CandidateRun<T> all{s.data(), rows.data()};
  for (std::int64_t first = 0; first < queries; first += tile) {
    Executor(context).for_each_group("scan nearest, large k", std::min(tile, queries - first),
                                     [=] VOXNEAR_DEVICE(const Group& group, std::int64_t i) {
                                       const std::int64_t q = scan.first + first + i;
                                       Pile<T> pile({all.s + i * capacity, all.rows + i * capacity},
                                                    capacity, kept, scan.search.limit(q));
                                       scan.visit(group, first + i, pile);
                                       pile.write(group, output, q, k, counts);
                                     });
  }
}

template <class T>
void count_or_list(Context& context, const Scan<T>& scan, const Pass& pass) {
  const PairRoom<T> pair_room(context, pass);
  const CandidateRun<T> all = pair_room.run;
  Executor(context).for_each_group(
      "scan within", scan.size, [=] VOXNEAR_DEVICE(const Group& group, std::int64_t i) {
        const std::int64_t q = scan.first + i;
        const std::int64_t first = pass.goal == Goal::list ? pass.row_splits[q] : 0;
        Tally<T> tally({all.s + first, all.rows + first}, scan.search.limit(q));
        scan.visit(group, i, tally);
        if (pass.goal == Goal::list) {
          write_row(group, tally.run(), pass, first);
        } else if (group.lane() == 0) {
          pass.counts[q] = tally.run().size;
        }
      });
}

}  // namespace

void scan_strips(Context& context, const AnyView& strips, const Search& search, const Pass& pass,
                 const QueryRun& run) {
  // Each round ranks a group's worth of strips, and the k nearest points lie in at most k of them.
  // Past this many rounds, reading the bounds again costs more than the tighter limit saves.
  constexpr std::int64_t kMostRounds = 16;
  const auto rounds =
      static_cast<int>(pass.k == 0 ? 0 : std::min(pass.k / Group::kLanes + 2, kMostRounds));
  visit_dtype<float, double>(strips.dtype(), [&]<class T>(T) {
    const Scan<T> scan{
        SearchView<T>(search), strips.data_as<T>(), run.first, run.size, run.bounds, rounds};
    if (pass.goal != Goal::nearest) return count_or_list(context, scan, pass);
    if (pass.k <= Group::kLanes) return nearest_few(context, scan, pass);
    return nearest_many(context, scan, pass, run.scratch_bytes);
  });
}

}  // namespace voxnear::detail::search
