#include "search/tree/tree.h"

namespace voxnear::detail::search::tree {

constinit decltype(build_op) build_op;
constinit WalkOp single_op;
constinit WalkOp count_op;
constinit decltype(schedule_op) schedule_op;
constinit WalkOp packet_nearest_op;
constinit WalkOp packet_list_op;

}  // namespace voxnear::detail::search::tree
