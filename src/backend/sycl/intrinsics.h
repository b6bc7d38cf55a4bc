#pragma once

// SYCL's side of backend/executor.h: scalar operations, sub-groups of 32 and work-groups.

#include <concepts>
#include <cstdint>
#include <type_traits>

#include "backend/sycl/sycl_parts.h"
#include "voxnear/device.h"

#define VOXNEAR_DEVICE
#define VOXNEAR_UNROLL _Pragma("unroll")

namespace voxnear::detail {

inline constexpr DeviceKind kDeviceKind = DeviceKind::sycl;

using ::sycl::bit_cast;

template <std::unsigned_integral T>
int popcount(T word) {
  return static_cast<int>(::sycl::popcount(word));
}
template <std::unsigned_integral T>
int lowest_bit(T word) {
  return static_cast<int>(::sycl::ctz(word));
}
template <std::unsigned_integral T>
int highest_bit(T word) {
  return static_cast<int>(8 * sizeof(T) - 1 - ::sycl::clz(word));
}
template <std::unsigned_integral T>
T multiply_high(T a, T b) {
  return ::sycl::mul_hi(a, b);
}
inline bool positive_less(std::uint64_t a, std::uint64_t b) { return a < b; }

template <std::floating_point T>
T fused_multiply_add(T a, T b, T c) {
  return ::sycl::fma(a, b, c);
}
template <std::floating_point T>
T square_root(T x) {
  return ::sycl::sqrt(x);
}
template <std::floating_point T>
T round_down(T x) {
  return ::sycl::floor(x);
}

template <std::floating_point T>
T absolute(T x) {
  return ::sycl::fabs(x);
}
template <std::floating_point T>
T minimum(T a, T b) {
  return ::sycl::fmin(a, b);
}
template <std::floating_point T>
T maximum(T a, T b) {
  return ::sycl::fmax(a, b);
}
template <std::integral T>
T absolute(T x) {
  return x < 0 ? -x : x;
}
template <std::integral T>
T minimum(T a, T b) {
  return b < a ? b : a;
}
template <std::integral T>
T maximum(T a, T b) {
  return b > a ? b : a;
}

template <class T>
using Atomic = ::sycl::atomic_ref<T, ::sycl::memory_order::relaxed, ::sycl::memory_scope::device>;

template <std::integral T>
T atomic_load(const T* at) {
  return Atomic<T>(*const_cast<T*>(at)).load();
}
template <std::integral T>
T load_cached(const T* at) {
  return atomic_load(at);
}
inline void prefetch(const void* /*at*/) {}
template <std::integral T>
T atomic_add(T* at, std::type_identity_t<T> value) {
  return Atomic<T>(*at).fetch_add(value);
}
template <std::integral T>
T atomic_or(T* at, std::type_identity_t<T> value) {
  return Atomic<T>(*at).fetch_or(value);
}
template <std::integral T>
T atomic_and(T* at, std::type_identity_t<T> value) {
  return Atomic<T>(*at).fetch_and(value);
}
template <std::integral T>
T atomic_min(T* at, std::type_identity_t<T> value) {
  return Atomic<T>(*at).fetch_min(value);
}
template <std::integral T>
T atomic_max(T* at, std::type_identity_t<T> value) {
  return Atomic<T>(*at).fetch_max(value);
}
template <std::integral T>
T atomic_exchange(T* at, std::type_identity_t<T> value) {
  return Atomic<T>(*at).exchange(value);
}
template <std::integral T>
T atomic_cas(T* at, std::type_identity_t<T> expected, std::type_identity_t<T> desired) {
  Atomic<T>(*at).compare_exchange_strong(expected, desired);
  return expected;
}

/// A sub-group, with the members and meanings of CUDA's `Group`.
class Group {
 public:
  static constexpr int kLanes = 32;

  explicit Group(::sycl::sub_group lanes) : lanes_(lanes) {}

  [[nodiscard]] int lane() const { return static_cast<int>(lanes_.get_local_linear_id()); }
  void sync() const { ::sycl::group_barrier(lanes_); }

  [[nodiscard]] std::uint32_t ballot(bool vote) const {
    std::uint32_t bits = 0;
    ::sycl::ext::oneapi::group_ballot(lanes_, vote).extract_bits(bits);
    return bits;
  }
  [[nodiscard]] bool any(bool vote) const { return ::sycl::any_of_group(lanes_, vote); }
  [[nodiscard]] bool all(bool vote) const { return ::sycl::all_of_group(lanes_, vote); }

  template <class T>
  [[nodiscard]] T shuffle(T value, int from_lane) const {
    return ::sycl::select_from_group(lanes_, value, from_lane & (kLanes - 1));
  }
  template <class T>
  [[nodiscard]] T shuffle_xor(T value, int mask) const {
    return shuffle(value, lane() ^ mask);
  }
  template <class T>
  [[nodiscard]] T shuffle_up(T value, int distance) const {
    return shuffle(value, lane() >= distance ? lane() - distance : lane());
  }

  template <std::integral T>
  [[nodiscard]] T sum(T value) const {
    return ::sycl::reduce_over_group(lanes_, value, ::sycl::plus<T>());
  }
  template <class T>
  [[nodiscard]] T min(T value) const {
    return ::sycl::reduce_over_group(lanes_, value, ::sycl::minimum<T>());
  }
  template <class T>
  [[nodiscard]] T max(T value) const {
    return ::sycl::reduce_over_group(lanes_, value, ::sycl::maximum<T>());
  }

  template <std::unsigned_integral T>
  [[nodiscard]] T bit_or(T value) const {
    VOXNEAR_UNROLL
    for (int mask = kLanes / 2; mask > 0; mask /= 2) value |= shuffle_xor(value, mask);
    return value;
  }

  template <std::integral T>
  [[nodiscard]] T inclusive_sum(T value) const {
    return ::sycl::inclusive_scan_over_group(lanes_, value, ::sycl::plus<T>());
  }

 private:
  ::sycl::sub_group lanes_;
};

class Block {
 public:
  Block(::sycl::nd_item<1> item, std::int64_t first, int size)
      : item_(item), first_(first), size_(size) {}

  [[nodiscard]] std::int64_t index() const {
    return first_ + static_cast<std::int64_t>(item_.get_group_linear_id());
  }
  [[nodiscard]] int size() const { return size_; }
  /// Built from the sub-group's ids: SYCL does not promise how work-items fall into sub-groups.
  [[nodiscard]] int thread() const { return group_index() * Group::kLanes + group().lane(); }
  [[nodiscard]] int group_index() const {
    return static_cast<int>(item_.get_sub_group().get_group_linear_id());
  }
  [[nodiscard]] Group group() const { return Group(item_.get_sub_group()); }
  void sync() const { ::sycl::group_barrier(item_.get_group()); }

 private:
  ::sycl::nd_item<1> item_;
  std::int64_t first_;
  int size_;
};

}  // namespace voxnear::detail
