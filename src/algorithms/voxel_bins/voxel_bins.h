#pragma once

// The input of voxel-based detectors: a bounded number of voxels, each with its first few points.
// It serves voxnear.spconv's voxel generators, and follows their rule for a point's cell.

#include <array>
#include <cstdint>

#include "core/op.h"

namespace voxnear::detail {

struct BinOptions {
  // In x, y, z order. A point's cell is `floor((point - lower) / size)`, in float32.
  std::array<float, 3> lower;
  std::array<float, 3> size;
  std::array<std::int32_t, 3> cells;
  std::int64_t most_voxels;
  std::int64_t most_points;
  bool pad_with_mean;
};

/// Voxels are numbered as their first points appear.
struct VoxelBins {
  Array<float> points;          ///< `[M, most_points, width]`
  Array<std::int32_t> indices;  ///< `[M, 3]`, in z, y, x order
  Array<std::int32_t> counts;   ///< `[M]`: the points kept
  Array<std::int64_t> voxels;   ///< `[N]`: each point's voxel, or -1
};

VOXNEAR_API extern Op<VoxelBins(Context&, const Array<float>& points, const BinOptions&)> bin_op;

/// `points` is `[N, width]` float32, and starts with x, y and z. Waits once.
VOXNEAR_API VoxelBins bin_points(const AnyView& points, const BinOptions& options,
                                 const Stream& stream);

}  // namespace voxnear::detail
