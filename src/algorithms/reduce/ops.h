#pragma once

#include <cstdint>

#include "primitives/segments.h"
#include "voxnear/reduce.h"

namespace voxnear::detail {

/// Writes `out` and, if it is not null, `saved`.
VOXNEAR_API extern Op<void(Context&, const Segments&, const AnyView& features, Reduction,
                           const AnyView& out, std::int32_t* saved)>
    reduce_rows_op;

VOXNEAR_API extern Op<void(Context&, const AnyView& gradient, const AnyView& rows, Reduction,
                           const std::int32_t* saved, const AnyView& out)>
    reduce_rows_gradient_op;

}  // namespace voxnear::detail
