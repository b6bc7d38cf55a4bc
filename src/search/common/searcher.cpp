#include "search/common/searcher.h"

#include "primitives/scan_sort.h"

namespace voxnear::detail::search {

Pairs Searcher::within(Context& context, const Search& search, const PairFormat& format) const {
  return count_then_list(context, search, format,
                         [&](const Pass& pass) { run(context, search, pass); });
}

Pairs count_then_list(Context& context, const Search& search, const PairFormat& format,
                      const std::function<void(const Pass&)>& run) {
  const std::int64_t rows = search.queries.rows();
  const auto counts = context.allocate<std::int64_t>(rows);
  run({Goal::count, counts.data()});
  const Array<std::int64_t> row_splits = scan_op(context, counts);
  const std::int64_t total = context.read(row_splits.data() + rows);

  Pairs pairs{context.allocate(format.wide_indices ? DType::int64 : DType::int32, total),
              context.allocate(search.queries.dtype(), format.distances ? total : 0), row_splits};
  if (total == 0) return pairs;
  run({.goal = Goal::list,
       .output = {pairs.indices.mutable_data(), pairs.distances.mutable_data(), format.wide_indices,
                  format.take_root},
       .row_splits = row_splits.data(),
       .pairs = total,
       .sorted = format.sorted});
  return pairs;
}

}  // namespace voxnear::detail::search
