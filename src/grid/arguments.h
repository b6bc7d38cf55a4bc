#pragma once

// Checks that several of GridBatch's calls share.

#include <string_view>

#include "grid/ops.h"
#include "voxnear/grid_batch.h"

namespace voxnear::detail {

/// Throws unless the argument `name` is from 1 to INT32_MAX on every axis.
void check_positive(const PerAxis& argument, std::string_view name);

/// The checked relation of a convolution.
Relation convolution(const PerAxis& kernel_size, const PerAxis& stride);

/// Throws unless the argument `name` is on the device of `grid`, and has as many members.
void check_paired(const GridBatch& grid, const GridBatch& other, std::string_view name);

}  // namespace voxnear::detail
