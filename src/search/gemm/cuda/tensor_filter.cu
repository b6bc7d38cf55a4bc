// The L2 filter on tensor cores: float16 sketches, float32 sums.
//
// Sketches are stored as the very registers that `mma` takes, so a warp reads an operand with one
// coalesced load and needs no shared memory; the warps of a block share the points through L1.
// Points are dealt to the columns so that each thread ends up holding one whole strip for each of
// its queries, and finds the strip's least value alone.

#include <cuda_fp16.h>

#include "backend/cuda/half_mma.h"
#include "search/gemm/gpu/filter.h"

namespace voxnear::detail::search {
namespace {

// Tensor cores cut their sums off instead of rounding them, and keep few extra bits.
constexpr Rounding kHalfRounding{0x1.01p-11F, 0x1p-14F, 0x1p-22F};

// A fragment is 16 rows by 16 axes: one A operand or two B operands, 16 bytes in each lane.
constexpr int kSide = 16;
// A panel is the four strips that the four threads of a quad hold.
constexpr int kPanelStrips = 4;
constexpr int kPanelPoints = kPanelStrips * kWidth;
constexpr int kPanelFragments = kPanelPoints / kSide;

// A warp multiplies 2 by 4 fragments at a time: 64 sums a thread, which lets 16 warps be resident.
constexpr int kQueryFragments = 2;
constexpr int kPointFragments = 4;
constexpr int kWarpQueries = kQueryFragments * kSide;
constexpr int kWarps = 8;
constexpr int kBlocksPerMultiprocessor = 2;

// Consecutive panels for one block: enough to pay for finding its rows.
constexpr int kPanelsPerSlice = 8;

/// Fragments in the order [group of rows][step of 16 axes][fragment][lane]. A dot product does not
/// care about the order of axes, so each lane of a quad takes four neighbouring ones.
struct FragmentLayout {
  [[nodiscard]] __device__ float put(std::int64_t row, std::int64_t axis, float y) const {
    const int rows = queries ? kWarpQueries : kPanelPoints;
    const std::int64_t group = queries ? row / kWarpQueries : row / kPanelPoints;
    const int at = static_cast<int>(row - group * rows);
    // Thread t of a quad gets columns 2t and 2t + 1 of every 8, and those are to be strip t.
    const int place = queries ? at : at % kWidth / 2 * 8 + at / kWidth * 2 + at % 2;
    const int j = static_cast<int>(axis % kSide);
    const int lane = place % 8 * 4 + j / 4;
    const int upper_rows = place / 8 % 2;
    const int upper_axes = j / 2 % 2;
    const int word = queries ? 2 * upper_axes + upper_rows : 2 * upper_rows + upper_axes;
    const std::int64_t fragment =
        (group * (axes / kSide) + axis / kSide) * (rows / kSide) + place / kSide;
    const float z = __half2float(__float2half_rn(y));
    values[((fragment * Group::kLanes + lane) * 4 + word) * 2 + j % 2] =
        __float2half_rn(queries ? -2 * z : z);
    return z;
  }

  __half* values;
  std::int64_t axes;
  bool queries;
};

/// Lowers `least` by `kPointFragments` fragments of a panel. The pointers are this thread's own.
__device__ void bound_part(const uint4* queries, const uint4* points, const float4* sizes,
                           int steps, float (&least)[kQueryFragments][2]) {
  float sums[kQueryFragments][kPointFragments][2][4];
  VOXNEAR_UNROLL
  for (int n = 0; n < kPointFragments; ++n) {
    const float4 size = __ldg(sizes + n);
    VOXNEAR_UNROLL
    for (auto& of_queries : sums) {
      auto& [low, high] = of_queries[n];
      low[0] = low[2] = size.x;
      low[1] = low[3] = size.y;
      high[0] = high[2] = size.z;
      high[1] = high[3] = size.w;
    }
  }
#pragma unroll 2
  for (int step = 0; step < steps; ++step) {
    uint4 a[kQueryFragments];
    VOXNEAR_UNROLL
    for (int m = 0; m < kQueryFragments; ++m) a[m] = __ldg(queries + m * Group::kLanes);
    VOXNEAR_UNROLL
    for (int n = 0; n < kPointFragments; ++n) {
      const uint4 b = __ldg(points + n * Group::kLanes);
      VOXNEAR_UNROLL
      for (int m = 0; m < kQueryFragments; ++m) {
        const std::uint32_t left[4] = {a[m].x, a[m].y, a[m].z, a[m].w};
        half_mma(sums[m][n][0], left, {b.x, b.y});
        half_mma(sums[m][n][1], left, {b.z, b.w});
      }
    }
    queries += kQueryFragments * Group::kLanes;
    points += kPanelFragments * Group::kLanes;
  }
  VOXNEAR_UNROLL
  for (int m = 0; m < kQueryFragments; ++m) {
    VOXNEAR_UNROLL
    for (int n = 0; n < 2 * kPointFragments; ++n) {
      const auto& sum = sums[m][n / 2][n % 2];
      least[m][0] = minimum(least[m][0], minimum(sum[0], sum[1]));
      least[m][1] = minimum(least[m][1], minimum(sum[2], sum[3]));
    }
  }
}

struct BoundKernel {
  /// The rows stay in shared memory: the sums need the registers.
  struct Shared {
    FilterTask::Row rows[kWarps][kWarpQueries];
  };

