#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "voxnear/array.h"
#include "voxnear/export.h"
#include "voxnear/stream.h"
#include "voxnear/view.h"

namespace voxnear {

struct PeriodicOptions {
  RowSplits row_splits = {};
  /// Whether space repeats along each of the cell's vectors. The other vectors are not read.
  std::array<bool, 3> periodic = {true, true, true};
  /// Keeps one of (i, j, S) and (j, i, -S): that with i < j, or whose first shift that is not 0 is
  /// positive if i is j.
  bool half = false;
  /// The type of `pairs`: int32 or int64.
  DType index_dtype = DType::int32;
  /// Where the work is done; by default where the points are.
  std::optional<Device> device = {};
};

/// Pair (i, j) with shift S has the vector `points[j] - points[i] + S @ cell`. Pairs ascend by i,
/// then j, then S.
struct PeriodicPairs {
  AnyArray pairs;              ///< `[P, 2]`
  Array<std::int32_t> shifts;  ///< `[P, 3]`
  AnyArray distances;          ///< `[P]`, of the points' type
};

/// Every pair of the `[N, 3]` points, and of their images in a repeating cell, at a distance of at
/// most `radius`, apart from each point with itself unshifted.
///
/// `cell` is float32 or float64: three lengths, `[3, 3]` with vectors as rows, or `[B, 3, 3]`. It
/// may be skewed or smaller than the radius, and points may lie outside it. Distances are computed
/// in float64 and rounded once, so the bytes are the same on every device.
///
/// The results are in the memory of the points. It waits three times if it works there too.
VOXNEAR_API PeriodicPairs periodic_pairs(const AnyView& points, double radius, const AnyView& cell,
                                         const PeriodicOptions& options = {},
                                         const Stream& stream = {});

}  // namespace voxnear
