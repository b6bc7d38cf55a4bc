#pragma once

// Boxes across the lanes of a group. For kernel files.

#include <cstdint>

#include "backend/executor.h"
#include "search/common/geometry.h"

namespace voxnear::detail::search::tree {

/// The least of all lanes' numbers, none of which is NaN. GPUs have one instruction for integers,
/// and a float sorts as its bits do once those of a negative one are flipped.
template <class T>
VOXNEAR_DEVICE T least_of(const Group& group, T value) {
  if constexpr (sizeof(T) == 4 && Group::kLanes > 1) {
    const auto flip = [](std::int32_t bits) { return bits ^ (bits >> 31 & INT32_MAX); };
    return bit_cast<T>(flip(group.min(flip(bit_cast<std::int32_t>(value)))));
  } else {
    return group.min(value);
  }
}

/// The box around those of all lanes.
template <class T>
VOXNEAR_DEVICE Box<T> enclose(const Group& group, Box<T> box) {
  VOXNEAR_UNROLL
  for (int axis = 0; axis < kAxes; ++axis) {
    box.low.axis[axis] = least_of(group, box.low.axis[axis]);
    box.high.axis[axis] = -least_of(group, -box.high.axis[axis]);
  }
  return box;
}

}  // namespace voxnear::detail::search::tree
