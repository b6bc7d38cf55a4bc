#pragma once

// Periodic pairs by ghost images. Each point is wrapped into its cell, and gets an "image" for
// every shift that leaves it within the radius of that cell. An ordinary radius search of the
// wrapped points among the images, with a margin for their rounding, gives the candidates. The
// original points then decide, in float64.
//
// Images are numbered by row and then by shift, so sorting a point's candidates by number puts its
// pairs in their final order.

#include <cstdint>
#include <vector>

#include "algorithms/periodic/lattice.h"
#include "core/op.h"
#include "voxnear/neighbor_index.h"
#include "voxnear/periodic.h"

namespace voxnear::detail::periodic {

/// A call's arguments, checked and on the device. There is at least one point.
struct System {
  AnyView points;
  const Splits& splits;
  const Lattice* lattices;  ///< `[B]`
  double radius;            ///< exact in the points' type
  bool half;
  DType index_dtype;
};

struct Images {
  AnyArray points;                       ///< `[images, 3]`
  std::vector<std::int64_t> row_splits;  ///< of the images, on the host
  AnyArray queries;                      ///< `[N, 3]`: the wrapped points
  AnyArray radii;                        ///< `[N]`: the radius with each query's margin
  // What turns candidates into pairs (kernels/images.h).
  Array<std::uint8_t> sources;  ///< an `Image<T>` for each image
  Array<std::uint8_t> centers;  ///< a `Center<T>` for each point
};

/// Waits once, for the number of images.
VOXNEAR_API extern Op<Images(Context&, const System&)> make_images_op;

/// `candidates` has int32 indices, which this overwrites, and squared distances. Waits once, for
/// the number of pairs.
VOXNEAR_API extern Op<PeriodicPairs(Context&, const System&, const Images&,
                                    const RadiusResult& candidates)>
    make_pairs_op;

}  // namespace voxnear::detail::periodic
