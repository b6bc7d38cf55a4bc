#pragma once

// Neighbour search straight from its definition: every pair, then a sort. It shares no code with
// the product.

#include <cstdint>
#include <vector>

#include "voxnear/metric.h"
#include "voxnear/view.h"

namespace voxnear::testing {

/// A batch of points or queries. Coordinates are held as double, and rounded to `dtype` when used.
struct Batch {
  std::vector<double> values;
  std::int64_t dimension = 3;
  DType dtype = DType::float32;
  std::vector<std::int64_t> splits = {};  ///< empty for one member

  [[nodiscard]] std::int64_t rows() const { return std::ssize(values) / dimension; }
};

struct Neighbor {
  double s;         ///< exact in the batch's type
  double distance;  ///< likewise
  std::int64_t index;
};

/// For each query, every point that it may find, by ascending (s, index).
using Ranking = std::vector<std::vector<Neighbor>>;

Ranking rank_all_pairs(const Batch& points, const Batch& queries, Metric metric, bool exclude_self);

/// A search's arrays, widened so that one type holds them all exactly.
struct Answer {
  std::vector<std::int64_t> indices;
  std::vector<double> distances;
  std::vector<std::int64_t> counts;  ///< the length of each row, without padding
};

/// Cuts each row at `k` and pads it to that, unless k is 0, and at its radius, if there are any.
Answer expected_answer(const Ranking& ranking, std::int64_t k, const std::vector<double>& radii,
                       DType dtype, bool squared);

}  // namespace voxnear::testing
