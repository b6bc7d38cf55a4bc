#include "search/methods.h"

#include "search/brute.h"
#include "search/tree.h"

namespace voxnear::detail {

constinit decltype(build_brute_op) build_brute_op;

SearchMethod choose_method(const Cloud& cloud, const IndexOptions& options,
                           const Workload& workload) {
  using enum SearchMethod;
  if (options.method == brute) return brute;
  const bool tree_applies = build_tree_op.exists_on(*options.device) &&
                            tree_handles_dimension(cloud.points.shape()[1]) &&
                            (workload.k == 0 || tree_handles_k(workload.k));
  return tree_applies ? tree : brute;
}

SearcherPointer build_searcher(Context& context, SearchMethod method, const Cloud& cloud,
                               const IndexOptions& /*options*/) {
  switch (method) {
    case SearchMethod::tree:
      return build_tree_op(context, cloud);
    default:
      return build_brute_op(context, cloud);
  }
}

}  // namespace voxnear::detail
