#pragma once

#include <cstdint>

#include "search/common/geometry.h"
#include "search/common/levels.h"

namespace voxnear::detail::search {

/// Where a walk is: a node, and those of its children and its ancestors' that are left.
/// Lane l remembers those of level l, so a warp needs no stack in memory.
class Trail {
 public:
  VOXNEAR_DEVICE Trail(const Levels& levels, Span span)
      : level(levels.count - 1), left(span.slots(level, 0)), span_(span) {}

  /// Enters a child of this node.
  VOXNEAR_DEVICE void descend(const Group& group, int slot) {
    if (group.lane() == level) saved_ = left;
    --level;
    item = item * kWidth + slot;
    left = span_.slots(level, item);
  }

  /// Goes back to the nearest ancestor that has children left, if there is one.
  VOXNEAR_DEVICE bool ascend(const Group& group) {
    const std::uint32_t open = group.ballot(group.lane() > level && saved_ != 0);
    if (open == 0) return false;
    const int above = lowest_bit(open);
    item >>= kWidthBits * (above - level);
    level = above;
    left = group.shuffle(saved_, above);
    return true;
  }

  int level;
  int item = 0;
  std::uint32_t left;

 private:
  Span span_;
  std::uint32_t saved_ = 0;
};

}  // namespace voxnear::detail::search
