#include "voxnear/downsample.h"

#include <algorithm>
#include <cmath>

#include "algorithms/downsample/ops.h"
#include "core/checks.h"
#include "core/phase.h"
#include "core/text.h"
#include "hash/table.h"

namespace voxnear {

using namespace detail;
using namespace detail::hash;

constinit decltype(voxel_keys_op) hash::voxel_keys_op;
constinit decltype(number_voxels_op) hash::number_voxels_op;
constinit decltype(sort_by_voxel_op) hash::sort_by_voxel_op;
constinit decltype(reduce_voxels_op) hash::reduce_voxels_op;

namespace {

VoxelFrame checked_frame(const std::array<double, 3>& size, const std::array<double, 3>& origin) {
  for (int axis = 0; axis < 3; ++axis) {
    if (!std::isfinite(size[axis]) || size[axis] <= 0) {
      throw ValueError(text("voxel_size must be positive and finite, but holds ", size[axis]));
    }
    if (!std::isfinite(origin[axis])) {
      throw ValueError(text("origin must be finite, but holds ", origin[axis]));
    }
  }
  return {{size[0], size[1], size[2]}, {origin[0], origin[1], origin[2]}};
}

void check_arrays(const AnyView& points, const DownsampleOptions& options) {
  using enum DType;
  check_dtype(points, "points", {float32, float64});
  check_shape(points, "points", {kAnyExtent, 3});
  if (points.rows() > HashTable::kMaxSize) {
    throw ValueError(
        text("points may have ", HashTable::kMaxSize, " rows, but has ", points.rows()));
  }
  if (!options.features) return;
  const AnyView& features = *options.features;
  if (features.shape().rank() == 0 || features.rows() != points.rows()) {
    throw ValueError(text("features must have a row for each of the ", points.rows(),
                          " points, but has shape ", features.shape()));
  }
  if (options.reduce != Reduction::first) {
    check_dtype(features, "features", {float32, float64, uint8, int16, int32, int64});
  }
}

struct Voxels {
  Array<std::int32_t> inverse;
  Array<std::int32_t> first_rows;
  Array<std::int64_t> splits;
};

// This is an insertion into an empty table that is never committed: the rank of a voxel's first row
// among the first rows is its number.
Voxels find_voxels(Context& context, const AnyView& points, const VoxelFrame& frame,
                   const Splits& splits) {
  const std::int64_t rows = points.rows();
  Voxels voxels{context.allocate<std::int32_t>(rows), {}, {}};
  const auto keys = context.allocate<std::int32_t>({rows, splits.members > 1 ? 4 : 3});
  const auto fresh = context.allocate<bool>(rows);
  const Claims claims{voxels.inverse.data(), fresh.data(), rows};

  // The first misfit follows the total, so that one wait reads both.
  const auto ranks = context.allocate<std::int32_t>(rows + 2);
  std::int32_t* misfit = ranks.data() + rows + 1;
  context.fill_bytes(misfit, 0x7F, sizeof(*misfit));
  voxel_keys_op(context, points, frame, splits.view(), keys, claims, misfit);

  const Array<HashEntry> entries = make_entries(context, rows);
  claim_op(context, {entries.data(), static_cast<std::uint32_t>(entries.size()), nullptr, 0}, keys,
           claims);
  rank_op(context, fresh.data(), rows, ranks.data());
  const std::vector<std::int32_t> outcome = context.download(ranks.data() + rows, 2);
  if (outcome[1] < rows) {
    throw ValueError(text("points must lie in voxels with int32 coordinates, but row ", outcome[1],
                          " does not; use a larger voxel_size or a nearer origin"));
  }

  voxels.first_rows = context.allocate<std::int32_t>(outcome[0]);
  voxels.splits = context.allocate<std::int64_t>(splits.members + 1);
  number_voxels_op(context, entries.data(), claims, ranks.data(), splits.view(),
                   voxels.first_rows.data(), voxels.splits.data());
  return voxels;
}

DType reduced_type(DType dtype, Reduction reduction) {
  if (dtype == DType::float32 || dtype == DType::float64) return dtype;
  if (reduction == Reduction::mean) return DType::float64;
  return reduction == Reduction::sum ? DType::int64 : dtype;
}

}  // namespace

Reduction parse_reduction(std::string_view name) {
  constexpr std::array<std::string_view, 5> kNames{"mean", "first", "sum", "min", "max"};
  const auto* found = std::ranges::find(kNames, name);
  if (found == kNames.end()) {
    throw ValueError(
        text("reduce must be 'mean', 'first', 'sum', 'min' or 'max', but is '", name, "'"));
  }
  return static_cast<Reduction>(found - kNames.begin());
}

Downsampled voxel_downsample(const AnyView& points, const std::array<double, 3>& voxel_size,
                             const DownsampleOptions& options, const Stream& stream) {
  const Phase phase("voxel_downsample");
  check_arrays(points, options);
  const VoxelFrame frame = checked_frame(voxel_size, options.origin);
  Context context(options.device.value_or(points.device()), stream);
  context.require_float64("voxel_downsample");
  const Splits splits = prepare_splits(context, options.row_splits, points.rows(), "row_splits");
  const AnyArray own_points = context.input(points);

  const Voxels voxels = find_voxels(context, own_points, frame, splits);
  const std::int64_t count = voxels.first_rows.size();
  const bool first = options.reduce == Reduction::first;
  const VoxelRuns runs =
      first || count == 0 ? VoxelRuns() : sort_by_voxel_op(context, voxels.inverse, count);
  const auto reduced = [&](const AnyView& rows, Reduction reduction) {
    if (first) return gather_rows(context, rows, voxels.first_rows);
    AnyArray out =
        context.allocate(reduced_type(rows.dtype(), reduction), rows.shape().with_rows(count));
    if (!out.empty()) reduce_voxels_op(context, runs, rows, reduction, out);
    return out;
  };

  const Device home = points.device();
  Downsampled result;
  result.points = context.deliver(reduced(own_points, Reduction::mean), home);
  if (options.features) {
    result.features =
        context.deliver(reduced(context.input(*options.features), options.reduce), home);
  }
  result.row_splits = context.deliver(voxels.splits, home).as<std::int64_t>();
  result.inverse = context.deliver(voxels.inverse, home).as<std::int32_t>();
  return result;
}

}  // namespace voxnear
