#pragma once

// From radii to limits on s, and the results of a search with nothing in reach.

#include <cstdint>

#include "core/op.h"
#include "search/common/searcher.h"

namespace voxnear::detail {

/// The limit of a radius that is not negative, after rounding it to `dtype`.
double limit_of(double radius, DType dtype, Metric metric);

/// The limits in `dtype` of float32 or float64 radii. A radius that is negative or NaN gets -1 and,
/// if `first_invalid` is not null, lowers it to that radius's position.
VOXNEAR_API extern Op<AnyArray(Context&, const AnyView& radii, DType dtype, Metric,
                               std::uint32_t* first_invalid)>
    limits_op;

/// Writes `count` missing neighbours.
VOXNEAR_API extern Op<void(Context&, const NeighborOutput&, DType dtype, std::int64_t count)>
    pad_op;

}  // namespace voxnear::detail
