#pragma once

#include <cstdint>

#include "search/common/searcher.h"
#include "search/tree/layout.h"

namespace voxnear::detail::search {

/// A search that is ready for any number of visitors (search/kernels/visit.h).
/// `Request::with_walk` makes one.
struct Walk {
  const Cloud& cloud;
  const Search& search;
  const Searcher& searcher;
  const tree::Job* tree;  ///< null unless the method is the BVH

  /// The row of the point at each position, or null if positions are rows.
  [[nodiscard]] const std::uint32_t* order() const {
    return tree != nullptr ? tree->bvh.rows : nullptr;
  }
};

}  // namespace voxnear::detail::search
