// Brute force on a GPU: every query scans every strip of its member, or sorts all its distances.

#include "search/brute/brute.h"

#include "core/checks.h"
#include "search/common/gpu/lists.h"
#include "search/common/gpu/strip_scan.h"
#include "search/common/route.h"

namespace voxnear::detail::search {
namespace {

template <class T>
void sort_every_pair(Context& context, const Cloud& cloud, const Search& asked, const Pass& pass) {
  const SearchView<T> search(asked);
  const T* points = cloud.points.data_as<T>();
  const std::int64_t queries = asked.queries.rows();
  const std::int64_t width = cloud.largest_member;
  const std::int64_t tile = Lists<T>::most_within(asked.scratch_bytes, queries, width, width);
  const auto s = context.allocate<T>(tile * width);
  const auto rows = context.allocate<std::uint32_t>(s.size());
  for (std::int64_t first = 0; first < queries; first += tile) {
    const Lists<T> lists{s.data(), rows.data(), std::min(tile, queries - first), width, width, 0};
    Executor(context).for_each(
        "every pair", lists.count * width, [=] VOXNEAR_DEVICE(std::int64_t i) {
          const std::int64_t q = first + i / width;
          const Span span = search.span(search.query_splits.member_of(q));
          const std::int64_t row = span.begin + i % width;
          Candidate<T> found = Lists<T>::padding();
          if (row < span.end && row != search.excluded(q)) {
            const T* query = search.coordinates(q);
            const T* point = points + row * search.dimension;
            const T apart = separation(search.metric, query, point, search.dimension);
            if (apart <= search.limit(q) && row_is_finite(query, search.dimension) &&
                row_is_finite(point, search.dimension)) {
              found = {static_cast<std::uint32_t>(row), apart};
            }
          }
          lists.run(0).put(i, found);
        });
    write_nearest(context, lists, pass, nullptr, first);
  }
}

class Brute final : public Searcher {
 public:
  Brute(Context& context, const Cloud& cloud)
      : cloud_(cloud), strips_(pack_strips(context, cloud.points)) {
    context.writes(strips_);
  }

 private:
  void run(Context& context, const Search& search, const Pass& pass) const override {
    const std::int64_t queries = search.queries.rows();
    if (sorts_every_pair(queries, cloud_.largest_member, pass.k)) {
      note_route("sort every pair");
      return visit_dtype<float, double>(
          strips_.dtype(), [&]<class T>(T) { sort_every_pair<T>(context, cloud_, search, pass); });
    }
    context.reads(strips_);
    scan_strips(context, strips_, search, pass, {0, queries, search.scratch_bytes});
  }

  const Cloud& cloud_;
  AnyArray strips_;
};

SearcherPointer build_brute(Context& context, const Cloud& cloud) {
  return std::make_shared<Brute>(context, cloud);
}

const Implements registration(build_brute_op, build_brute);

}  // namespace
}  // namespace voxnear::detail::search
