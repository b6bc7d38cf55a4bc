#include "search/tree/tree.h"

#include "search/tree/layout.h"

namespace voxnear::detail {

constinit decltype(build_tree_op) build_tree_op;

namespace tree {

constinit NearestOp nearest_op;
constinit CountOp count_op;
constinit ListOp list_op;
constinit decltype(schedule_op) schedule_op;
constinit NearestOp packet_nearest_op;
constinit CountOp packet_count_op;
constinit ListOp packet_list_op;

}  // namespace tree
}  // namespace voxnear::detail
