#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "voxnear/array.h"
#include "voxnear/export.h"
#include "voxnear/stream.h"
#include "voxnear/view.h"

namespace voxnear {

/// How the rows of one voxel become one row.
enum class Reduction : std::uint8_t { mean, first, sum, min, max };

/// Reads "mean", "first", "sum", "min" or "max".
VOXNEAR_API Reduction parse_reduction(std::string_view name);

struct DownsampleOptions {
  RowSplits row_splits = {};
  /// `[N, ...]` of float32, float64, uint8, int16, int32 or int64; of any type for `first`.
  std::optional<AnyView> features = {};
  Reduction reduce = Reduction::mean;
  /// The centre of voxel (0, 0, 0).
  std::array<double, 3> origin = {};
  /// Where the work is done; by default where the points are.
  std::optional<Device> device = {};
};

/// Voxels come member after member, in the order of their first points.
struct Downsampled {
  /// `[V, 3]`: each voxel's centroid, or its first point for `Reduction::first`.
  AnyArray points;
  /// `[V, ...]`, if features were given. Integers sum to int64 and average to float64.
  std::optional<AnyArray> features;
  Array<std::int64_t> row_splits;
  /// `[N]`: each point's voxel, or -1 if the point is not finite.
  Array<std::int32_t> inverse;
};

/// Merges the `[N, 3]` float32 or float64 points that share a voxel, which is
/// `floor((p - origin) / voxel_size + 0.5)` as in a `GridBatch`. Sums are taken in float64 in a
/// fixed order, so the bytes are the same on every device. Waits once.
VOXNEAR_API Downsampled voxel_downsample(const AnyView& points,
                                         const std::array<double, 3>& voxel_size,
                                         const DownsampleOptions& options = {},
                                         const Stream& stream = {});

inline Downsampled voxel_downsample(const AnyView& points, double voxel_size,
                                    const DownsampleOptions& options = {},
                                    const Stream& stream = {}) {
  return voxel_downsample(points, {voxel_size, voxel_size, voxel_size}, options, stream);
}

}  // namespace voxnear
