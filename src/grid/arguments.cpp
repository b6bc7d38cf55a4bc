#include "grid/arguments.h"

#include "core/text.h"
#include "voxnear/error.h"

namespace voxnear::detail {

void check_positive(const PerAxis& argument, std::string_view name) {
  for (const std::int64_t value : argument.values) {
    if (value >= 1 && value <= INT32_MAX) continue;
    throw ValueError(text(name, " must be from 1 to ", INT32_MAX, ", but is ", value));
  }
}

Relation convolution(const PerAxis& kernel_size, const PerAxis& stride) {
  check_positive(kernel_size, "kernel_size");
  check_positive(stride, "stride");
  Relation relation;
  for (int axis = 0; axis < 3; ++axis) {
    const std::int64_t size = kernel_size.values[axis];
    relation.axes[axis] = {size, stride.values[axis], (size - 1) / 2};
  }
  return relation;
}

void check_paired(const GridBatch& grid, const GridBatch& other, std::string_view name) {
  if (other.device() != grid.device()) {
    throw ValueError(text(name, " must be on ", grid.device(), ", but is on ", other.device()));
  }
  if (other.size() != grid.size()) {
    throw ValueError(text(name, " must have ", grid.size(), " members, but has ", other.size()));
  }
}

}  // namespace voxnear::detail
