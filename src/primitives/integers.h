#pragma once

// Arithmetic on counts and sizes.

#include <bit>
#include <cstdint>
#include <type_traits>

#include "voxnear/kernel/qualifiers.h"

namespace voxnear::detail {

template <class T>
VOXNEAR_HOST_DEVICE constexpr T ceil_div(T count, std::type_identity_t<T> size) {
  return (count + size - 1) / size;
}

VOXNEAR_HOST_DEVICE constexpr std::int64_t round_up_to(std::int64_t count, std::int64_t multiple) {
  return ceil_div(count, multiple) * multiple;
}

/// The bits of a key that takes this many values, which is at least one.
constexpr int bits_for(std::int64_t values) {
  return static_cast<int>(std::bit_width(static_cast<std::uint64_t>(values - 1)));
}

}  // namespace voxnear::detail
