#pragma once

// The product of two sketches cannot tell apart points that are several hundred times nearer to
// each other than to the centre. Where many pairs are that close, as in tight clusters far apart,
// it rules out too little. The L2 filter then sums squared differences of the points themselves,
// which takes twice the arithmetic and no matrix units, but is as sharp as s is.

#include <cstdint>

#include "search/gemm/sketch.h"

namespace voxnear::detail::search {

inline constexpr int kSampledPairs = 8192;

/// How many of a sample of pairs are too close for a filter with this rounding, as one number on
/// the device. It is empty where the cloud is too small to matter, and for the other metrics.
Array<std::int32_t> count_close_pairs(Context& context, const Cloud& cloud, const Frames& frames,
                                      Rounding rounding);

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
