#pragma once

// How the brute, gemm and k-d tree methods hold points of any dimension. For kernel files.
//
// A "strip" is 32 consecutive points stored axis by axis (an array of structures of arrays), so
// that lanes which hold one point each read neighbouring words. Strips ignore the borders of
// members.

#include <cstdint>

#include "search/common/numbers.h"
#include "search/common/search_view.h"

namespace voxnear::detail::search {

VOXNEAR_HOST_DEVICE constexpr std::int64_t strips_for(std::int64_t rows) {
  return ceil_div(rows, kWidth);
}

/// The points as `[strips, d, kWidth]`. Rows that are not finite, and those that fill the last
/// strip, are NaN on every axis.
AnyArray pack_strips(Context& context, const AnyView& points);

}  // namespace voxnear::detail::search
