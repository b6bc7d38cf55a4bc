#pragma once

#include <cstdint>
#include <optional>

#include "voxnear/array.h"
#include "voxnear/export.h"
#include "voxnear/neighbor_index.h"
#include "voxnear/stream.h"
#include "voxnear/view.h"

namespace voxnear {

struct OutlierOptions {
  /// For points; an index has its own.
  RowSplits row_splits = {};
  double sigma = 2;
  /// For points: where the work is done; by default where they are.
  std::optional<Device> device = {};
  /// For points: whether to check row splits that are on a GPU, which costs one wait.
  /// A batch too large for one tile of neighbour lists waits for them anyway.
  bool check = true;
};

/// Marks the `[N, d]` points whose mean distance to their k nearest, themselves included, exceeds
/// their member's mean of those by `sigma` sample deviations, and those that are not finite. The
/// answer is the same on every device.
///
/// Throws a `ValueError` unless k is at least 2, and `sigma` is finite and 0 or more. The marks are
/// in the memory of the points. If the work is done there too, it waits only to check row splits.
VOXNEAR_API Array<bool> outliers(const AnyView& points, std::int64_t k = 16,
                                 const OutlierOptions& options = {}, const Stream& stream = {});

/// The same for the points of an index. The marks are where its points came from.
VOXNEAR_API Array<bool> outliers(const NeighborIndex& index, std::int64_t k = 16,
                                 const OutlierOptions& options = {}, const Stream& stream = {});

}  // namespace voxnear
