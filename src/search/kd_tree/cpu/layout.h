#pragma once

// A k-d tree for four axes and more, where a space-filling curve has too few bits for each axis.
//
// Each member's finite points are split at medians down to strips. Every split falls on a power of
// two of strips, so the tree needs no links: 32 consecutive nodes of a level are the children of
// one node of the next, and their boxes lie in one strip, to be measured like points.

#include <array>
#include <cstdint>
#include <vector>

#include "search/common/strips.h"

namespace voxnear::detail::search {

struct KdMember {
  std::int64_t begin = 0;  ///< of its finite points, in the tree's order
  std::int64_t end = 0;
  std::int64_t first_group = 0;  ///< the first of its strips of boxes
};

/// Where one member's levels are. Level 0 holds the strips of points, and the last the root alone.
struct KdLevels {
  explicit KdLevels(const KdMember& member) {
    nodes[0] = member.begin == member.end ? 0 : strips_for(member.end) - member.begin / kWidth;
    first_group[0] = member.first_group;
    for (; nodes[root] > 1; ++root) {
      nodes[root + 1] = strips_for(nodes[root]);
      first_group[root + 1] = first_group[root] + nodes[root + 1];
    }
  }

  static constexpr int kMost = 8;  ///< enough for 2^31 points

  int root = 0;
  std::array<std::int64_t, kMost> nodes{};
  std::array<std::int64_t, kMost> first_group{};  ///< the root's is where the member's boxes end
};

template <class T>
struct KdTree {
  std::vector<KdMember> members;
  Array<T> strips;            ///< `[strips, d, kWidth]`
  Array<std::uint32_t> rows;  ///< each point's row in the cloud
  // One entry for each node but the roots.
  Array<T> lows;
  Array<T> highs;
  Array<std::uint32_t> lowest_rows;
};

template <class T>
KdTree<T> build_kd_tree(Context& context, const Cloud& cloud);

}  // namespace voxnear::detail::search
