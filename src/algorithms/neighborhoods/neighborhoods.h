#pragma once

// Each point's k nearest neighbours, a tile of points at a time, for algorithms that reduce them.
// A list ascends by (distance, row), so a sum in its order has the same bytes on every device.

#include <cstdint>
#include <functional>
#include <optional>

#include "core/context.h"
#include "voxnear/kernel/qualifiers.h"
#include "voxnear/neighbor_index.h"

namespace voxnear::detail {

/// The neighbour lists of `size` points, as kernels see them.
struct Neighborhoods {
  /// The row of the tile's i-th point.
  [[nodiscard]] VOXNEAR_HOST_DEVICE std::int64_t row(std::int64_t i) const {
    return rows != nullptr ? rows[i] : first_row + i;
  }

  /// Where the i-th point's list starts in `indices` and `distances`.
  [[nodiscard]] VOXNEAR_HOST_DEVICE std::int64_t list(std::int64_t i) const {
    return (lists_by_row ? row(i) : i) * k;
  }

  std::int64_t size = 0;
  std::int64_t k = 0;
  const std::int32_t* indices = nullptr;  ///< -1 where a list is short
  const void* distances = nullptr;        ///< of the points' type, if they were asked for
  /// The tile's rows, in an order that keeps neighbours together; null if they are consecutive.
  const std::uint32_t* rows = nullptr;
  std::int64_t first_row = 0;
  bool lists_by_row = false;
};

struct NeighborhoodSearch {
  std::int64_t k = 0;
  std::optional<double> radius = {};
  bool distances = false;
  /// How many neighbours a tile may hold; by default, what suits the device.
  std::optional<std::int64_t> most_neighbors = {};
};

/// Calls `reduce` on tiles that hold each point of the index once. A tile's memory is bounded by a
/// constant or by the points' own, whatever k is.
VOXNEAR_API void for_each_neighborhood_tile(
    Context& context, const IndexState& index, const NeighborhoodSearch& search,
    const std::function<void(const Neighborhoods&)>& reduce);

}  // namespace voxnear::detail
