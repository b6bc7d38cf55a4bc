// Exact distances on a GPU: one warp for each query, and one point of a strip in each
// lane.

#include "search/common/gpu/strip_scan.h"

#include <algorithm>

#include "core/checks.h"
#include "search/common/gpu/query_groups.h"
#include "search/common/gpu/strip_distance.h"
#include "search/common/gpu/strip_queue.h"

namespace voxnear::detail::search {
namespace {

static_assert(kWidth == Group::kLanes);

/// One query, and the rows that it may find.
template <class T>
struct Probe {
  const T* point;
  std::int64_t begin;
  std::int64_t end;
  std::int64_t excluded;
};

template <class T>
struct Scan : SearchView<T> {
  /// Offers every point that query `first + i` may find and that its bounds do not rule out.
  template <class Collector>
  VOXNEAR_DEVICE void visit(const Group& group, std::int64_t i, Collector& collector) const {
    const SearchView<T>& search = *this;
    const std::int64_t q = first + i;
    const std::int64_t member = search.query_splits.member_of(q);
    const Probe<T> probe{search.coordinates(q), search.splits.begin(member),
                         search.splits.end(member), search.excluded(q)};
    if (!is_finite_for_all(group, probe.point, search.dimension)) return;
    const auto first_strip = static_cast<std::int32_t>(probe.begin / kWidth);
    const auto count = static_cast<std::int32_t>(strips_for(probe.end) - first_strip);
    if (bounds.values == nullptr) {
      for (int strip = 0; strip < count; ++strip)
        offer(group, probe, first_strip + strip, collector);
      return;
    }

    const Cutoff rounded(bounds.rounding, search.metric, search.dimension, bounds.scale(member),
                         bounds.query_sizes[i]);
    const bool exact = bounds.crowding.is_high();
    const auto cutoff = [&](T limit) {
      return exact ? difference_cutoff(limit, search.dimension) : rounded(limit);
    };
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
    const T* column = strips + strip * kWidth * this->dimension + group.lane();
    const bool valid = row >= probe.begin && row < probe.end && row != probe.excluded;
    const T s = strip_separation(this->metric, probe.point, column, this->dimension);
    collector.offer(group, s, static_cast<std::uint32_t>(row),
                    valid && Real<T>::is_finite(*column));
  }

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
                                     LaneList<T> list(k, scan.limit(q));
                                     scan.visit(group, i, list);
                                     list.write(group, output, q, counts);
                                   });
}

/// One query of a scan, as `nearest_many` takes it.
template <class T>
struct ScanWalk {
  using Number = T;
  using Source = Scan<T>;

  VOXNEAR_DEVICE ScanWalk(const Scan<T>& of, std::int64_t position) : scan(of), q(position) {}

  [[nodiscard]] VOXNEAR_DEVICE std::int64_t row() const { return q; }
  [[nodiscard]] VOXNEAR_DEVICE T limit() const { return scan.limit(q); }

  VOXNEAR_DEVICE void collect_nearest(const Group& group, Pile<T>& pile) const {
    scan.visit(group, q - scan.first, pile);
  }

  const Scan<T>& scan;
  std::int64_t q;
};

template <class T>
void count_or_list(Context& context, const Scan<T>& scan, const Pass& pass) {
  const PairRoom<T> pair_room(context, pass);
  const CandidateRun<T> all = pair_room.run;
  Executor(context).for_each_group(
      "scan within", scan.size, [=] VOXNEAR_DEVICE(const Group& group, std::int64_t i) {
        const std::int64_t q = scan.first + i;
        const std::int64_t first = pass.goal == Goal::list ? pass.row_splits[q] : 0;
        Tally<T> tally({all.s + first, all.rows + first}, scan.limit(q));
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
    nearest_many<ScanWalk<T>>(context, scan, pass, run.first, run.first + run.size,
                              run.scratch_bytes);
  });
}

}  // namespace voxnear::detail::search
