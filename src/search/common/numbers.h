#pragma once

// The numbers that all search methods share, and one neighbour and its writing. For kernel files.

#include <cstdint>
#include <limits>

#include "backend/executor.h"
#include "primitives/integers.h"
#include "primitives/kernels/real.h"
#include "search/common/searcher.h"

namespace voxnear::detail {

/// The largest s whose reported distance is at most `radius`, which is not negative.
template <class T>
VOXNEAR_DEVICE T largest_s_within(T radius, Metric metric) {
  if (metric != Metric::l2 || radius == Real<T>::kInfinity) return absolute(radius);
  // The rounded square is within two steps of the answer.
  T s = radius * radius;
  while (square_root(s) > radius) s = Real<T>::step(s, -1);
  while (square_root(Real<T>::step(s, 1)) <= radius) s = Real<T>::step(s, 1);
  return s;
}

namespace search {

/// The least of all lanes' numbers, none of which is NaN. GPUs have an instruction for integers,
/// and a float sorts as its bits do once those of a negative one are flipped.
template <class T>
VOXNEAR_DEVICE T least_of(const Group& group, T value) {
  if constexpr (Group::kLanes > 1) {
    using Bits = typename Real<T>::Bits;
    constexpr Bits kMagnitude = std::numeric_limits<Bits>::max();
    const auto flip = [](Bits bits) { return bits < 0 ? bits ^ kMagnitude : bits; };
    return bit_cast<T>(flip(group.min(flip(bit_cast<Bits>(value)))));
  } else {
    return group.min(value);
  }
}

/// Points or boxes that are measured at once: those of a leaf, a node or a strip. It is a warp.
inline constexpr int kWidthBits = 5;
inline constexpr int kWidth = 1 << kWidthBits;

/// No point. It sorts after every real row, and is -1 as an int32.
inline constexpr std::uint32_t kNoRow = 0xFFFFFFFF;

/// A point that a query has found. Candidates sort by (s, row), and one load moves one.
template <class T>
struct alignas(2 * sizeof(T)) Candidate {
  std::uint32_t row;
  T s;

  VOXNEAR_DEVICE bool operator<(const Candidate& other) const {
    return s < other.s || (s == other.s && row < other.row);
  }
};

/// Writes entry `at` of the output. A missing neighbour is `kNoRow` with an infinite s.
template <class T>
VOXNEAR_DEVICE void put_neighbor(const NeighborOutput& output, std::int64_t at, std::uint32_t row,
                                 T s) {
  if (output.wide_indices) {
    static_cast<std::int64_t*>(output.indices)[at] = static_cast<std::int32_t>(row);
  } else {
    static_cast<std::int32_t*>(output.indices)[at] = static_cast<std::int32_t>(row);
  }
  if (output.distances != nullptr) {
    static_cast<T*>(output.distances)[at] = output.take_root ? square_root(s) : s;
  }
}

}  // namespace search
}  // namespace voxnear::detail
