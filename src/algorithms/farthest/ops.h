#pragma once

// Farthest-point sampling keeps each point's s (search/common/distance.h) to the nearest sample so
// far. It is infinite at first, and negative for a point that is taken or not finite.

#include <cstdint>

#include "core/op.h"
#include "primitives/splits.h"
#include "voxnear/metric.h"

namespace voxnear::detail {

/// Members up to this size are measured whole for each sample. In larger ones, boxes around runs of
/// the index's curve leave out the points that a sample cannot come nearer to.
constexpr std::int64_t most_unboxed_points(DeviceKind kind) {
  return kind == DeviceKind::cpu ? 1024 : 4096;
}

/// Boxes serve Euclidean distance in up to three dimensions.
constexpr bool suits_boxes(Metric metric, std::int64_t dimension) {
  return metric == Metric::l2 && dimension <= 3;
}

/// One member's part of a `Sampling`. Its rows count from its own first.
struct MemberSamples {
  VOXNEAR_HOST_DEVICE void put(std::int64_t place, std::int64_t row) const {
    const std::int64_t index = row + index_offset;
    if (wide_indices) {
      static_cast<std::int64_t*>(indices)[first_place + place] = index;
    } else {
      static_cast<std::int32_t*>(indices)[first_place + place] = static_cast<std::int32_t>(index);
    }
  }

  /// The row at a position along the curve.
  [[nodiscard]] VOXNEAR_HOST_DEVICE std::uint32_t row_at(std::int64_t position) const {
    return static_cast<std::uint32_t>(order != nullptr ? order[begin + position] - begin
                                                       : position);
  }

  std::int64_t begin;
  std::int64_t rows;
  std::int64_t places;
  std::int64_t start;  ///< -1 if none was given
  const std::uint32_t* order;
  void* indices;
  std::int64_t first_place;
  std::int64_t index_offset;
  bool wide_indices;
};

/// One call, as kernels see it.
struct Sampling {
  [[nodiscard]] VOXNEAR_HOST_DEVICE MemberSamples member(std::int64_t g) const {
    const std::int64_t begin = splits.begin(g);
    return {begin,
            splits.end(g) - begin,
            places[g + 1] - places[g],
            starts != nullptr ? starts[g] : -1,
            order,
            indices,
            dense_width > 0 ? g * dense_width : places[g],
            dense_width > 0 ? 0 : begin,
            wide_indices};
  }

  const void* points;
  std::int64_t dimension;
  DType dtype;
  Metric metric;
  SplitsView splits;
  std::int64_t largest_member;
  const std::uint32_t* order;  ///< the index's curve, or null
  const std::int64_t* places;  ///< `[B + 1]` running sums of the counts
  const std::int64_t* starts;  ///< `[B]`, or null
  void* indices;
  bool wide_indices;
  std::int64_t dense_width;  ///< 0 unless `indices` has a row for each member
};

/// Writes the samples, and leaves alone the places that a member cannot fill. Never waits.
VOXNEAR_API extern Op<void(Context&, const Sampling&)> sample_farthest_op;

/// The number of each member's rows that are not finite.
VOXNEAR_API extern Op<Array<std::int32_t>(Context&, const AnyView& points, const SplitsView&)>
    count_not_finite_op;

}  // namespace voxnear::detail
