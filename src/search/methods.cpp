#include "search/methods.h"

#include "search/brute.h"
#include "search/tree.h"

namespace voxnear::detail {

constinit decltype(build_brute_op) build_brute_op;
constinit decltype(build_gemm_op) build_gemm_op;

SearchMethod choose_method(const Cloud& cloud, const IndexOptions& options,
                           const Workload& workload) {
  using enum SearchMethod;
  if (options.method == brute) return brute;
  const bool gemm_applies = gemm_handles(*options.device, cloud.metric, cloud.points.shape()[1]);
  if (options.method == gemm && gemm_applies) return gemm;
  const bool tree_applies = build_tree_op.exists_on(*options.device) &&
                            tree_handles_dimension(cloud.points.shape()[1]) &&
                            (workload.k == 0 || tree_handles_k(workload.k));
  if (tree_applies) return tree;
  return gemm_applies && cloud.points.shape()[1] > 3 &&
                 cloud.points.rows() > 4096 * cloud.splits.members
             ? gemm
             : brute;
}

SearcherPointer build_searcher(Context& context, SearchMethod method, const Cloud& cloud,
                               const IndexOptions& /*options*/) {
  switch (method) {
    case SearchMethod::tree:
      return build_tree_op(context, cloud);
    case SearchMethod::gemm:
      return build_gemm_op(context, cloud);
    default:
      return build_brute_op(context, cloud);
  }
}

}  // namespace voxnear::detail
