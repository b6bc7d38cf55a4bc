#pragma once

// The device's steps in voxel_downsample.

#include <cstdint>

#include "hash/ops.h"
#include "primitives/segments.h"
#include "primitives/splits.h"
#include "voxnear/downsample.h"

namespace voxnear::detail {

struct VoxelFrame {
  double size[3];
  double origin[3];
};

// Finding the voxels.

/// Writes each point's int32 or int64 key: its voxel and, if `keys` has four columns, its member.
/// Points that are not finite are left out of `claims`. `misfit` is lowered to each row whose voxel
/// is outside the keys' type.
VOXNEAR_API extern Op<void(Context&, const AnyView& points, const VoxelFrame&, const SplitsView&,
                           const AnyView& keys, const hash::Claims&, std::int32_t* misfit)>
    voxel_keys_op;

/// Turns `claims.slots` into each row's voxel or -1. Writes each voxel's first row, and the splits
/// of the voxels.
VOXNEAR_API extern Op<void(Context&, const HashEntry* entries, const hash::Claims&,
                           const std::int32_t* ranks, const SplitsView&, std::int32_t* first_rows,
                           std::int64_t* voxel_splits)>
    number_voxels_op;

// Reducing their rows. There is a segment for each voxel, and none is empty.

/// The mean, sum, min or max of each voxel. An integer sum that does not fit in `out` lowers
/// `overflow` to the voxel's first row.
VOXNEAR_API extern Op<void(Context&, const Segments&, const AnyView& values, Reduction,
                           const AnyView& out, std::uint32_t* overflow)>
    reduce_voxels_op;

/// Each voxel's first row among those of least z.
VOXNEAR_API extern Op<Array<std::int32_t>(Context&, const Segments&, const AnyView& points)>
    lowest_rows_op;

/// Each voxel's most frequent value in each channel. `inverse` is each row's voxel.
VOXNEAR_API extern Op<void(Context&, const Segments&, const std::int32_t* inverse,
                           const AnyView& values, const AnyView& out)>
    voxel_modes_op;

}  // namespace voxnear::detail
