// The tree searches that GPUs make with one query to a warp.

#include "search/tree/gpu/single.h"

#include "core/checks.h"

namespace voxnear::detail::search::tree {
namespace {

void walk(Context& context, const Job& job, const Pass& pass) {
  visit_dtype<float, double>(job.queries.dtype(), [&]<class T>(T) {
    if (pass.goal == Goal::list) return list_by_groups<Single<T>>(context, TreeView<T>(job), pass);
    nearest_by_groups<Single<T>>(context, TreeView<T>(job), pass, job.scratch_bytes);
  });
}

const Implements registration(single_op, walk);

}  // namespace
}  // namespace voxnear::detail::search::tree
