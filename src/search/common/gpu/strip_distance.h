#pragma once

// Distances in any dimension, where each lane has one point or box of a strip.

#include <cstdint>

#include "search/common/distance.h"
#include "search/common/numbers.h"

namespace voxnear::detail::search {

/// s from `difference(axis)`, summed in the order of search/common/distance.h.
template <Metric kMetric, class T, class Difference>
VOXNEAR_DEVICE T sum_axes(std::int64_t dimension, const Difference& difference) {
  if (dimension <= kPartialSums) {
    T s = 0;
    // The loads of four axes are in flight together, and the other four are passed by one branch.
    const auto add_four = [&](int first) {
      VOXNEAR_UNROLL
      for (int axis = first; axis < first + 4; ++axis) {
        if (axis < static_cast<int>(dimension)) s = accumulate<kMetric>(s, difference(axis));
      }
    };
    add_four(0);
    if (dimension > 4) add_four(4);
    return s;
  }
  T partial[kPartialSums] = {};
  for (std::int64_t first = 0; first < dimension; first += kPartialSums) {
    const auto left = static_cast<int>(minimum(dimension - first, std::int64_t{kPartialSums}));
    VOXNEAR_UNROLL
    for (int j = 0; j < kPartialSums; ++j) {
      if (j < left) partial[j] = accumulate<kMetric>(partial[j], difference(first + j));
    }
  }
  return combine_partial_sums<kMetric>(partial);
}

/// The metric is a branch, not a kernel of its own: all lanes take it alike.
template <class T, class Difference>
VOXNEAR_DEVICE T sum_axes(Metric metric, std::int64_t dimension, const Difference& difference) {
  if (metric == Metric::l2) return sum_axes<Metric::l2, T>(dimension, difference);
  if (metric == Metric::l1) return sum_axes<Metric::l1, T>(dimension, difference);
  return sum_axes<Metric::linf, T>(dimension, difference);
}

/// s from a finite query to the point whose first coordinate is at `column` in a strip.
template <class T>
VOXNEAR_DEVICE T strip_separation(Metric metric, const T* query, const T* column,
                                  std::int64_t dimension) {
  return sum_axes<T>(metric, dimension,
                     [&](std::int64_t axis) { return query[axis] - column[axis * kWidth]; });
}

/// Whether all of a point's coordinates are finite. Every lane asks about the same point.
template <class T>
VOXNEAR_DEVICE bool is_finite_for_all(const Group& group, const T* point, std::int64_t dimension) {
  bool finite = true;
  for (std::int64_t axis = group.lane(); axis < dimension; axis += Group::kLanes) {
    finite &= Real<T>::is_finite(point[axis]);
  }
  return group.all(finite);
}

}  // namespace voxnear::detail::search
