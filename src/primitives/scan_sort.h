#pragma once

// The executor's scan and sort, for code that is compiled only once. It is how the tests hold every
// back end to the same results.

#include <cstdint>

#include "core/op.h"

namespace voxnear::detail {

VOXNEAR_API extern Op<Array<std::int64_t>(Context&, const Array<std::int32_t>& counts)> scan_op;

/// Sorts uint32 or uint64 keys by the bits given, with their values if there are any.
VOXNEAR_API extern Op<void(Context&, AnyArray& keys, Array<std::uint32_t>* values, int end_bit,
                           int begin_bit)>
    sort_op;

}  // namespace voxnear::detail
