#pragma once

#include <cstdint>

#include "core/op.h"
#include "search/walk.h"

namespace voxnear::detail {

/// Writes each row's label. The walk is of the points themselves, with one limit for all.
VOXNEAR_API extern Op<void(Context&, const search::Walk&, std::int64_t min_points,
                           std::int32_t* labels)>
    dbscan_op;

}  // namespace voxnear::detail
