#pragma once

// One lane's k best candidates, in registers.

#include <cstdint>

#include "backend/executor.h"
#include "search/tree/layout.h"

namespace voxnear::detail::tree {

/// s is never negative, so a float32 entry sorts as one 64-bit integer does.
template <class T>
struct alignas(2 * sizeof(T)) Entry {
  std::uint32_t row;
  T s;

  VOXNEAR_DEVICE bool operator<(const Entry& other) const {
    if constexpr (sizeof(T) == 4) {
      return positive_less(word(), other.word());
    } else {
      return s < other.s || (s == other.s && row < other.row);
    }
  }

  [[nodiscard]] VOXNEAR_DEVICE std::uint64_t word() const {
    return std::uint64_t{bit_cast<std::uint32_t>(s)} << 32 | row;
  }

  VOXNEAR_DEVICE static Entry choose(bool first, Entry a, Entry b) {
    return {first ? a.row : b.row, first ? a.s : b.s};
  }
};

template <class T>
VOXNEAR_DEVICE void put_in_order(Entry<T>& a, Entry<T>& b) {
  const bool exchange = b < a;
  const Entry<T> lower = Entry<T>::choose(exchange, b, a);
  b = Entry<T>::choose(exchange, a, b);
  a = lower;
}

// Batcher's networks, over `kCount` entries from `kFirst` on. Recursion in templates makes every
// index a constant, which keeps the entries in registers.

template <int kFirst, int kCount, int kStride, class T>
VOXNEAR_DEVICE void merge_odd_even(Entry<T>* entries) {
  if constexpr (2 * kStride >= kCount) {
    put_in_order(entries[kFirst], entries[kFirst + kStride]);
  } else {
    merge_odd_even<kFirst, kCount, 2 * kStride>(entries);
    merge_odd_even<kFirst + kStride, kCount, 2 * kStride>(entries);
    VOXNEAR_UNROLL
    for (int i = kFirst + kStride; i + kStride < kFirst + kCount; i += 2 * kStride) {
      put_in_order(entries[i], entries[i + kStride]);
    }
  }
}

template <int kFirst, int kCount, class T>
VOXNEAR_DEVICE void sort_odd_even(Entry<T>* entries) {
  if constexpr (kCount > 1) {
    sort_odd_even<kFirst, kCount / 2>(entries);
    sort_odd_even<kFirst + kCount / 2, kCount / 2>(entries);
    merge_odd_even<kFirst, kCount, 1>(entries);
  }
}

/// Sorts entries that rise and then fall.
template <int kFirst, int kCount, class T>
VOXNEAR_DEVICE void sort_bitonic(Entry<T>* entries) {
  if constexpr (kCount > 1) {
    VOXNEAR_UNROLL
    for (int i = kFirst; i < kFirst + kCount / 2; ++i)
      put_in_order(entries[i], entries[i + kCount / 2]);
    sort_bitonic<kFirst, kCount / 2>(entries);
    sort_bitonic<kFirst + kCount / 2, kCount / 2>(entries);
  }
}

/// The best `kSize` entries, in order. For a smaller k the first ones are filled with the lowest
/// entry there is, so that the k-th best is always the last.
template <class T, int kSize>
struct Shortlist {
  VOXNEAR_DEVICE Shortlist(int k, T limit) {
    VOXNEAR_UNROLL
    for (int i = 0; i < kSize; ++i) {
      entries[i] = Entry<T>::choose(i < kSize - k, {0, 0}, {kNoPoint, limit});
    }
  }

  [[nodiscard]] VOXNEAR_DEVICE Entry<T> worst() const { return entries[kSize - 1]; }

  /// Takes several at once, for about a third of the comparisons of inserting them one by one.
  template <int kBatch>
  VOXNEAR_DEVICE void merge(Entry<T> (&batch)[kBatch]) {
    static_assert(kBatch <= kSize);
    sort_odd_even<0, kBatch>(batch);
    VOXNEAR_UNROLL
    for (int i = 0; i < kBatch; ++i) {
      Entry<T>& held = entries[kSize - 1 - i];
      held = Entry<T>::choose(batch[i] < held, batch[i], held);
    }
    sort_bitonic<0, kSize>(entries);
  }

  Entry<T> entries[kSize];
};

}  // namespace voxnear::detail::tree
