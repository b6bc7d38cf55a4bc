#pragma once

// CUDA's side of backend/executor.h: scalar operations, warps and thread blocks.

#include <cuda_runtime.h>

#include <concepts>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "voxnear/device.h"

#define VOXNEAR_DEVICE __device__
#define VOXNEAR_UNROLL _Pragma("unroll")

namespace voxnear::detail {

inline constexpr DeviceKind kDeviceKind = DeviceKind::cuda;

template <class To, class From>
__host__ __device__ To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

__device__ inline int popcount(std::uint32_t word) { return __popc(word); }
__device__ inline int popcount(std::uint64_t word) { return __popcll(word); }
__device__ inline int lowest_bit(std::uint32_t word) { return __ffs(static_cast<int>(word)) - 1; }
__device__ inline int lowest_bit(std::uint64_t word) {
  return __ffsll(static_cast<long long>(word)) - 1;
}
__device__ inline int highest_bit(std::uint32_t word) { return 31 - __clz(static_cast<int>(word)); }
__device__ inline int highest_bit(std::uint64_t word) {
  return 63 - __clzll(static_cast<long long>(word));
}
__device__ inline std::uint32_t multiply_high(std::uint32_t a, std::uint32_t b) {
  return __umulhi(a, b);
}
__device__ inline std::uint64_t multiply_high(std::uint64_t a, std::uint64_t b) {
  return __umul64hi(a, b);
}

/// On GPUs with fast float64, its own unit compares in one instruction what takes the busy integer
/// unit two.
__device__ inline bool positive_less(std::uint64_t a, std::uint64_t b) {
#if __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ == 1000
  return bit_cast<double>(a) < bit_cast<double>(b);
#else
  return a < b;
#endif
}

__device__ inline float fused_multiply_add(float a, float b, float c) { return __fmaf_rn(a, b, c); }
__device__ inline double fused_multiply_add(double a, double b, double c) {
  return __fma_rn(a, b, c);
}
__device__ inline float square_root(float x) { return __fsqrt_rn(x); }
__device__ inline double square_root(double x) { return __dsqrt_rn(x); }
template <std::floating_point T>
__device__ T round_down(T x) {
  return ::floor(x);
}
template <class T>
__device__ T absolute(T x) {
  return ::abs(x);
}
template <class T>
__device__ T minimum(T a, T b) {
  return ::min(a, b);
}
template <class T>
__device__ T maximum(T a, T b) {
  return ::max(a, b);
}

/// The type that CUDA's atomics take for a word of this size, and their signed minimum and maximum.
template <class T>
using AtomicWord = std::conditional_t<sizeof(T) == 4, unsigned, unsigned long long>;
template <class T>
using OrderedWord =
    std::conditional_t<std::is_signed_v<T>, std::make_signed_t<AtomicWord<T>>, AtomicWord<T>>;

template <std::integral T>
__device__ T atomic_load(const T* at) {
  return *static_cast<const volatile T*>(at);
}
template <std::integral T>
__device__ T load_cached(const T* at) {
  return __ldca(at);
}
__device__ inline void prefetch(const void* at) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(at));
}
template <std::integral T>
__device__ T atomic_add(T* at, std::type_identity_t<T> value) {
  return atomicAdd(reinterpret_cast<AtomicWord<T>*>(at), static_cast<AtomicWord<T>>(value));
}
template <std::integral T>
__device__ T atomic_or(T* at, std::type_identity_t<T> value) {
  return atomicOr(reinterpret_cast<AtomicWord<T>*>(at), static_cast<AtomicWord<T>>(value));
}
template <std::integral T>
__device__ T atomic_and(T* at, std::type_identity_t<T> value) {
  return atomicAnd(reinterpret_cast<AtomicWord<T>*>(at), static_cast<AtomicWord<T>>(value));
}
template <std::integral T>
__device__ T atomic_exchange(T* at, std::type_identity_t<T> value) {
  return atomicExch(reinterpret_cast<AtomicWord<T>*>(at), static_cast<AtomicWord<T>>(value));
}
template <std::integral T>
__device__ T atomic_cas(T* at, std::type_identity_t<T> expected, std::type_identity_t<T> desired) {
  return atomicCAS(reinterpret_cast<AtomicWord<T>*>(at), static_cast<AtomicWord<T>>(expected),
                   static_cast<AtomicWord<T>>(desired));
}
template <std::integral T>
__device__ T atomic_min(T* at, std::type_identity_t<T> value) {
  return atomicMin(reinterpret_cast<OrderedWord<T>*>(at), static_cast<OrderedWord<T>>(value));
}
template <std::integral T>
__device__ T atomic_max(T* at, std::type_identity_t<T> value) {
  return atomicMax(reinterpret_cast<OrderedWord<T>*>(at), static_cast<OrderedWord<T>>(value));
}

