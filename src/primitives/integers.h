#pragma once

// Arithmetic on counts and sizes.

#include <cstdint>
#include <type_traits>

#include "voxnear/kernel/qualifiers.h"

namespace voxnear::detail {

template <class T>
VOXNEAR_HOST_DEVICE constexpr T ceil_div(T count, std::type_identity_t<T> size) {
  return (count + size - 1) / size;
}

}  // namespace voxnear::detail
