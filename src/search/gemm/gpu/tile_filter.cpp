// The filters for any GPU and metric. Each lane takes a few queries and a whole strip of points,
// which all lanes read at the same address, so a strip's least value needs no exchange between
// lanes.

#include "core/checks.h"
#include "search/common/distance.h"
#include "search/gemm/gpu/filter.h"

namespace voxnear::detail::search {
namespace {

// Sums fill 64 registers. In float32, eight loads then feed 64 steps.
template <class T>
constexpr int kQueriesPerLane = 16 / sizeof(T);
constexpr int kPointsAtOnce = kWidth / 2;

// Consecutive strips for one group, so that its stores fill whole sectors.
constexpr int kStripsPerSlice = 16;

template <class T>
struct alignas(16) HalfAxis {
  T x[kPointsAtOnce];
};

enum class Operands : std::uint8_t { sketches, coordinates };

template <class T, Metric kMetric, Operands kOperands>
struct TileKernel {
  static constexpr int kQueries = kQueriesPerLane<T>;
  /// Few groups fit beside each other, so each keeps the loads of this many axes in flight.
  static constexpr int kAxesAtOnce = 16 / sizeof(T);
  static constexpr bool kProduct = kMetric == Metric::l2 && kOperands == Operands::sketches;

  VOXNEAR_DEVICE void operator()(const Group& group, std::int64_t i) const {
    if (task.crowding.is_high() != (kOperands == Operands::coordinates)) return;
    FilterTask::Row rows[kQueries];
    const T* queries[kQueries];
    std::int32_t end = 0;
    VOXNEAR_UNROLL
    for (int j = 0; j < kQueries; ++j) {
      const std::int64_t strip = i % query_groups * kQueries + j;
      rows[j] = task.row(strip * kWidth + group.lane());
      queries[j] = static_cast<const T*>(task.queries) + group.lane() +
                   minimum(strip, strips_for(task.size) - 1) * kWidth * task.dimension;
      end = maximum(end, rows[j].end);
    }
    end = group.max(end);
    // Queries of several members need more strips than one row has, so slices come round again.
    for (std::int64_t slice = group.shuffle(rows[0].begin, 0) + i / query_groups * kStripsPerSlice;
         slice < end; slice += slices * kStripsPerSlice) {
      for (auto strip = static_cast<std::int32_t>(slice);
           strip < end && strip < slice + kStripsPerSlice; ++strip) {
        T least[kQueries];
        VOXNEAR_UNROLL
        for (T& value : least) value = Real<T>::kInfinity;
        for (int first = 0; first < kWidth; first += kPointsAtOnce) {
          lower(least, queries, strip, first);
        }
        VOXNEAR_UNROLL
        for (int j = 0; j < kQueries; ++j) rows[j].put(strip, static_cast<float>(least[j]));
      }
    }
  }

  /// Lowers each query's `least` by the points of a strip from `first` on.
  VOXNEAR_DEVICE void lower(T (&least)[kQueries], const T* const (&queries)[kQueries],
                            std::int64_t strip, int first) const {
    const T* column = static_cast<const T*>(task.points) + strip * kWidth * task.dimension + first;
    T sums[kQueries][kPointsAtOnce];
    VOXNEAR_UNROLL
    for (int p = 0; p < kPointsAtOnce; ++p) {
      const T start = kProduct ? task.point_sizes[strip * kWidth + first + p] : 0;
      VOXNEAR_UNROLL
      for (auto& sum : sums) sum[p] = start;
    }
    const auto add_axes = [&]<int kAxes>(int axis, std::integral_constant<int, kAxes>) {
      HalfAxis<T> points[kAxes];
      T own[kAxes][kQueries];
      VOXNEAR_UNROLL
      for (int i = 0; i < kAxes; ++i) {
        points[i] = *reinterpret_cast<const HalfAxis<T>*>(column + (axis + i) * kWidth);
        VOXNEAR_UNROLL
        for (int j = 0; j < kQueries; ++j) own[i][j] = queries[j][(axis + i) * kWidth];
      }
      VOXNEAR_UNROLL
      for (int n = 0; n < kAxes * kQueries; ++n) {
        const T x = own[n / kQueries][n % kQueries];
        VOXNEAR_UNROLL
        for (int p = 0; p < kPointsAtOnce; ++p) {
          T& sum = sums[n % kQueries][p];
          const T y = points[n / kQueries].x[p];
          sum = kProduct ? fused_multiply_add(x, y, sum) : accumulate<kMetric>(sum, x - y);
        }
      }
    };
    int axis = 0;
    for (; axis + kAxesAtOnce <= task.dimension; axis += kAxesAtOnce)
      add_axes(axis, std::integral_constant<int, kAxesAtOnce>{});
    for (; axis < task.dimension; ++axis) add_axes(axis, std::integral_constant<int, 1>{});
    VOXNEAR_UNROLL
    for (int j = 0; j < kQueries; ++j) {
      VOXNEAR_UNROLL
      for (const T sum : sums[j]) least[j] = minimum(least[j], sum);
    }
  }

  FilterTask task;
  std::int64_t query_groups;
  std::int64_t slices;
};

template <Metric kMetric, class T = float, Operands kOperands = Operands::sketches>
void bound_with(Context& context, const FilterTask& task) {
  constexpr int kResidentBlocks = 3;
  const TileKernel<T, kMetric, kOperands> kernel{
      task, (strips_for(task.size) + kQueriesPerLane<T> - 1) / kQueriesPerLane<T>,
      (task.width + kStripsPerSlice - 1) / kStripsPerSlice};
  Executor(context).for_each_group<NoShared, kResidentBlocks>(
      "tile filter", kernel.query_groups * kernel.slices, kernel);
}

void bound(Context& context, const FilterTask& task, Metric metric) {
  if (metric == Metric::l2) return bound_with<Metric::l2>(context, task);
  if (metric == Metric::l1) return bound_with<Metric::l1>(context, task);
  bound_with<Metric::linf>(context, task);
}

Sketches sketch(Context& context, const SketchInput& input, bool queries) {
  return sketch_in_strips(context, input, queries && input.metric == Metric::l2 ? -2 : 1);
}

}  // namespace

Filter tile_filter() { return {kFloatRounding, sketch, bound}; }

void bound_by_differences(Context& context, const FilterTask& task, DType dtype) {
  visit_dtype<float, double>(
      dtype, [&]<class T>(T) { bound_with<Metric::l2, T, Operands::coordinates>(context, task); });
}

}  // namespace voxnear::detail::search
