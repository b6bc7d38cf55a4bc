#pragma once

// Rows grouped by a number that each has. kernels/reduce_segments.h reduces the groups.

#include <cstdint>

#include "core/op.h"

namespace voxnear::detail {

/// Rows sorted stably by segment. Those of no segment come last, as if their segment were `count`.
struct Segments {
  Array<std::uint32_t> rows;
  Array<std::uint32_t> keys;   ///< the segment of each sorted row
  Array<std::int32_t> starts;  ///< `[count + 1]` places among the sorted rows

  [[nodiscard]] std::int64_t count() const { return starts.size() - 1; }
};

/// `segment_of` is `[N]` int32 or int64; N and `count` are below 2^31. A row whose entry is not in
/// 0 up to `count` is in no segment. Unless that entry is -1, it lowers `misfit`, if that is given,
/// to the row. Never waits.
VOXNEAR_API extern Op<Segments(Context&, const AnyView& segment_of, std::int64_t count,
                               std::uint32_t* misfit)>
    sort_into_segments_op;

}  // namespace voxnear::detail
