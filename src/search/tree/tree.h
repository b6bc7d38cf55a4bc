#pragma once

// The tree method in up to three dimensions: a wide BVH over points in Hilbert order.

#include "core/op.h"
#include "search/tree/layout.h"

namespace voxnear::detail::search::tree {

class VOXNEAR_API TreeSearcher : public Searcher {
 public:
  /// Orders the queries, and on a GPU cuts them into packets, where that pays. Never waits.
  [[nodiscard]] virtual Job prepare(Context& context, const Search& search) const = 0;

  /// The row of the point at each position.
  [[nodiscard]] virtual Array<std::uint32_t> order(Context& context) const = 0;
};

/// Builds a `TreeSearcher` over a cloud of at most `kAxes` axes. Never waits.
VOXNEAR_API extern Op<SearcherPointer(Context&, const Cloud&)> build_op;

}  // namespace voxnear::detail::search::tree
