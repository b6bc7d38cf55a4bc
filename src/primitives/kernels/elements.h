#pragma once

// Arrays whose element type is known only at run time, for kernel files. The branch is the same for
// every lane, and spares a kernel for each type.

#include <cstdint>

#include "backend/executor.h"

namespace voxnear::detail::hash {

/// Element `i` of an array of int16, int32, int64 or uint8.
VOXNEAR_DEVICE inline std::int64_t load_integer(const void* data, DType dtype, std::int64_t i) {
  if (dtype == DType::int64) return static_cast<const std::int64_t*>(data)[i];
  if (dtype == DType::int32) return static_cast<const std::int32_t*>(data)[i];
  if (dtype == DType::int16) return static_cast<const std::int16_t*>(data)[i];
  return static_cast<const std::uint8_t*>(data)[i];
}

/// Stores the low bits of `value`, and returns what they mean.
VOXNEAR_DEVICE inline std::int64_t store_integer(void* data, DType dtype, std::int64_t i,
                                                 std::int64_t value) {
  if (dtype == DType::int64) return static_cast<std::int64_t*>(data)[i] = value;
  if (dtype == DType::int32) {
    return static_cast<std::int32_t*>(data)[i] = static_cast<std::int32_t>(value);
  }
  if (dtype == DType::int16) {
    return static_cast<std::int16_t*>(data)[i] = static_cast<std::int16_t>(value);
  }
  return static_cast<std::uint8_t*>(data)[i] = static_cast<std::uint8_t>(value);
}

}  // namespace voxnear::detail::hash
