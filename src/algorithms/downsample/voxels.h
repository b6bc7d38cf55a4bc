#pragma once

// Which points share a voxel, and the voxels' numbers.

#include "algorithms/downsample/ops.h"

namespace voxnear::detail {

struct Voxels {
  std::int64_t count = 0;
  Array<std::int32_t> inverse;
  Array<std::int64_t> splits;
  Array<std::int32_t> first_rows;  ///< empty if finding the voxels did not give them
};

/// The points are on the context's device, and the splits are checked.
Voxels find_voxels(Context& context, const AnyView& points, const VoxelFrame& frame,
                   const Splits& splits, VoxelOrder order);

}  // namespace voxnear::detail
