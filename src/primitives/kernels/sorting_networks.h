#pragma once

// Batcher's sorting networks. They take `order(i, j)`, which puts the lower of entries i < j at i,
// so they serve any element type and any layout.

#include <cstdint>

#include "backend/executor.h"

namespace voxnear::detail {

// These three work on a power of two of entries from `kFirst` on, in one thread. Recursion in
// templates makes every index a constant, which keeps the entries in registers.

/// Merges two sorted halves, or every `kStride`-th entry of them.
template <int kFirst, int kCount, int kStride = 1, class Order>
VOXNEAR_DEVICE void merge_odd_even(const Order& order) {
  if constexpr (2 * kStride >= kCount) {
    order(kFirst, kFirst + kStride);
  } else {
    merge_odd_even<kFirst, kCount, 2 * kStride>(order);
    merge_odd_even<kFirst + kStride, kCount, 2 * kStride>(order);
    VOXNEAR_UNROLL
    for (int i = kFirst + kStride; i + kStride < kFirst + kCount; i += 2 * kStride) {
      order(i, i + kStride);
    }
  }
}

template <int kFirst, int kCount, class Order>
VOXNEAR_DEVICE void sort_odd_even([[maybe_unused]] const Order& order) {
  if constexpr (kCount > 1) {
    sort_odd_even<kFirst, kCount / 2>(order);
    sort_odd_even<kFirst + kCount / 2, kCount / 2>(order);
    merge_odd_even<kFirst, kCount>(order);
  }
}

/// Sorts entries that rise and then fall.
template <int kFirst, int kCount, class Order>
VOXNEAR_DEVICE void merge_bitonic([[maybe_unused]] const Order& order) {
  if constexpr (kCount > 1) {
    VOXNEAR_UNROLL
    for (int i = kFirst; i < kFirst + kCount / 2; ++i) order(i, i + kCount / 2);
    merge_bitonic<kFirst, kCount / 2>(order);
    merge_bitonic<kFirst + kCount / 2, kCount / 2>(order);
  }
}

/// Sorts any number of entries in memory with all lanes of a group. It is a bitonic network whose
/// exchanges all point upwards, so entries past the end, which stand for infinity, never move.
template <class Order>
VOXNEAR_DEVICE void sort_by_group(const Group& group, std::uint32_t count, const Order& order) {
  group.sync();
  for (std::uint32_t half = 1; half < count; half *= 2) {
    for (std::uint32_t gap = half; gap > 0; gap /= 2) {
      const std::uint32_t partner = gap == half ? 2 * half - 1 : gap;
      for (std::uint32_t pair = group.lane();; pair += Group::kLanes) {
        const std::uint32_t low = 2 * pair - (pair & (gap - 1));
        if (low >= count) break;
        const std::uint32_t high = low ^ partner;
        if (high < count) order(low, high);
      }
      group.sync();
    }
  }
}

}  // namespace voxnear::detail
