#include "search/tree.h"

namespace voxnear::detail {

constinit decltype(build_tree_op) build_tree_op;

}  // namespace voxnear::detail
