#pragma once

// The grid method: points in the buckets of a hashed uniform grid, whose cells suit one radius.

#include <cstdint>

#include "core/op.h"
#include "search/common/searcher.h"

namespace voxnear::detail {

constexpr bool grid_handles_dimension(std::int64_t dimension) { return dimension <= 3; }

/// A search may have up to this many times the radius that the grid was built for. One with more
/// is still right, but reads every point.
inline constexpr double kGridWidestSearch = 4;

/// Builds a grid for searches of about `radius`. It has no kNN without a reach. Never waits.
VOXNEAR_API extern Op<SearcherPointer(Context&, const Cloud&, double radius)> build_grid_op;

}  // namespace voxnear::detail
