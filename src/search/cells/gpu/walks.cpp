// Searches of a hashed grid on GPUs.

#include "core/checks.h"
#include "search/cells/layout.h"
#include "search/common/gpu/query_groups.h"

namespace voxnear::detail::search::cells {
namespace {

/// One query and a whole warp. Each lane works out one column's run, and then the lanes share the
/// runs' points evenly, as if the runs were laid end to end.
template <class T>
class GroupWalk : public QueryWalk<T, CellView<T>> {
  using Base = QueryWalk<T, CellView<T>>;
  using Base::query_, Base::search_, Base::span_;

 public:
  using Base::Base;

  template <class Collector>
  VOXNEAR_DEVICE void collect_within(const Group& group, Collector& collector) const {
    if (!query_.searches) return;
    const Window<T> window(search_, span_, query_);
    const int shift = window.columns_in_z() <= 4 ? 2 : 4;  // spares a division
    for (int first = 0; first < window.columns_in_y() << shift; first += Group::kLanes) {
      const int y = (first + group.lane()) >> shift;
      const int z = group.lane() & ((1 << shift) - 1);
      const bool inside = y < window.columns_in_y() && z < window.columns_in_z();
      offer_runs(group, inside ? window.run(y, z) : Run{}, collector);
    }
  }

  template <class Collector>
  VOXNEAR_DEVICE void collect_nearest(const Group& group, Collector& collector) const {
    collect_within(group, collector);
  }

 private:
  template <class Collector>
  VOXNEAR_DEVICE void offer_runs(const Group& group, Run run, Collector& collector) const {
    const auto lane = static_cast<std::uint32_t>(group.lane());
    const std::uint32_t used = group.ballot(run.length > 0);
    if (used == 0) return;
    // An empty run before the last keeps one place, so that the n-th run to start is lane n's.
    const std::uint32_t places = used >> lane != 0 ? maximum(run.length, 1) : 0;
    const std::uint32_t end = group.inclusive_sum(places);
    const std::uint32_t total = group.shuffle(end, Group::kLanes - 1);
    const std::uint32_t shift = run.begin - (end - places);

    int started = 0;
    for (std::uint32_t first = 0; first < total; first += Group::kLanes) {
      const std::uint32_t start = end - places - first;
      const std::uint32_t starts = group.bit_or(places > 0 && start < 32 ? 1U << start : 0U);
      const int owner = started + popcount(starts << (31 - lane)) - 1;
      started += popcount(starts);
      std::uint32_t position = first + lane + group.shuffle(shift, owner);
      if (position >= static_cast<std::uint32_t>(span_.end)) position -= span_.end - span_.begin;
      const bool real = first + lane < total && (used >> owner & 1) != 0;
      const int at = real ? static_cast<int>(position) : span_.begin;
      const std::uint32_t row = search_.grid.rows[at];
      collector.offer(group, separation_from(search_.metric, query_.point, search_.grid, at), row,
                      real && row != query_.excluded);
    }
  }
};

// Neighbouring queries have runs of about the same lengths, in the same cache lines. With nothing
// to write in order, a thread for each does less work than a group.
template <class T>
void count_by_threads(Context& context, const CellView<T>& search, std::int64_t* counts) {
  note_route("count by threads");
  Executor(context).for_each(
      "grid count", search.query_splits.rows, [=] VOXNEAR_DEVICE(std::int64_t position) {
        const Span span = search.span(search.query_splits.member_of(position));
        const Query<T> query = search.query(position, span);
        int count = 0;
        const auto tally = [&](int begin, int end) {
          for (int at = begin; at < end; ++at) {
            count += separation_from(search.metric, query.point, search.grid, at) <= query.limit &&
                     (search.exclude_offset < 0 || search.grid.rows[at] != query.excluded);
          }
        };
        if (query.searches) {
          const Window<T> window(search, span, query);
          for (int y = 0; y < window.columns_in_y(); ++y) {
            for (int z = 0; z < window.columns_in_z(); ++z)
              window.run(y, z).for_each_range(span, tally);
          }
        }
        counts[query.row] = count;
      });
}

void walk(Context& context, const Job& job, const Pass& pass) {
  // Fewer threads would leave most of a GPU idle.
  constexpr std::int64_t kFewestForThreads = 32768;
  visit_dtype<float, double>(job.queries.dtype(), [&]<class T>(T) {
    const CellView<T> search(job);
    if (pass.goal == Goal::nearest) {
      nearest_by_groups<GroupWalk<T>>(context, search, pass, job.scratch_bytes);
    } else if (pass.goal == Goal::list) {
      list_by_groups<GroupWalk<T>>(context, search, pass);
    } else if (job.queries.rows() >= kFewestForThreads) {
      count_by_threads(context, search, pass.counts);
    } else {
      count_by_groups<GroupWalk<T>>(context, search, pass.counts);
    }
  });
}

const Implements registration(walk_op, walk);

}  // namespace
}  // namespace voxnear::detail::search::cells
