#pragma once

// Two ways for a warp to walk the BVH. In both, lane i judges child i of the current node.

#include <cstdint>

#include "backend/executor.h"
#include "search/common/gpu/trail.h"
#include "search/tree/layout.h"

namespace voxnear::detail::search::tree {

template <class T>
VOXNEAR_DEVICE Point<T> center_of(const Box<T>& box) {
  Point<T> center;
  VOXNEAR_UNROLL
  for (int axis = 0; axis < kAxes; ++axis) {
    center.axis[axis] =
        fused_multiply_add(T{0.5}, box.low.axis[axis], T{0.5} * box.high.axis[axis]);
  }
  return center;
}

/// Calls `scan(leaf)` for the leaves within `limit` of a region, passing over each child, with all
/// below it, for which `wanted(node, level, child)` is false.
template <class T, class Wanted, class Scan>
VOXNEAR_DEVICE void walk_within(const Group& group, const TreeView<T>& search, Span span,
                                const Box<T>& region, T limit, const Wanted& wanted,
                                const Scan& scan) {
  Trail trail(search.levels, span);
  for (bool entered = true;;) {
    const Node<T>& node = search.node(trail.level, trail.item);
    if (entered) {
      trail.left &=
          group.ballot(gap_between(search.metric, node.box(group.lane()), region) <= limit);
    }
    entered = false;
    while (trail.left != 0 && !entered) {
      const int slot = lowest_bit(trail.left);
      trail.left &= trail.left - 1;
      if (!wanted(node, trail.level, trail.item * kWidth + slot)) continue;
      entered = trail.level > 0;
      if (entered) {
        trail.descend(group, slot);
      } else {
        scan(trail.item * kWidth + slot);
      }
    }
    if (!entered && !trail.ascend(group)) return;
  }
}

/// Hands out leaves depth first, each node's children by their distance from a region's centre.
template <class T>
class NearestFirst {
 public:
  VOXNEAR_DEVICE NearestFirst(const TreeView<T>& search, Span span, const Box<T>& region)
      : search_(search), trail_(search.levels, span), region_(region) {}

  /// The next leaf that may hold a point before (`worst_s`, `worst_row`) for some point of the
  /// region, or -1 after the last. `wanted(node, level, child)` may refuse a child.
  template <class Wanted>
  VOXNEAR_DEVICE int next(const Group& group, T worst_s, std::uint32_t worst_row,
                          const Wanted& wanted) {
    for (;;) {
      const Node<T>& node = search_.node(trail_.level, trail_.item);
      if (!rated_) rate(node, group.lane());
      trail_.left &= group.ballot(gap_ < worst_s || (gap_ == worst_s && lowest_row_ < worst_row));
      int slot = -1;
      while (trail_.left != 0 && slot < 0) {
        const bool is_left = (trail_.left >> group.lane() & 1) != 0;
        slot = static_cast<int>(group.min(is_left ? turn_ : ~0U) % kWidth);
        trail_.left &= ~(1U << slot);
        if (!wanted(node, trail_.level, trail_.item * kWidth + slot)) slot = -1;
      }
      rated_ = slot >= 0 && trail_.level == 0;
      if (rated_) return trail_.item * kWidth + slot;
      if (slot >= 0) {
        trail_.descend(group, slot);
      } else if (!trail_.ascend(group)) {
        return -1;
      }
    }
  }

 private:
  VOXNEAR_DEVICE void rate(const Node<T>& node, int lane) {
    // Boxes overlap. Among those that hold the centre, the one most nearly around it goes first.
    constexpr T kOffCenterWeight = T{1} / 16;
    const auto box = node.box(lane);
    gap_ = gap_between(search_.metric, box, region_);
    lowest_row_ = node.lowest_row[lane];
    const Point<T> focus = center_of(region_);
    const Point<T> center = center_of(box);
    const T off_center =
        separation_of<Metric::l2>(center.axis[0] - focus.axis[0], center.axis[1] - focus.axis[1],
                                  center.axis[2] - focus.axis[2]);
    const T score = fused_multiply_add(off_center, kOffCenterWeight,
                                       gap_between(Metric::l2, box, {focus, focus}));
    // The leading bits of a number that is not negative sort as it does.
    const auto bits =
        bit_cast<std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>>(score);
    turn_ = (static_cast<std::uint32_t>(bits >> (8 * sizeof(T) - 32)) & 0x7FFFFFE0U) | lane;
  }

  const TreeView<T>& search_;
  Trail trail_;
  Box<T> region_;
  bool rated_ = false;
  // Of this lane's child.
  T gap_ = 0;
  std::uint32_t lowest_row_ = 0;
  std::uint32_t turn_ = 0;
};

}  // namespace voxnear::detail::search::tree
