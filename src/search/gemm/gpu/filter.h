#pragma once

// The first half of the gemm method on a GPU: a lower bound for each query and strip of points.

#include <cstdint>

#include "search/common/gpu/strip_scan.h"
#include "search/gemm/sketch.h"

namespace voxnear::detail::search {

/// One filter's work for a run of queries.
struct FilterTask {
  /// The strips of one query's member, and where their bounds go.
  struct Row {
    VOXNEAR_DEVICE void put(std::int32_t strip, float bound) const {
      if (strip >= begin && strip < end) bounds[strip - begin] = bound;
    }

    float* bounds;
    std::int32_t begin;
    std::int32_t end;
  };

  /// The row of query `first + i`. Past the run it takes no bounds.
  [[nodiscard]] VOXNEAR_DEVICE Row row(std::int64_t i) const {
    if (i >= size) return {nullptr, 0, 0};
    const std::int64_t member = query_splits.member_of(first + i);
    return {bounds + i * width, static_cast<std::int32_t>(cloud_splits.begin(member) / kWidth),
            static_cast<std::int32_t>(strips_for(cloud_splits.end(member)))};
  }

  const void* points;
  const float* point_sizes;
  const void* queries;
  std::int64_t dimension;
  SplitsView cloud_splits;
  SplitsView query_splits;
  std::int64_t first;
  std::int64_t size;
  float* bounds;
  std::int64_t width;
  Crowding crowding;  ///< which says whether this filter is the one to run
};

/// A way to sketch rows and to multiply the sketches.
struct Filter {
  Rounding rounding;
  /// The sketches of queries hold -2 z for L2, so that the product needs no scaling.
  Sketches (*sketch)(Context&, const SketchInput&, bool queries);
  void (*bound)(Context&, const FilterTask&, Metric);
};

/// Float32 in registers, for every metric and GPU.
Filter tile_filter();

/// The filter by differences, for L2 among crowded points. The task's points and queries are not
/// sketches, but strips of the cloud's own type.
void bound_by_differences(Context& context, const FilterTask& task, DType dtype);

/// Float16 on matrix units, for L2, in the back ends that have them.
extern Op<Filter(Context&)> tensor_filter_op;

}  // namespace voxnear::detail::search
