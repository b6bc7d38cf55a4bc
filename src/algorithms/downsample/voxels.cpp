#include "algorithms/downsample/voxels.h"

#include "core/text.h"
#include "hash/table.h"
#include "voxnear/grid_batch.h"

namespace voxnear::detail {

constinit decltype(voxel_keys_op) voxel_keys_op;
constinit decltype(number_voxels_op) number_voxels_op;

namespace {

// This is an insertion into an empty table that is never committed: the rank of a voxel's first row
// among the first rows is its number. It gives no value if int32 keys are too narrow.
std::optional<Voxels> hash_voxels(Context& context, const AnyView& points, const VoxelFrame& frame,
                                  const Splits& splits, DType key_type) {
  const std::int64_t rows = points.rows();
  const auto inverse = context.allocate<std::int32_t>(rows);
  const AnyArray keys = context.allocate(key_type, {rows, splits.members > 1 ? 4 : 3});
  const auto fresh = context.allocate<bool>(rows);
  const hash::Claims claims{inverse.data(), fresh.data(), rows};

  // The first misfit follows the total, so that one wait reads both.
  const auto ranks = context.allocate<std::int32_t>(rows + 2);
  std::int32_t* misfit = ranks.data() + rows + 1;
  context.fill_bytes(misfit, 0x7F, sizeof(*misfit));
  voxel_keys_op(context, points, frame, splits.view(), keys, claims, misfit);

  const Array<HashEntry> entries = hash::make_entries(context, rows);
  hash::claim_op(context, {entries.data(), static_cast<std::uint32_t>(entries.size()), nullptr, 0},
                 keys, claims);
  hash::rank_op(context, fresh.data(), rows, ranks.data());
  const std::vector<std::int32_t> outcome = context.download(ranks.data() + rows, 2);
  if (outcome[1] < rows) {
    if (key_type == DType::int32) return std::nullopt;
    throw ValueError(text("points must lie in voxels with int64 coordinates, but row ", outcome[1],
                          " does not; use a larger voxel_size or a nearer origin"));
  }

  Voxels voxels{outcome[0], inverse, context.allocate<std::int64_t>(splits.members + 1),
                context.allocate<std::int32_t>(outcome[0])};
  number_voxels_op(context, entries.data(), claims, ranks.data(), splits.view(),
                   voxels.first_rows.data(), voxels.splits.data());
  return voxels;
}

Voxels grid_voxels(Context& context, const AnyView& points, const VoxelFrame& frame,
                   const Splits& splits) {
  const auto& [size, origin] = frame;
  const GridOptions options{{size[0], size[1], size[2]}, {origin[0], origin[1], origin[2]}};
  const auto grid = GridBatch::from_points(points, splits.host, options, context.stream());
  return {grid.num_voxels(),
          grid.lookup_points(points, splits.host, {}, context.stream()).as<std::int32_t>(),
          context.upload<std::int64_t>(grid.row_splits()),
          {}};
}

}  // namespace

Voxels find_voxels(Context& context, const AnyView& points, const VoxelFrame& frame,
                   const Splits& splits, VoxelOrder order) {
  if (order == VoxelOrder::grid) return grid_voxels(context, points, frame, splits);
  // Short keys lie in the table's entries whole, and are much the faster.
  if (auto voxels = hash_voxels(context, points, frame, splits, DType::int32)) return *voxels;
  return *hash_voxels(context, points, frame, splits, DType::int64);
}

}  // namespace voxnear::detail
