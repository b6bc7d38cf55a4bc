#include "primitives/scan_sort.h"

namespace voxnear::detail {

constinit decltype(scan_op) scan_op;
constinit decltype(sort_op) sort_op;

}  // namespace voxnear::detail
