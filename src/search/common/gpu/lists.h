#pragma once

// Long lists of candidates, one for each query. The device's radix sort orders them all at once,
// where a warp's sorting network would pass over its list in memory a hundred times.

#include <algorithm>
#include <cstdint>

#include "search/common/gpu/collectors.h"

namespace voxnear::detail::search {

template <class T>
struct Lists {
  /// Fills a list that has too few candidates. The bits of its s are above infinity's.
  static VOXNEAR_DEVICE Candidate<T> padding() { return {kNoRow, Real<T>::kNaN}; }

  /// How many of `count` lists fit in the scratch, with what sorting them takes. At least one.
  static std::int64_t most_within(std::int64_t scratch_bytes, std::int64_t count,
                                  std::int64_t stride, std::int64_t width) {
    constexpr std::int64_t kEntry = sizeof(T) + sizeof(std::uint32_t);
    const std::int64_t fitting = scratch_bytes / (kEntry * (stride + 2 * width));
    return std::clamp<std::int64_t>(std::min(fitting, INT32_MAX / stride), 1, count);
  }

  [[nodiscard]] VOXNEAR_DEVICE CandidateRun<T> run(std::int64_t list) const {
    return {s + list * stride, rows + list * stride};
  }

  T* s;
  std::uint32_t* rows;
  std::int64_t count;
  std::int64_t stride;  ///< from the start of one list to the next
  std::int64_t width;   ///< the candidates of each list, with its padding
  int row_bits;         ///< enough for any row, or 0 if the rows of every list ascend already
};

/// Writes the k best of each list as a query's results. List i belongs to the query at position
/// `first + i`, and `order` gives the rows of positions unless it is null.
template <class T>
void write_nearest(Context& context, const Lists<T>& lists, const Pass& pass,
                   const std::uint32_t* order, std::int64_t first);

}  // namespace voxnear::detail::search
