#include "search/common/reach.h"

#include "search/common/numbers.h"

namespace voxnear::detail {

constinit decltype(limits_op) limits_op;
constinit decltype(pad_op) pad_op;

double limit_of(double radius, DType dtype, Metric metric) {
  return dtype == DType::float32 ? largest_s_within(static_cast<float>(radius), metric)
                                 : largest_s_within(radius, metric);
}

}  // namespace voxnear::detail
