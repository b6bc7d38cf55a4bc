#pragma once

// The shape of a tree without pointers, which the BVH and the GPU's k-d tree share. Each 32
// consecutive points are a leaf, and each 32 leaves or nodes have a parent.

#include <cstdint>

#include "search/common/numbers.h"

namespace voxnear::detail::search {

inline constexpr int kMostLevels = 6;  ///< of nodes, for 2^31 points

/// Where each level's nodes start in one array. The last level is the root alone.
struct Levels {
  int count = 0;
  std::int32_t start[kMostLevels + 1] = {};
};

inline Levels levels_over(std::int64_t points) {
  Levels levels;
  std::int64_t items = (points + kWidth - 1) / kWidth;
  do {
    items = (items + kWidth - 1) / kWidth;
    levels.start[levels.count + 1] = levels.start[levels.count] + static_cast<std::int32_t>(items);
    ++levels.count;
  } while (items > 1);
  return levels;
}

}  // namespace voxnear::detail::search
