// The tree searches that GPUs make with one query to a group.

#include "search/tree/gpu/single.h"

#include "core/checks.h"

namespace voxnear::detail::tree {
namespace {

void nearest(Context& context, const Job& job, std::int64_t k, const NeighborOutput& output,
             std::int64_t* counts) {
  visit_dtype<float, double>(job.queries.points.dtype(), [&]<class T>(T) {
    nearest_by_groups<Single<T>>(context, Search<T>(job), k, output, counts,
                                 job.queries.scratch_bytes);
  });
}

void count(Context& context, const Job& job, std::int64_t* counts) {
  visit_dtype<float, double>(job.queries.points.dtype(), [&]<class T>(T) {
    count_by_groups<Single<T>>(context, Search<T>(job), counts);
  });
}

void list(Context& context, const Job& job, const Listing& listing) {
  visit_dtype<float, double>(job.queries.points.dtype(), [&]<class T>(T) {
    list_by_groups<Single<T>>(context, Search<T>(job), listing);
  });
}

const Implements nearest_registration(nearest_op, nearest);
const Implements count_registration(count_op, count);
const Implements list_registration(list_op, list);

}  // namespace
}  // namespace voxnear::detail::tree
