#pragma once

// Reductions of floats across the lanes of a group, in a fixed order. For kernel files.

#include "backend/executor.h"

namespace voxnear::detail {

/// Combines all lanes' values by a butterfly. If `combine` commutes, all lanes get the same bits.
template <class T, class Combine>
VOXNEAR_DEVICE T fold_lanes(const Group& group, T value, Combine combine) {
  for (int mask = Group::kLanes / 2; mask > 0; mask /= 2) {
    value = combine(value, group.shuffle_xor(value, mask));
  }
  return value;
}

template <class T>
VOXNEAR_DEVICE T sum_lanes(const Group& group, T value) {
  return fold_lanes(group, value, [](T a, T b) { return a + b; });
}

}  // namespace voxnear::detail
