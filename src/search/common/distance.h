#pragma once

// The one order in which every method on every device sums a distance. For kernel files.

#include <cstdint>

#include "backend/executor.h"
#include "voxnear/metric.h"

namespace voxnear::detail {

/// Up to this many axes, s is summed axis by axis. Above it, axis j goes to partial sum j % 8.
inline constexpr int kPartialSums = 8;

/// Adds one axis's coordinate difference to s, which starts at 0. It never falls as s or the
/// difference's magnitude grows, so the same sum over the gaps to a box bounds every point in it.
template <Metric kMetric, class T>
VOXNEAR_DEVICE inline T accumulate(T s, T difference) {
  if constexpr (kMetric == Metric::l2) return fused_multiply_add(difference, difference, s);
  if constexpr (kMetric == Metric::l1) return s + absolute(difference);
  if constexpr (kMetric == Metric::linf) return maximum(s, absolute(difference));
}

template <Metric kMetric, class T>
VOXNEAR_DEVICE inline T combine(T a, T b) {
  return kMetric == Metric::linf ? maximum(a, b) : a + b;
}

/// Joins the partial sums as ((0 + 4) + (2 + 6)) + ((1 + 5) + (3 + 7)), which is how a vector of
/// eight folds in halves.
template <Metric kMetric, class T>
VOXNEAR_DEVICE inline T combine_partial_sums(const T (&p)[kPartialSums]) {
  const T even = combine<kMetric>(combine<kMetric>(p[0], p[4]), combine<kMetric>(p[2], p[6]));
  const T odd = combine<kMetric>(combine<kMetric>(p[1], p[5]), combine<kMetric>(p[3], p[7]));
  return combine<kMetric>(even, odd);
}

/// s between two finite points.
template <Metric kMetric, class T>
VOXNEAR_DEVICE inline T separation(const T* a, const T* b, std::int64_t dimension) {
  if (dimension <= kPartialSums) {
    T s = 0;
    for (int axis = 0; axis < dimension; ++axis) s = accumulate<kMetric>(s, a[axis] - b[axis]);
    return s;
  }
  T partial[kPartialSums] = {};
  for (std::int64_t first = 0; first < dimension; first += kPartialSums) {
    VOXNEAR_UNROLL
    for (int j = 0; j < kPartialSums; ++j) {
      if (first + j < dimension)
        partial[j] = accumulate<kMetric>(partial[j], a[first + j] - b[first + j]);
    }
  }
  return combine_partial_sums<kMetric>(partial);
}

template <class T>
VOXNEAR_DEVICE inline T separation(Metric metric, const T* a, const T* b, std::int64_t dimension) {
  if (metric == Metric::l2) return separation<Metric::l2>(a, b, dimension);
  if (metric == Metric::l1) return separation<Metric::l1>(a, b, dimension);
  return separation<Metric::linf>(a, b, dimension);
}

}  // namespace voxnear::detail
