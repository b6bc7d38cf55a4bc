#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "voxnear/array.h"
#include "voxnear/export.h"
#include "voxnear/reduce.h"
#include "voxnear/stream.h"
#include "voxnear/view.h"

namespace voxnear {

/// The order of the voxels within each member.
enum class VoxelOrder : std::uint8_t {
  first,  ///< that of their first points, which is NOT that of a `GridBatch`
  grid,   ///< that of `GridBatch::from_points` with the same voxel size and origin
};

struct DownsampleOptions {
  RowSplits row_splits = {};
  /// `[N, ...]` of any type; bools have no `mean` or `sum`.
  std::optional<AnyView> features = {};
  /// Applies to `features`. Unless `keep` is given, with `first` or `lowest` (of least z) that
  /// point stands for its voxel, and otherwise the centroid does. `mode` is the most frequent
  /// value, and the least of several.
  Reduction reduce = Reduction::mean;
  /// The centre of voxel (0, 0, 0).
  std::array<double, 3> origin = {};
  /// Where the work is done; by default where the points are.
  std::optional<Device> device = {};
  VoxelOrder order = VoxelOrder::first;
  /// What stands for a voxel, whatever `reduce` is: `mean`, `first` or `lowest`.
  std::optional<Reduction> keep = {};
};

/// Voxels come member after member, in the order that the options name.
struct Downsampled {
  /// `[V, 3]`.
  AnyArray points;
  /// `[V, ...]`, if features were given. Integers average to float64 and sum to int64 (uint64 to
  /// uint64), and 16-bit floats sum to float32.
  std::optional<AnyArray> features;
  Array<std::int64_t> row_splits;
  /// `[N]`: each point's voxel, or -1 if the point is not finite.
  Array<std::int32_t> inverse;
};

/// Merges the `[N, 3]` float32 or float64 points that share a voxel, which is
/// `floor((p - origin) / voxel_size + 0.5)` as in a `GridBatch`. Sums are taken in a fixed order,
/// so the bytes are the same on every device. An integer sum that does not fit is a `ValueError`.
///
/// The results are in the memory of the points. If the work is done there too, it waits once; and
/// once more each for voxels beyond int32, and for sums of 64-bit integers. The grid's order waits
/// as `GridBatch::from_points` does.
VOXNEAR_API Downsampled voxel_downsample(const AnyView& points,
                                         const std::array<double, 3>& voxel_size,
                                         const DownsampleOptions& options = {},
                                         const Stream& stream = {});

inline Downsampled voxel_downsample(const AnyView& points, double voxel_size,
                                    const DownsampleOptions& options = {},
                                    const Stream& stream = {}) {
  return voxel_downsample(points, {voxel_size, voxel_size, voxel_size}, options, stream);
}

/// More features, with a reduction of their own.
struct DownsampleField {
  std::string name;  ///< for error messages
  AnyView features;
  Reduction reduce = Reduction::mean;
};

struct DownsampledFields : Downsampled {
  std::vector<AnyArray> fields;  ///< in the order given
};

/// `voxel_downsample` with any number of features.
VOXNEAR_API DownsampledFields voxel_downsample_fields(const AnyView& points,
                                                      const std::array<double, 3>& voxel_size,
                                                      std::vector<DownsampleField> fields,
                                                      const DownsampleOptions& options = {},
                                                      const Stream& stream = {});

inline DownsampledFields voxel_downsample_fields(const AnyView& points, double voxel_size,
                                                 std::vector<DownsampleField> fields,
                                                 const DownsampleOptions& options = {},
                                                 const Stream& stream = {}) {
  return voxel_downsample_fields(points, {voxel_size, voxel_size, voxel_size}, std::move(fields),
                                 options, stream);
}

}  // namespace voxnear
