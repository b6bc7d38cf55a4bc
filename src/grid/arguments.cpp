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

Relation convolution(const PerAxis& kernel_size, const WindowOptions& window) {
  check_positive(kernel_size, "kernel_size");
  check_positive(window.stride, "stride");
  check_positive(window.dilation, "dilation");
  Relation relation;
  for (int axis = 0; axis < 3; ++axis) {
    const std::int64_t size = kernel_size.values[axis];
    const std::int64_t step = size > 1 ? window.dilation.values[axis] : 1;
    const std::int64_t pad =
        window.padding ? window.padding->values[axis] : step * ((size - 1) / 2);
    relation.axes[axis] = {size, window.stride.values[axis], pad, step};
    if (relation.axes[axis].span() > INT32_MAX) {
      throw ValueError(text("a kernel must span at most ", INT32_MAX, " voxels, but kernel_size ",
                            size, " with dilation ", step, " spans ", relation.axes[axis].span()));
    }
    if (pad < 0 || pad > INT32_MAX) {
      throw ValueError(text("padding must be from 0 to ", INT32_MAX, ", but is ", pad));
    }
  }
  return relation;
}

void check_taps(const Relation& relation) {
  const auto [x, y, z] = relation.axes;
  if (x.size * y.size <= INT32_MAX / z.size) return;
  throw ValueError(text("kernel_size must give at most ", INT32_MAX, " taps, but is (", x.size,
                        ", ", y.size, ", ", z.size, ")"));
}

void check_inside(const GridBatch& grid, const PerAxis& shape) {
  check_positive(shape, "shape");
  const Box& box = grid.table().bounds();
  for (int axis = 0; axis < 3 && !box.empty(); ++axis) {
    if (box.low[axis] >= 0 && box.high[axis] < shape.values[axis]) continue;
    throw ValueError(text("coordinates must lie inside the shape, but on an axis of extent ",
                          shape.values[axis], " they run from ", box.low[axis], " to ",
                          box.high[axis]));
  }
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
