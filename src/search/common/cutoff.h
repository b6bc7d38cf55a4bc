#pragma once

// How a search reads the values of a *filter*, which estimates distances cheaply from rounded
// copies of the points, their *sketches*. search/gemm/sketch.h has the proof that nothing is lost,
// and the steps and letters that are named below. For kernel files.

#include <cstdint>

#include "search/common/numbers.h"

namespace voxnear::detail::search {

/// The errors of one filter's numbers.
struct Rounding {
  float unit;   ///< of a sketch's coordinate, relative, with the subtraction of the centre
  float floor;  ///< the same, absolute, even if subnormal numbers are flushed to zero
  float step;   ///< of one addition in the filter, relative
};

/// The power of two that takes a spread to about 2^7, in the middle of float16's range. It stays
/// within 2^60, so that a difference which overflows has an image that is clamped anyway.
VOXNEAR_DEVICE inline float scale_for(std::int32_t spread_bits) {
  constexpr int kBias = 127;
  const int exponent = spread_bits == 0 ? 0 : kBias + 7 - (spread_bits >> 23);
  return bit_cast<float>((kBias + minimum(maximum(exponent, -60), 60)) << 23);
}

/// Turns one query's limit on s into a limit on the filter's values.
class Cutoff {
 public:
  Cutoff() = default;

  VOXNEAR_DEVICE Cutoff(Rounding rounding, Metric metric, std::int64_t dimension, float scale,
                        float query_size)
      : squared_(metric == Metric::l2),
        terms_(static_cast<float>(dimension + 8)),
        scale_(scale),
        size_(query_size),
        length_(squared_ ? square_root(query_size) : query_size),
        slip_(terms_ * rounding.step),
        stretch_(1 + rounding.unit + terms_ * 0x1p-22F),
        margin_(2.1F * rounding.unit * length_ + 3 * rounding.floor * terms_) {}

  template <class T>
  VOXNEAR_DEVICE float operator()(T limit) const {
    if (limit < 0) return -Real<float>::kInfinity;
    // Each term of s may have underflowed.
    const T padded = limit + terms_ * Real<T>::kSmallestNormal;
    const auto reach = static_cast<float>((squared_ ? square_root(padded) : padded) * scale_);
    const float apart = reach * stretch_ + margin_;
    if (!squared_) return apart * (1 + 2 * slip_);
    return apart * apart - size_ + 6 * slip_ * (length_ + apart) * (length_ + apart);
  }

 private:
  bool squared_ = false;
  float terms_ = 0;
  float scale_ = 0;
  float size_ = 0;
  float length_ = 0;
  float slip_ = 0;     // g
  float stretch_ = 0;  // of R, by steps 1 and 2
  float margin_ = 0;   // the rest of W
};

inline constexpr int kSampledPairs = 8192;

/// How many of `kSampledPairs` pairs of points are too close for their sketches to tell apart. If
/// many are, the filter works on the differences of the points themselves.
struct Crowding {
  /// With one pair in 512, a query opens one strip in 16, which costs as much as the other filter.
  [[nodiscard]] VOXNEAR_DEVICE bool is_high() const {
    return close_pairs != nullptr && *close_pairs > kSampledPairs / 512;
  }

  const std::int32_t* close_pairs = nullptr;
};

/// What `Cutoff` is for sketches. The filter by differences sums the same terms as s in another
/// order, so the two differ only by the rounding and the underflow of each addition.
template <class T>
VOXNEAR_DEVICE float difference_cutoff(T limit, std::int64_t dimension) {
  const auto terms = static_cast<T>(dimension + 8);
  return static_cast<float>(limit * (1 + terms * T{0x1p-22}) + terms * Real<T>::kSmallestNormal);
}

}  // namespace voxnear::detail::search
