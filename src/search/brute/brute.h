#pragma once

#include "core/op.h"
#include "search/common/searcher.h"

namespace voxnear::detail::search {

/// The brute method computes s for every pair. Any dimension, metric and k. Never waits.
VOXNEAR_API extern Op<SearcherPointer(Context&, const Cloud&)> build_brute_op;

}  // namespace voxnear::detail::search
