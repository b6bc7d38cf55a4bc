#pragma once

// The two 16-bit floating types as storage. Arithmetic on them is done in `Sum<T>`. The conversions
// round to nearest even, and give the same bits on every device.

#include <cstdint>
#include <type_traits>

#include "backend/executor.h"

namespace voxnear::detail {

struct Float16 {
  Float16() = default;

  VOXNEAR_DEVICE explicit Float16(float value) {
    const auto word = bit_cast<std::uint32_t>(value);
    const std::uint32_t size = word & 0x7FFFFFFF;
    std::uint32_t rounded = 0;
    if (size >= 0x47800000) {  // 2^16 and beyond, or NaN
      rounded = size > 0x7F800000 ? 0x7E00 : 0x7C00;
    } else if (size < 0x38800000) {  // subnormal: floats near 0.5 are 2^-24 apart, as these are
      rounded = bit_cast<std::uint32_t>(bit_cast<float>(size) + 0.5F) - 0x3F000000;
    } else {
      rounded = (size - kExponentShift + 0xFFF + (size >> 13 & 1)) >> 13;
    }
    bits = static_cast<std::uint16_t>((word >> 16 & 0x8000) | rounded);
  }

  VOXNEAR_DEVICE explicit operator float() const {
    const std::uint32_t size = bits & 0x7FFFU;
    const std::uint32_t wide =
        size < 0x0400 ? bit_cast<std::uint32_t>(static_cast<float>(size) * 0x1p-24F)
                      : (size << 13) + (size < 0x7C00 ? kExponentShift : 2 * kExponentShift);
    return bit_cast<float>(wide | (bits & 0x8000U) << 16);
  }

  /// The difference of the two formats' exponent biases, in a float's exponent field.
  static constexpr std::uint32_t kExponentShift = (127 - 15) << 23;

  std::uint16_t bits;
};

struct BFloat16 {
  BFloat16() = default;

  VOXNEAR_DEVICE explicit BFloat16(float value) {
    const auto word = bit_cast<std::uint32_t>(value);
    const bool is_nan = (word & 0x7FFFFFFF) > 0x7F800000;
    bits = static_cast<std::uint16_t>(is_nan ? 0x7FC0 : (word + 0x7FFF + (word >> 16 & 1)) >> 16);
  }

  VOXNEAR_DEVICE explicit operator float() const {
    return bit_cast<float>(std::uint32_t{bits} << 16);
  }

  std::uint16_t bits;
};

/// The type in which features of type `T` are summed.
template <class T>
using Sum = std::conditional_t<std::is_same_v<T, double>, double, float>;

/// Calls `body(T{})` with the floating type that `dtype` names. The caller has checked that it
/// does.
template <class Body>
decltype(auto) visit_floating(DType dtype, Body&& body) {
  if (dtype == DType::float16) return body(Float16{});
  if (dtype == DType::bfloat16) return body(BFloat16{});
  if (dtype == DType::float32) return body(float{});
  return body(double{});
}

}  // namespace voxnear::detail
