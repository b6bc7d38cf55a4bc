#pragma once

// Arrays whose element type is known only at run time, for kernel files. The branch is the same for
// every lane, and spares a kernel for each type.

#include <cstdint>
#include <type_traits>

#include "backend/executor.h"
#include "primitives/kernels/half.h"

namespace voxnear::detail {

/// Element `i` of an array of integers or bools. A uint64 keeps its bits.
VOXNEAR_DEVICE inline std::int64_t load_integer(const void* data, DType dtype, std::int64_t i) {
  using enum DType;
  if (dtype == int64 || dtype == uint64) return static_cast<const std::int64_t*>(data)[i];
  if (dtype == int32) return static_cast<const std::int32_t*>(data)[i];
  if (dtype == int16) return static_cast<const std::int16_t*>(data)[i];
  if (dtype == uint32) return static_cast<const std::uint32_t*>(data)[i];
  if (dtype == uint16) return static_cast<const std::uint16_t*>(data)[i];
  const std::int64_t byte = static_cast<const std::uint8_t*>(data)[i];
  return dtype == int8 && byte > INT8_MAX ? byte - 256 : byte;
}

/// Stores the low bits of `value`, and returns what they mean.
VOXNEAR_DEVICE inline std::int64_t store_integer(void* data, DType dtype, std::int64_t i,
                                                 std::int64_t value) {
  using enum DType;
  if (dtype == int64 || dtype == uint64) {
    static_cast<std::int64_t*>(data)[i] = value;
  } else if (dtype == int32 || dtype == uint32) {
    static_cast<std::int32_t*>(data)[i] = static_cast<std::int32_t>(value);
  } else if (dtype == int16 || dtype == uint16) {
    static_cast<std::int16_t*>(data)[i] = static_cast<std::int16_t>(value);
  } else {
    static_cast<std::uint8_t*>(data)[i] = static_cast<std::uint8_t>(value);
  }
  return load_integer(data, dtype, i);
}

/// Element `i` of an array of any type.
VOXNEAR_DEVICE inline double load_real(const void* data, DType dtype, std::int64_t i) {
  using enum DType;
  if (dtype == float32) return static_cast<const float*>(data)[i];
  if (dtype == float64) return static_cast<const double*>(data)[i];
  if (dtype == float16) return static_cast<float>(static_cast<const Float16*>(data)[i]);
  if (dtype == bfloat16) return static_cast<float>(static_cast<const BFloat16*>(data)[i]);
  if (dtype == uint64) return static_cast<double>(static_cast<const std::uint64_t*>(data)[i]);
  return static_cast<double>(load_integer(data, dtype, i));
}

VOXNEAR_DEVICE inline bool is_nan(double value) {
  return bit_cast<std::uint64_t>(value) << 1 > std::uint64_t{0x7FF} << 53;
}

/// Into an array of a floating type. Devices differ in the NaN that they make, so one is written by
/// its bits.
VOXNEAR_DEVICE inline void store_real(void* data, DType dtype, std::int64_t i, double value) {
  if (dtype == DType::float64) {
    static_cast<double*>(data)[i] =
        is_nan(value) ? bit_cast<double>(std::uint64_t{0x7FF8} << 48) : value;
    return;
  }
  const float narrow =
      is_nan(value) ? bit_cast<float>(std::uint32_t{0x7FC00000}) : static_cast<float>(value);
  if (dtype == DType::float32) {
    static_cast<float*>(data)[i] = narrow;
  } else if (dtype == DType::float16) {
    static_cast<Float16*>(data)[i] = Float16(narrow);
  } else {
    static_cast<BFloat16*>(data)[i] = BFloat16(narrow);
  }
}

// Features are float64 where `Real` is double, and otherwise of any other floating type.
// That keeps float64 out of kernels that must run on devices without it.

template <class Real>
VOXNEAR_DEVICE Real load_feature(const void* data, DType dtype, std::int64_t i) {
  if constexpr (std::is_same_v<Real, float>) {
    if (dtype == DType::float16) return static_cast<float>(static_cast<const Float16*>(data)[i]);
    if (dtype == DType::bfloat16) return static_cast<float>(static_cast<const BFloat16*>(data)[i]);
  }
  return static_cast<const Real*>(data)[i];
}

template <class Real>
VOXNEAR_DEVICE void store_feature(void* data, DType dtype, std::int64_t i, Real value) {
  if constexpr (std::is_same_v<Real, float>) {
    if (dtype == DType::float16) return void(static_cast<Float16*>(data)[i] = Float16(value));
    if (dtype == DType::bfloat16) return void(static_cast<BFloat16*>(data)[i] = BFloat16(value));
  }
  static_cast<Real*>(data)[i] = value;
}

/// The maximum, where a NaN wins.
template <class Real>
VOXNEAR_DEVICE Real larger_or_nan(Real a, Real b) {
  return a > b || a != a ? a : b;  // NOLINT(misc-redundant-expression)
}

/// Calls `body(Real{})` with the type in which `dtype` is summed.
template <class Body>
decltype(auto) visit_sum_type(DType dtype, Body&& body) {
  return dtype == DType::float64 ? body(double{}) : body(float{});
}

}  // namespace voxnear::detail
