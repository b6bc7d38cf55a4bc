#pragma once

#include <cstdint>
#include <optional>

#include "voxnear/array.h"
#include "voxnear/export.h"
#include "voxnear/neighbor_index.h"
#include "voxnear/stream.h"
#include "voxnear/view.h"

namespace voxnear {

struct NormalOptions {
  /// For points; an index has its own.
  RowSplits row_splits = {};
  /// Leaves out the neighbours that are farther than this.
  std::optional<double> radius = {};
  /// Where normals face, as float32 or float64: one place `[3]`, one for each point `[N, 3]`, or
  /// one for each member `[B, 3]`. Without it they have z >= 0.
  std::optional<AnyView> toward = {};
  /// For points: where the work is done; by default where they are.
  std::optional<Device> device = {};
  /// For points: whether to check row splits that are on a GPU, which costs one wait.
  /// A batch too large for one tile of neighbour lists waits for them anyway.
  bool check = true;
};

/// Both are `[N, 3]` of the points' type. Rows with fewer than three neighbours are NaN.
struct Normals {
  AnyArray normals;
  AnyArray eigenvalues;  ///< of the covariance, ascending
};

/// For each of the `[N, 3]` points, the direction in which its k nearest, itself included, spread
/// least. The bytes are the same on every device.
///
/// Throws a `ValueError` unless k is at least 3. The results are in the memory of the points. If
/// the work is done there too, it waits only to check row splits.
VOXNEAR_API Normals normals(const AnyView& points, std::int64_t k = 16,
                            const NormalOptions& options = {}, const Stream& stream = {});

/// The same for the points of an index. The results are where its points came from.
VOXNEAR_API Normals normals(const NeighborIndex& index, std::int64_t k = 16,
                            const NormalOptions& options = {}, const Stream& stream = {});

}  // namespace voxnear
