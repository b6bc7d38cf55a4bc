#include "primitives/segments.h"

namespace voxnear::detail {

constinit decltype(sort_into_segments_op) sort_into_segments_op;

}  // namespace voxnear::detail
