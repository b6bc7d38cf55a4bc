#pragma once

#include <cstdint>

#include "core/op.h"
#include "search/common/searcher.h"

namespace voxnear::detail::search {

/// With far more axes than levels, a k-d tree prunes nothing.
inline constexpr std::int64_t kMostKdAxes = 40;

/// The tree method above three dimensions. Never waits.
VOXNEAR_API extern Op<SearcherPointer(Context&, const Cloud&)> build_kd_tree_op;

}  // namespace voxnear::detail::search
