#pragma once

// The CPU's side of backend/executor.h: scalar operations, and groups and blocks of one thread.

#include <atomic>
#include <bit>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "backend/cpu/threads.h"
#include "voxnear/device.h"

#define VOXNEAR_DEVICE
#define VOXNEAR_UNROLL _Pragma("GCC unroll 32")

namespace voxnear::detail {

inline constexpr DeviceKind kDeviceKind = DeviceKind::cpu;

using std::bit_cast;
using std::popcount;

template <std::unsigned_integral T>
int lowest_bit(T word) {
  return std::countr_zero(word);
}
template <std::unsigned_integral T>
int highest_bit(T word) {
  return static_cast<int>(std::bit_width(word)) - 1;
}

inline std::uint32_t multiply_high(std::uint32_t a, std::uint32_t b) {
  return static_cast<std::uint32_t>((std::uint64_t{a} * b) >> 32);
}
inline std::uint64_t multiply_high(std::uint64_t a, std::uint64_t b) {
  return static_cast<std::uint64_t>((static_cast<__uint128_t>(a) * b) >> 64);
}

/// A library call unless the caller is compiled for FMA; hot loops go through Highway instead.
template <std::floating_point T>
T fused_multiply_add(T a, T b, T c) {
  return std::fma(a, b, c);
}
template <std::floating_point T>
T square_root(T x) {
  return std::sqrt(x);
}
template <std::floating_point T>
T round_down(T x) {
  return std::floor(x);
}
template <class T>
T absolute(T x) {
  return std::abs(x);
}

template <class T>
T minimum(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(a)) return b;
  }
  return b < a ? b : a;
}

template <class T>
T maximum(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(a)) return b;
  }
  return b > a ? b : a;
}

template <std::integral T>
T atomic_load(const T* at) {
  return std::atomic_ref(*const_cast<T*>(at)).load(std::memory_order_relaxed);
}
template <std::integral T>
T load_cached(const T* at) {
  return atomic_load(at);
}
// GCC drops calls to a function that only prefetches, unless it is inlined early.
[[gnu::always_inline]] inline void prefetch(const void* at) { __builtin_prefetch(at); }
template <std::integral T>
T atomic_add(T* at, std::type_identity_t<T> value) {
  return std::atomic_ref(*at).fetch_add(value, std::memory_order_relaxed);
}
/// Scattered voxels take one of these each, and the lock would be a tenth of their build time.
template <std::integral T>
T atomic_or(T* at, std::type_identity_t<T> value) {
  if (runs_alone()) return std::exchange(*at, *at | value);
  return std::atomic_ref(*at).fetch_or(value, std::memory_order_relaxed);
}
template <std::integral T>
T atomic_and(T* at, std::type_identity_t<T> value) {
  return std::atomic_ref(*at).fetch_and(value, std::memory_order_relaxed);
}
template <std::integral T>
T atomic_exchange(T* at, std::type_identity_t<T> value) {
  return std::atomic_ref(*at).exchange(value, std::memory_order_relaxed);
}
template <std::integral T>
T atomic_cas(T* at, std::type_identity_t<T> expected, std::type_identity_t<T> desired) {
  std::atomic_ref(*at).compare_exchange_strong(expected, desired, std::memory_order_relaxed);
  return expected;
}
template <std::integral T>
T atomic_min(T* at, std::type_identity_t<T> value) {
  T old = atomic_load(at);
  while (value < old &&
         !std::atomic_ref(*at).compare_exchange_weak(old, value, std::memory_order_relaxed)) {
  }
  return old;
}
template <std::integral T>
T atomic_max(T* at, std::type_identity_t<T> value) {
  T old = atomic_load(at);
  while (value > old &&
         !std::atomic_ref(*at).compare_exchange_weak(old, value, std::memory_order_relaxed)) {
  }
  return old;
}

/// One lane, so that a kernel written for any `kLanes` is a plain loop here.
struct Group {
  static constexpr int kLanes = 1;

  [[nodiscard]] int lane() const { return 0; }
  void sync() const {}
  [[nodiscard]] std::uint32_t ballot(bool vote) const { return vote ? 1 : 0; }
  [[nodiscard]] bool any(bool vote) const { return vote; }
  [[nodiscard]] bool all(bool vote) const { return vote; }
  template <class T>
  [[nodiscard]] T shuffle(T value, int /*from_lane*/) const {
    return value;
  }
  template <class T>
  [[nodiscard]] T shuffle_xor(T value, int /*mask*/) const {
    return value;
  }
  template <class T>
  [[nodiscard]] T shuffle_up(T value, int /*distance*/) const {
    return value;
  }
  template <class T>
  [[nodiscard]] T sum(T value) const {
    return value;
  }
  template <class T>
  [[nodiscard]] T min(T value) const {
    return value;
  }
  template <class T>
  [[nodiscard]] T max(T value) const {
    return value;
  }
  template <class T>
  [[nodiscard]] T bit_or(T value) const {
    return value;
  }
  template <class T>
  [[nodiscard]] T inclusive_sum(T value) const {
    return value;
  }
};

/// One thread, whatever size was asked for: a kernel that also runs here strides by `size()`.
class Block {
 public:
  explicit Block(std::int64_t index) : index_(index) {}

  [[nodiscard]] std::int64_t index() const { return index_; }
  [[nodiscard]] int size() const { return 1; }
  [[nodiscard]] int thread() const { return 0; }
  [[nodiscard]] int group_index() const { return 0; }
  [[nodiscard]] Group group() const { return {}; }
  void sync() const {}

 private:
  std::int64_t index_;
};

}  // namespace voxnear::detail
