#pragma once

#include "backend/executor.h"

namespace voxnear::detail {

/// Along one axis, the voxel that holds `position`: the one with the nearest centre, and the upper
/// of two. `origin` is the centre of voxel 0. The result is a whole number of any size, or NaN.
VOXNEAR_DEVICE inline double voxel_index(double position, double origin, double voxel_size) {
  return round_down((position - origin) / voxel_size + 0.5);
}

}  // namespace voxnear::detail