  __device__ void operator()(const Block& block, Shared& shared) const {
    const Group group = block.group();
    const std::int64_t warp = block.index() % query_blocks * kWarps + block.group_index();
    if (warp * kWarpQueries >= task.size || task.crowding.is_high()) return;
    auto& rows = shared.rows[block.group_index()];
    rows[group.lane()] = task.row(warp * kWarpQueries + group.lane());
    group.sync();
    const int begin = rows[0].begin / kPanelStrips;
    const int end = (group.max(rows[group.lane()].end) + kPanelStrips - 1) / kPanelStrips;
    const uint4* queries = static_cast<const uint4*>(task.queries) +
                           warp * steps * kQueryFragments * Group::kLanes + group.lane();

    // Queries of several members need more panels than one row has, so slices come round again.
    for (int slice = begin + static_cast<int>(block.index() / query_blocks) * kPanelsPerSlice;
         slice < end; slice += slices * kPanelsPerSlice) {
      for (int panel = slice; panel < minimum(end, slice + kPanelsPerSlice); ++panel) {
        bound_panel(group, queries, panel, rows);
      }
    }
  }

  __device__ void bound_panel(const Group& group, const uint4* queries, int panel,
                              const FilterTask::Row* rows) const {
    const int strip = panel * kPanelStrips + group.lane() % kPanelStrips;
    const uint4* points = static_cast<const uint4*>(task.points) +
                          std::int64_t{panel} * steps * kPanelFragments * Group::kLanes +
                          group.lane();
    const auto* sizes =
        reinterpret_cast<const float4*>(task.point_sizes + std::int64_t{strip} * kWidth);
    float least[kQueryFragments][2];
    VOXNEAR_UNROLL
    for (auto& pair : least) pair[0] = pair[1] = Real<float>::kInfinity;
#pragma unroll 1
    for (int first = 0; first < kPanelFragments; first += kPointFragments) {
      bound_part(queries, points + first * Group::kLanes, sizes + first, steps, least);
    }
    VOXNEAR_UNROLL
    for (int i = 0; i < 2 * kQueryFragments; ++i) {
      rows[8 * i + group.lane() / kPanelStrips].put(strip, least[i / 2][i % 2]);
    }
  }

  FilterTask task;
  std::int64_t query_blocks;
  int slices;
  int steps;
};

void bound(Context& context, const FilterTask& task, Metric /*metric*/) {
  constexpr int kBlockQueries = kWarps * kWarpQueries;
  constexpr int kSliceStrips = kPanelsPerSlice * kPanelStrips;
  const BoundKernel kernel{task, (task.size + kBlockQueries - 1) / kBlockQueries,
                           static_cast<int>((task.width + kSliceStrips - 1) / kSliceStrips),
                           static_cast<int>((task.dimension + kSide - 1) / kSide)};
  Executor(context)
      .for_each_block<kWarps * Group::kLanes, BoundKernel::Shared, kBlocksPerMultiprocessor>(
          "tensor filter", kernel.query_blocks * kernel.slices, kernel);
}

Sketches sketch(Context& context, const SketchInput& input, bool queries) {
  const std::int64_t rows = round_up_to(input.rows, queries ? kWarpQueries : kPanelPoints);
  const std::int64_t axes = round_up_to(input.points.shape()[1], kSide);
  Sketches sketches{context.allocate(DType::float16, {rows, axes}), context.allocate<float>(rows)};
  write_sketches(
      context, input,
      FragmentLayout{static_cast<__half*>(sketches.values.mutable_data()), axes, queries},
      sketches.sizes);
  return sketches;
}

Filter tensor_filter(Context& /*context*/) { return {kHalfRounding, sketch, bound}; }

const Implements registration(tensor_filter_op, tensor_filter);

}  // namespace
}  // namespace voxnear::detail::search
