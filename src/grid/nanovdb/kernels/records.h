#pragma once

// The parts of a NanoVDB grid that are computed alike for a whole grid and for its outline.

#include <cfloat>
#include <cstdint>

#include "grid/nanovdb/layout.h"
#include "grid/table/kernels/leaf_mask.h"
#include "grid/table/members.h"

namespace voxnear::detail::nvdb {

/// The record of a table's leaf `i`, whose member starts at the row `first_voxel`.
VOXNEAR_DEVICE inline IndexLeaf leaf_record(const TableView& table, std::int64_t i,
                                            std::int64_t first_voxel) {
  IndexLeaf leaf;
  leaf.mask = table.masks[i];
  const Box box = box_of(table.leaves[i], leaf.mask);
  VOXNEAR_UNROLL
  for (int axis = 0; axis < 3; ++axis) {
    leaf.low[axis] = box.low[axis];
    leaf.extent[axis] = static_cast<std::uint8_t>(box.high[axis] - box.low[axis]);
  }
  leaf.flags = kHasBoxes;
  leaf.rows = table.rows[i];
  leaf.rows.first += 1 - first_voxel;
  return leaf;
}

VOXNEAR_DEVICE inline Box stored_box(const IndexLeaf& leaf) {
  Box box;
  VOXNEAR_UNROLL
  for (int axis = 0; axis < 3; ++axis) {
    box.low[axis] = leaf.low[axis];
    box.high[axis] = leaf.low[axis] + leaf.extent[axis];
  }
  return box;
}

/// `box` is the one around the grid's voxels.
VOXNEAR_DEVICE inline void write_world_bounds(GridHeader& header, const Box& box,
                                              const Transform& transform) {
  const bool empty = box.empty();
  VOXNEAR_UNROLL
  for (int axis = 0; axis < 3; ++axis) {
    const double size = transform.voxel_size[axis];
    const double origin = transform.origin[axis];
    const double low = box.low[axis];
    header.world_low[axis] = empty ? DBL_MAX : fused_multiply_add(low, size, origin);
    header.world_high[axis] =
        empty ? -DBL_MAX : fused_multiply_add(box.high[axis] + 1.0, size, origin);
  }
}

}  // namespace voxnear::detail::nvdb
