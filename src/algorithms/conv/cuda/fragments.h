#pragma once

// What the tensor-core kernels share. As in the PTX manual, a lane's `g` is its number over 4, and
// its `t` is the remainder.

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>

#include "algorithms/conv/kernels/operands.h"

namespace voxnear::detail::conv {

/// `rows + row * width` in one instruction, which the compiler does not find by itself.
template <class T>
__device__ const T* row_at(const T* rows, int width, std::uint32_t row) {
  const T* at = nullptr;
  asm("mad.wide.u32 %0, %1, %2, %3;" : "=l"(at) : "r"(row), "r"(width * int{sizeof(T)}), "l"(rows));
  return at;
}

__device__ inline void prefetch(const void* at) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(at));
}

/// Two sums as one word of a 16-bit type.
template <class T>
__device__ std::uint32_t rounded_pair(float low, float high) {
  if constexpr (std::is_same_v<T, Float16>) {
    return bit_cast<std::uint32_t>(__half2_raw(__floats2half2_rn(low, high)));
  } else {
    return bit_cast<std::uint32_t>(__nv_bfloat162_raw(__floats2bfloat162_rn(low, high)));
  }
}

/// The tiles that have a task's tap, among every `step`-th of its part. A whole warp calls it, and
/// looks at 32 tiles at once, one round ahead of their use.
class TilesWithTap {
 public:
  __device__ TilesWithTap(const MapView& map, const Parts& parts, const OuterTask& task, int offset,
                          int step)
      : tap_(task.tap),
        step_(step),
        first_(static_cast<int>(parts.begin(task.part)) + offset - 32 * step),
        end_(static_cast<int>(parts.end(task.part))) {
    look_ahead(map);
  }

  /// -1 after the last.
  __device__ int next(const MapView& map) {
    while (left_ == 0) {
      if (first_ + 32 * step_ >= end_) return -1;
      first_ += 32 * step_;
      left_ = Group().ballot((ahead_ >> (tap_ % 32) & 1) != 0);
      if ((left_ >> Group().lane() & 1) != 0) {
        prefetch(map.sources_of(first_ + Group().lane() * step_, tap_));
        prefetch(map.targets_of(first_ + Group().lane() * step_));
      }
      look_ahead(map);
    }
    const int tile = first_ + lowest_bit(left_) * step_;
    left_ &= left_ - 1;
    return tile;
  }

 private:
  __device__ void look_ahead(const MapView& map) {
    const int tile = first_ + (32 + Group().lane()) * step_;
    ahead_ = tile < end_ ? __ldg(map.masks + std::int64_t{tile} * map.words + tap_ / 32) : 0;
  }

  int tap_;
  int step_;
  int first_;
  int end_;
  std::uint32_t left_ = 0;
  std::uint32_t ahead_ = 0;
};

/// Calls `body(T{})` with the type of a tensor-core engine's features.
template <class Body>
decltype(auto) visit_half(DType dtype, Body&& body) {
  return dtype == DType::float16 ? body(Float16{}) : body(BFloat16{});
}

}  // namespace voxnear::detail::conv
