#pragma once

// The executor's scan and sort, for code that is compiled only once. The tests also hold every back
// end to the same results through these.

#include <cstdint>

#include "core/op.h"

namespace voxnear::detail {

/// The `[N + 1]` prefix sums of int32 or int64 counts, from 0 to their total.
VOXNEAR_API extern Op<Array<std::int64_t>(Context&, const AnyView& counts)> scan_op;

/// Sorts uint32 or uint64 keys by the bits given, with their values if there are any.
VOXNEAR_API extern Op<void(Context&, AnyArray& keys, Array<std::uint32_t>* values, int end_bit,
                           int begin_bit)>
    sort_op;

}  // namespace voxnear::detail
