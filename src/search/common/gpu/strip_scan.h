#pragma once

#include <cstdint>

#include "search/common/cutoff.h"
#include "search/common/strips.h"

namespace voxnear::detail::search {

/// For each query of a run and each strip of its member, the filter's least value in that strip.
struct StripBounds {
  [[nodiscard]] VOXNEAR_DEVICE float scale(std::int64_t member) const {
    return scale_for(spreads[member]);
  }

  float* values = nullptr;  ///< `[queries, width]`, from the member's first strip on; null for none
  std::int64_t width = 0;
  const float* query_sizes = nullptr;
  const std::int32_t* spreads = nullptr;
  Rounding rounding = {};
  Crowding crowding = {};  ///< if it is high, the values are those of the filter by differences
};

/// Consecutive queries of a pass.
struct QueryRun {
  std::int64_t first;
  std::int64_t size;
  std::int64_t scratch_bytes;  ///< what is left for candidates
  StripBounds bounds = {};
};

/// Does the pass for a run of queries, skipping the strips that its bounds rule out.
void scan_strips(Context& context, const AnyView& strips, const Search& search, const Pass& pass,
                 const QueryRun& run);

}  // namespace voxnear::detail::search
