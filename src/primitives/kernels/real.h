#pragma once

// Facts about the two types of coordinates. For kernel files.

#include <cstdint>
#include <limits>
#include <type_traits>

#include "backend/executor.h"

namespace voxnear::detail {

template <class T>
struct Real {
  /// Numbers that are not negative run in the order of their bits.
  using Bits = std::conditional_t<sizeof(T) == 4, std::int32_t, std::int64_t>;

  static constexpr T kInfinity = std::numeric_limits<T>::infinity();
  static constexpr T kNaN = std::numeric_limits<T>::quiet_NaN();
  static constexpr T kSmallestNormal = std::numeric_limits<T>::min();

  /// The number `steps` places after `x`. Neither may be negative.
  static VOXNEAR_DEVICE T step(T x, int steps) { return bit_cast<T>(bit_cast<Bits>(x) + steps); }

  static VOXNEAR_DEVICE bool is_finite(T x) { return absolute(x) < kInfinity; }
};

template <class T>
VOXNEAR_DEVICE bool row_is_finite(const T* row, std::int64_t dimension) {
  bool finite = true;
  for (std::int64_t axis = 0; axis < dimension; ++axis) finite &= Real<T>::is_finite(row[axis]);
  return finite;
}

}  // namespace voxnear::detail
