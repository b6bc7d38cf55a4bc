#pragma once

// Boxes across the lanes of a group. For kernel files.

#include <cstdint>

#include "backend/executor.h"
#include "search/common/geometry.h"

namespace voxnear::detail::search {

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

}  // namespace voxnear::detail::search
