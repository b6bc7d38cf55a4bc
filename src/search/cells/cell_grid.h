#pragma once

// The grid method: points in the buckets of a hashed uniform grid, whose cells suit one radius.

#include "core/op.h"
#include "search/common/searcher.h"

namespace voxnear::detail::search::cells {

/// A search may have up to this many times the radius that the grid was built for. One with more
/// is still right, but reads every point.
inline constexpr double kWidestSearch = 4;

/// Builds a grid over a cloud of at most `kAxes` axes, for searches of about `radius`. It takes no
/// visitors. Never waits.
VOXNEAR_API extern Op<SearcherPointer(Context&, const Cloud&, double radius)> build_op;

}  // namespace voxnear::detail::search::cells
