#pragma once

#include "search/common/distance.h"

namespace voxnear::detail::farthest {

/// s between two points of any dimension. The metric is a branch that all lanes take alike.
template <class T>
VOXNEAR_DEVICE inline T separation_in(Metric metric, const T* a, const T* b,
                                      std::int64_t dimension) {
  if (metric == Metric::l2) return separation<Metric::l2>(a, b, dimension);
  if (metric == Metric::l1) return separation<Metric::l1>(a, b, dimension);
  return separation<Metric::linf>(a, b, dimension);
}

}  // namespace voxnear::detail::farthest
