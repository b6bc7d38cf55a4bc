#pragma once

// A GPU's k-d tree for four axes and more, where a space-filling curve has too few bits for each.
//
// Every split falls on a multiple of a power of two of positions, so the tree has the shape of
// search/common/levels.h, with strips as its leaves. One tree spans all members, and a walk keeps
// to the positions of its own.

#include <cstdint>

#include "search/common/levels.h"
#include "search/common/strips.h"

namespace voxnear::detail::search::kd {

template <class T>
struct Tree {
  Levels levels;
  Array<std::uint32_t> rows;  ///< of the point at each position
  Array<T> strips;            ///< `[strips, d, kWidth]`; NaN where there is no finite point
  /// `[nodes, d, 2, kWidth]`: each child's lowest and highest coordinates. A child with no finite
  /// point has an inverted, infinite box.
  Array<T> boxes;
  Array<std::uint32_t> lowest_rows;  ///< `[nodes, kWidth]`, for stopping early among equal points
};

template <class T>
Tree<T> build_tree(Context& context, const Cloud& cloud);

}  // namespace voxnear::detail::search::kd
