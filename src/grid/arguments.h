#pragma once

// Checks that several of GridBatch's calls share.

#include <string_view>

#include "grid/ops.h"
#include "voxnear/grid_batch.h"

namespace voxnear::detail {

/// Throws unless the argument `name` is from 1 to INT32_MAX on every axis.
void check_positive(const PerAxis& argument, std::string_view name);

/// The checked relation of a convolution.
Relation convolution(const PerAxis& kernel_size, const WindowOptions& window);

/// Throws unless the taps of `relation` can be numbered in int32.
void check_taps(const Relation& relation);

/// Throws unless every voxel of `grid` is from 0 up to the argument `shape`.
VOXNEAR_API void check_inside(const GridBatch& grid, const PerAxis& shape);

/// Throws unless the argument `name` is on the device of `grid`, and has as many members.
void check_paired(const GridBatch& grid, const GridBatch& other, std::string_view name);

}  // namespace voxnear::detail
