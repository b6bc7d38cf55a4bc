#pragma once

#include <cstdint>
#include <optional>

#include "voxnear/array.h"
#include "voxnear/export.h"
#include "voxnear/neighbor_index.h"
#include "voxnear/stream.h"
#include "voxnear/view.h"

namespace voxnear {

struct DbscanOptions {
  /// For points; an index has its own.
  RowSplits row_splits = {};
  /// For points: where the work is done; by default where they are.
  std::optional<Device> device = {};
  /// For points: whether to check row splits that are on a GPU, which costs one wait.
  bool check = true;
};

/// The cluster of each of the `[N, d]` points by DBSCAN, or -1 for noise, as scikit-learn numbers
/// them.
///
/// A core point has `min_points` within `radius`, itself included. Clusters are numbered by their
/// lowest core row, through the whole batch, and a border point joins the lowest-numbered cluster
/// that reaches it. Memory follows the points, not the pairs, and the labels are the same on every
/// device. Above three dimensions a GPU measures every pair of points, so its time is quadratic.
///
/// Throws a `ValueError` unless `radius` is 0 or more and `min_points` is at least 1. The labels
/// are in the memory of the points. If the work is done there too, it waits only to check row
/// splits.
VOXNEAR_API Array<std::int32_t> dbscan(const AnyView& points, double radius,
                                       std::int64_t min_points, const DbscanOptions& options = {},
                                       const Stream& stream = {});

/// The same for the points of an index, in its metric. The labels are where its points came from.
VOXNEAR_API Array<std::int32_t> dbscan(const NeighborIndex& index, double radius,
                                       std::int64_t min_points, const DbscanOptions& options = {},
                                       const Stream& stream = {});

}  // namespace voxnear
