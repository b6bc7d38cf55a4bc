#pragma once

#include <cstdint>

#include "backend/executor.h"

namespace voxnear::detail {

/// Disjoint sets that any number of threads join at once, without locks, as in ECL-CC (Jaiganesh
/// and Burtscher, 2018).
///
/// A parent is never above its child, and only ever falls. So there are no cycles, a stale read is
/// still an ancestor, and each set's root ends as its lowest element whatever the order of work.
struct UnionFind {
  /// The root of an element's set just now. It halves the path on its way.
  [[nodiscard]] VOXNEAR_DEVICE int find(int element) const {
    for (int parent = atomic_load(parents + element); parent != element;) {
      const int grandparent = atomic_load(parents + parent);
      if (grandparent == parent) return parent;
      atomic_min(parents + element, grandparent);
      element = grandparent;
      parent = atomic_load(parents + element);
    }
    return element;
  }

  /// Joins two sets, and returns an element that was the root of the result.
  VOXNEAR_DEVICE int unite(int a, int b) const {
    for (;;) {
      a = find(a);
      b = find(b);
      const int low = minimum(a, b);
      const int high = maximum(a, b);
      // The exchange fails only if another thread has given that root a parent.
      if (low == high || atomic_cas(parents + high, high, low) == high) return low;
    }
  }

  std::int32_t* parents;  ///< each element starts as its own
};

}  // namespace voxnear::detail
