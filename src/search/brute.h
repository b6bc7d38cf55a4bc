#pragma once

// The methods that consider every point of a query's member.

#include "core/op.h"
#include "search/searcher.h"

namespace voxnear::detail {

/// Computes s for every pair. Any dimension, metric and k. Never waits.
VOXNEAR_API extern Op<SearcherPointer(Context&, const Cloud&)> build_brute_op;

}  // namespace voxnear::detail
