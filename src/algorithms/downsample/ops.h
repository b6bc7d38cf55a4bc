#pragma once

// The device's steps in voxel_downsample.

#include <cstdint>

#include "hash/ops.h"
#include "primitives/splits.h"
#include "voxnear/downsample.h"

namespace voxnear::detail::hash {

struct VoxelFrame {
  double size[3];
  double origin[3];
};

/// Writes each point's key: its voxel and, if `keys` has four columns, its member. Points that are
/// not finite are left out of `claims`. `misfit` is lowered to each row whose voxel is outside
/// int32.
VOXNEAR_API extern Op<void(Context&, const AnyView& points, const VoxelFrame&, const SplitsView&,
                           const Array<std::int32_t>& keys, const Claims&, std::int32_t* misfit)>
    voxel_keys_op;

/// Turns `claims.slots` into each row's voxel or -1. Writes each voxel's first row, and the splits
/// of the voxels.
VOXNEAR_API extern Op<void(Context&, const HashEntry* entries, const Claims&,
                           const std::int32_t* ranks, const SplitsView&, std::int32_t* first_rows,
                           std::int64_t* voxel_splits)>
    number_voxels_op;

/// Rows sorted stably by voxel. Those of no voxel come last.
struct VoxelRuns {
  Array<std::uint32_t> rows;
  Array<std::uint32_t> voxels;  ///< of each sorted row
  Array<std::int32_t> starts;   ///< `[V + 1]`
};

VOXNEAR_API extern Op<VoxelRuns(Context&, const Array<std::int32_t>& inverse, std::int64_t voxels)>
    sort_by_voxel_op;

/// Reduces the rows of each voxel into a row of `out`. `reduction` is not `first`.
VOXNEAR_API extern Op<void(Context&, const VoxelRuns&, const AnyView& rows, Reduction reduction,
                           const AnyView& out)>
    reduce_voxels_op;

}  // namespace voxnear::detail::hash
