#include "algorithms/voxel_bins/voxel_bins.h"

#include "core/checks.h"
#include "core/phase.h"

namespace voxnear::detail {

constinit decltype(bin_op) bin_op;

VoxelBins bin_points(const AnyView& points, const BinOptions& options, const Stream& stream) {
  const Phase phase("bin_points");
  check_dtype(points, "points", {DType::float32});
  check_shape(points, "points", {kAnyExtent, kAnyExtent});
  if (points.shape()[1] < 3 || points.rows() > INT32_MAX) {
    throw ValueError(text("points must have x, y and z, and at most ", INT32_MAX,
                          " rows, but has shape ", points.shape()));
  }
  const auto [x, y, z] = options.cells;
  if (x < 1 || y < 1 || z < 1 || std::int64_t{x} * y > INT64_MAX / z) {
    throw ValueError(
        text("the range must hold from 1 to 2^63 voxels, but holds ", x, " by ", y, " by ", z));
  }
  if (options.most_voxels < 1 || options.most_points < 1) {
    throw ValueError(
        text("max_num_voxels and max_num_points_per_voxel must be at least 1, but are ",
             options.most_voxels, " and ", options.most_points));
  }
  Context context(points.device(), stream);
  return bin_op(context, context.input(points).as<float>(), options);
}

}  // namespace voxnear::detail
