#pragma once

// The methods for any dimension.

#include <cstdint>

#include "core/op.h"
#include "search/common/searcher.h"

namespace voxnear::detail {

/// Computes s for every pair. Any dimension, metric and k. Never waits.
VOXNEAR_API extern Op<SearcherPointer(Context&, const Cloud&)> build_brute_op;

/// Whether the gemm method applies. Its error bound (search/gemm/sketch.h) needs d far below 2^22.
/// On the CPU it gains only through the dot product, so it is for L2 alone.
constexpr bool gemm_handles(Device device, Metric metric, std::int64_t dimension) {
  return dimension <= 16384 && (metric == Metric::l2 || !device.is_cpu());
}

/// Rules out most pairs by a tiled product of rounded points, and computes s for the rest. Never
/// waits.
VOXNEAR_API extern Op<SearcherPointer(Context&, const Cloud&)> build_gemm_op;

/// With far more axes than levels, a k-d tree prunes nothing.
inline constexpr std::int64_t kMostKdAxes = 40;

/// The tree method above three dimensions, which only the CPU has.
VOXNEAR_API extern Op<SearcherPointer(Context&, const Cloud&)> build_kd_tree_op;

}  // namespace voxnear::detail
