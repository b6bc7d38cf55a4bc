#pragma once

// What the tensor-core kernels share. As in the PTX manual, a lane's `g` is its number over 4, and
// its `t` is the remainder.

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>

#include "algorithms/conv/gpu/packed_weight.h"
#include "algorithms/conv/gpu/tiles_with_taps.h"

namespace voxnear::detail::conv {

/// `rows + row * width` in one instruction, which the compiler does not find by itself.
template <class T>
__device__ const T* row_at(const T* rows, int width, std::uint32_t row) {
  const T* at = nullptr;
  asm("mad.wide.u32 %0, %1, %2, %3;" : "=l"(at) : "r"(row), "r"(width * int{sizeof(T)}), "l"(rows));
  return at;
}

/// Two sums as one word of a 16-bit type, each raised to `least` unless it is NaN.
template <class T>
__device__ std::uint32_t rounded_pair(float low, float high, float least) {
  if constexpr (std::is_same_v<T, Float16>) {
    return bit_cast<std::uint32_t>(
        __half2_raw(__hmax2_nan(__floats2half2_rn(low, high), __float2half2_rn(least))));
  } else {
    return bit_cast<std::uint32_t>(__nv_bfloat162_raw(
        __hmax2_nan(__floats2bfloat162_rn(low, high), __float2bfloat162_rn(least))));
  }
}

/// Calls `body(T{})` with the type of a tensor-core engine's features.
template <class Body>
decltype(auto) visit_half(DType dtype, Body&& body) {
  return dtype == DType::float16 ? body(Float16{}) : body(BFloat16{});
}

}  // namespace voxnear::detail::conv
