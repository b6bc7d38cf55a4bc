#pragma once

#include <cstdint>

#include "algorithms/conv/tap_map.h"
#include "backend/executor.h"

namespace voxnear::detail::conv {

/// The taps that any slot of `kTiles` consecutive tiles has, in rising order.
template <int kTiles = 1>
class TileTaps {
 public:
  VOXNEAR_DEVICE TileTaps(const MapView& map, std::int64_t tile)
      : masks_(map.masks + tile * map.words), words_(map.words), left_(mask(0)) {}

  /// -1 after the last.
  VOXNEAR_DEVICE int next() {
    while (left_ == 0) {
      if (word_ + 1 == words_) return -1;
      left_ = mask(++word_);
    }
    const int tap = 32 * word_ + lowest_bit(left_);
    left_ &= left_ - 1;
    return tap;
  }

 private:
  [[nodiscard]] VOXNEAR_DEVICE std::uint32_t mask(int word) const {
    std::uint32_t any = 0;
    VOXNEAR_UNROLL
    for (int tile = 0; tile < kTiles; ++tile) any |= masks_[tile * words_ + word];
    return any;
  }

  const std::uint32_t* masks_;
  int words_;
  int word_ = 0;
  std::uint32_t left_;
};

}  // namespace voxnear::detail::conv
