#pragma once

// The tree method: points sorted along a space-filling curve, under a wide implicit tree of boxes.

#include <cstdint>

#include "core/op.h"
#include "search/common/searcher.h"

namespace voxnear::detail {

/// Whether a tree can be built over points of this many axes.
constexpr bool tree_handles_dimension(std::int64_t dimension) { return dimension <= 3; }

/// Whether a tree can answer `Searcher::nearest` for this k.
constexpr bool tree_handles_k(std::int64_t /*k*/) { return true; }

/// Builds a tree over the cloud. Never waits.
VOXNEAR_API extern Op<SearcherPointer(Context&, const Cloud&)> build_tree_op;

}  // namespace voxnear::detail
