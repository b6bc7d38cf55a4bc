#pragma once

#include <nanobind/stl/array.h>

#include <array>
#include <cstdint>
#include <optional>

#include "binding.h"
#include "voxnear/grid_batch.h"

namespace voxnear::python {

/// The form in which a `PerAxis` crosses.
using Triple = std::array<std::int64_t, 3>;

inline PerAxis per_axis(const Triple& values) { return {values[0], values[1], values[2]}; }

inline std::optional<PerAxis> per_axis(const std::optional<Triple>& values) {
  return values ? std::optional(per_axis(*values)) : std::nullopt;
}

}  // namespace voxnear::python