/// A warp. Values are 32- or 64-bit numbers.
struct Group {
  static constexpr int kLanes = 32;

  [[nodiscard]] __device__ int lane() const { return static_cast<int>(threadIdx.x % kLanes); }

  /// Makes the group's earlier writes to memory visible to all its lanes.
  __device__ void sync() const { __syncwarp(); }

  /// One bit for each lane that votes true.
  [[nodiscard]] __device__ std::uint32_t ballot(bool vote) const {
    return __ballot_sync(kAll, vote);
  }
  [[nodiscard]] __device__ bool any(bool vote) const { return __any_sync(kAll, vote) != 0; }
  [[nodiscard]] __device__ bool all(bool vote) const { return __all_sync(kAll, vote) != 0; }

  template <class T>
  [[nodiscard]] __device__ T shuffle(T value, int from_lane) const {
    return __shfl_sync(kAll, value, from_lane);
  }
  template <class T>
  [[nodiscard]] __device__ T shuffle_xor(T value, int mask) const {
    return __shfl_xor_sync(kAll, value, mask);
  }
  /// The value of the lane `distance` below; the lowest lanes keep their own.
  template <class T>
  [[nodiscard]] __device__ T shuffle_up(T value, int distance) const {
    return __shfl_up_sync(kAll, value, distance);
  }

  /// Integers only: the order of a floating sum would differ between devices.
  template <std::integral T>
  [[nodiscard]] __device__ T sum(T value) const {
#if __CUDA_ARCH__ >= 800
    if constexpr (sizeof(T) == 4) return __reduce_add_sync(kAll, value);
#endif
    return fold(value, [](T a, T b) { return a + b; });
  }

  template <class T>
  [[nodiscard]] __device__ T min(T value) const {
#if __CUDA_ARCH__ >= 800
    if constexpr (std::integral<T> && sizeof(T) == 4) return __reduce_min_sync(kAll, value);
    if constexpr (std::integral<T> && sizeof(T) == 8) return ~max(~value);
#endif
    return fold(value, [](T a, T b) { return minimum(a, b); });
  }

  template <class T>
  [[nodiscard]] __device__ T max(T value) const {
#if __CUDA_ARCH__ >= 800
    if constexpr (std::integral<T> && sizeof(T) == 4) return __reduce_max_sync(kAll, value);
    if constexpr (std::integral<T> && sizeof(T) == 8) {  // two reductions spare ten shuffles
      const T high =
          max(static_cast<std::conditional_t<std::is_signed_v<T>, int, unsigned>>(value >> 32));
      return high << 32 | max(value >> 32 == high ? static_cast<unsigned>(value) : 0U);
    }
#endif
    return fold(value, [](T a, T b) { return maximum(a, b); });
  }

  template <std::unsigned_integral T>
  [[nodiscard]] __device__ T bit_or(T value) const {
#if __CUDA_ARCH__ >= 800
    if constexpr (sizeof(T) == 4) return __reduce_or_sync(kAll, value);
#endif
    return fold(value, [](T a, T b) { return a | b; });
  }

  template <std::integral T>
  [[nodiscard]] __device__ T inclusive_sum(T value) const {
    VOXNEAR_UNROLL
    for (int distance = 1; distance < kLanes; distance *= 2) {
      const T below = shuffle_up(value, distance);
      if (lane() >= distance) value += below;
    }
    return value;
  }

 private:
  static constexpr unsigned kAll = 0xFFFFFFFF;

  template <class T, class Combine>
  [[nodiscard]] __device__ T fold(T value, Combine combine) const {
    VOXNEAR_UNROLL
    for (int mask = kLanes / 2; mask > 0; mask /= 2)
      value = combine(value, shuffle_xor(value, mask));
    return value;
  }
};

class Block {
 public:
  __device__ Block(std::int64_t index, int size) : index_(index), size_(size) {}

  [[nodiscard]] __device__ std::int64_t index() const { return index_; }
  [[nodiscard]] __device__ int size() const { return size_; }
  [[nodiscard]] __device__ int thread() const { return static_cast<int>(threadIdx.x); }
  [[nodiscard]] __device__ int group_index() const { return thread() / Group::kLanes; }
  [[nodiscard]] __device__ Group group() const { return {}; }
  __device__ void sync() const { __syncthreads(); }

 private:
  std::int64_t index_;
  int size_;
};

}  // namespace voxnear::detail
