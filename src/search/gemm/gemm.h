#pragma once

#include <cstdint>

#include "core/op.h"
#include "search/common/searcher.h"

namespace voxnear::detail::search {

/// Whether the gemm method applies. Its error bound (search/gemm/sketch.h) needs d far below 2^22.
/// On the CPU it gains only through the dot product, so it is for L2 alone.
constexpr bool gemm_handles(Device device, Metric metric, std::int64_t dimension) {
  return dimension <= 16384 && (metric == Metric::l2 || !device.is_cpu());
}

/// The gemm method rules out most pairs by a tiled product of rounded points, and computes s for
/// the rest. Never waits.
VOXNEAR_API extern Op<SearcherPointer(Context&, const Cloud&)> build_gemm_op;

}  // namespace voxnear::detail::search
