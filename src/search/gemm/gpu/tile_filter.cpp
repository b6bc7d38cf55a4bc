// The filter for any GPU and metric. Each lane takes two queries and a whole strip of points, which
// all lanes read at the same address, so a strip's least value needs no exchange between lanes.

#include "search/common/distance.h"
#include "search/gemm/gpu/filter.h"

namespace voxnear::detail::search {
namespace {

// 64 sums in registers: ten loads feed 64 steps.
constexpr int kQueriesPerLane = 2;
constexpr int kQueriesPerGroup = kQueriesPerLane * Group::kLanes;

// Consecutive strips for one group, so that its stores fill whole sectors.
constexpr int kStripsPerSlice = 8;

struct alignas(16) StripAxis {
  float z[kWidth];
};

template <Metric kMetric>
VOXNEAR_DEVICE void bound_strip(const FilterTask& task, const float* queries, std::int32_t strip,
                                const FilterTask::Row (&rows)[kQueriesPerLane]) {
  const auto* axes = static_cast<const StripAxis*>(task.points) + strip * task.dimension;
  float sums[kQueriesPerLane][kWidth];
  VOXNEAR_UNROLL
  for (int p = 0; p < kWidth; ++p) {
    const float start =
        kMetric == Metric::l2 ? task.point_sizes[std::int64_t{strip} * kWidth + p] : 0;
    VOXNEAR_UNROLL
    for (auto& sum : sums) sum[p] = start;
  }
  for (std::int64_t axis = 0; axis < task.dimension; ++axis) {
    const StripAxis points = axes[axis];
    VOXNEAR_UNROLL
    for (int j = 0; j < kQueriesPerLane; ++j) {
      const float z = queries[(j * task.dimension + axis) * kWidth];
      VOXNEAR_UNROLL
      for (int p = 0; p < kWidth; ++p) {
        sums[j][p] = kMetric == Metric::l2 ? fused_multiply_add(z, points.z[p], sums[j][p])
                                           : accumulate<kMetric>(sums[j][p], z - points.z[p]);
      }
    }
  }
  VOXNEAR_UNROLL
  for (int j = 0; j < kQueriesPerLane; ++j) {
    float least = sums[j][0];
    VOXNEAR_UNROLL
    for (int p = 1; p < kWidth; ++p) least = minimum(least, sums[j][p]);
    rows[j].put(strip, least);
  }
}

template <Metric kMetric>
void bound_with(Context& context, FilterTask task) {
  const std::int64_t query_groups = (task.size + kQueriesPerGroup - 1) / kQueriesPerGroup;
  const std::int64_t slices = (task.width + kStripsPerSlice - 1) / kStripsPerSlice;
  Executor(context).for_each_group(
      "tile filter", query_groups * slices, [=] VOXNEAR_DEVICE(const Group& group, std::int64_t i) {
        const std::int64_t first = i % query_groups * kQueriesPerGroup;
        const FilterTask::Row rows[kQueriesPerLane] = {
            task.row(first + group.lane()), task.row(first + Group::kLanes + group.lane())};
        const float* queries =
            static_cast<const float*>(task.queries) + first * task.dimension + group.lane();
        // Queries of several members need more strips than one row has, so slices come round again.
        const std::int32_t begin = group.shuffle(rows[0].begin, 0);
        const std::int32_t end = group.max(maximum(rows[0].end, rows[1].end));
        for (std::int64_t slice = begin + i / query_groups * kStripsPerSlice; slice < end;
             slice += slices * kStripsPerSlice) {
          for (auto strip = static_cast<std::int32_t>(slice);
               strip < end && strip < slice + kStripsPerSlice; ++strip) {
            bound_strip<kMetric>(task, queries, strip, rows);
          }
        }
      });
}

void bound(Context& context, const FilterTask& task, Metric metric) {
  if (metric == Metric::l2) return bound_with<Metric::l2>(context, task);
  if (metric == Metric::l1) return bound_with<Metric::l1>(context, task);
  bound_with<Metric::linf>(context, task);
}

Sketches sketch(Context& context, const SketchInput& input, bool queries) {
  return sketch_in_strips(context, input, queries ? kQueriesPerGroup : kWidth,
                          queries && input.metric == Metric::l2 ? -2 : 1);
}

}  // namespace

Filter tile_filter() { return {kFloatRounding, sketch, bound}; }

}  // namespace voxnear::detail::search
