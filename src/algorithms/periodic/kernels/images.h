#pragma once

#include <cstdint>

#include "algorithms/periodic/lattice.h"
#include "backend/executor.h"

namespace voxnear::detail::periodic {

/// Whole cells along each of a lattice's vectors.
struct Shift {
  std::int32_t along[3];
};

/// Where an image came from. It holds a copy of the point, so that a pair costs one random read.
template <class T>
struct alignas(16) Image {
  std::int32_t row;
  Shift shift;  ///< from the point to the image
  T point[3];
};

/// What a point's search needs beside its wrapped place.
template <class T>
struct Center {
  Shift shift;        ///< from the point to its wrapped place
  std::int32_t self;  ///< the image at that place
  T surely_within;    ///< a candidate whose s is below this is a pair, whatever the rounding
};

/// One coordinate of `shift @ cell`. Negating the shift negates it exactly.
VOXNEAR_DEVICE inline double offset(const Lattice& lattice, const Shift& shift, int axis) {
  return shift.along[0] * lattice.vectors[0][axis] + shift.along[1] * lattice.vectors[1][axis] +
         shift.along[2] * lattice.vectors[2][axis];
}

}  // namespace voxnear::detail::periodic
