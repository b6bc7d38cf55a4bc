// Batches from arrays, and from the members of other batches.

#include <utility>

#include "core/checks.h"
#include "core/phase.h"
#include "core/text.h"
#include "grid/ops.h"
#include "voxnear/grid_batch.h"

namespace voxnear {

using namespace detail;

constinit decltype(from_positions_op) detail::from_positions_op;
constinit decltype(from_leaves_op) detail::from_leaves_op;
constinit decltype(from_dense_op) detail::from_dense_op;
constinit decltype(concat_op) detail::concat_op;

namespace {

/// Runs of members on their way into one batch.
class Gathering {
 public:
  Gathering(Device device, const Stream& stream) : context_(device, stream) {}

  void add(const GridBatch& grid, std::int64_t begin, std::int64_t end) {
    const LeafTable* table = &grid.table();
    if (runs_.empty() || runs_.back().table != table) context_.reads(table->bytes());
    runs_.push_back({table, begin, end});
    for (std::int64_t member = begin; member < end; ++member) {
      transforms_.push_back(grid.members().transform(member));
      names_.push_back(grid.members().name(member));
    }
  }

  GridBatch finish() {
    return {concat_op(context_, runs_), Members(std::move(transforms_), std::move(names_))};
  }

 private:
  Context context_;
  std::vector<MemberRun> runs_;
  std::vector<Transform> transforms_;
  std::vector<std::string> names_;
};

}  // namespace

GridBatch GridBatch::from_points(const AnyView& points, const RowSplits& row_splits,
                                 const GridOptions& options, const Stream& stream) {
  const Phase phase("GridBatch::from_points");
  check_dtype(points, "points", {DType::float32, DType::float64});
  check_shape(points, "points", {kAnyExtent, 3});
  Context context(options.device.value_or(points.device()), stream);
  context.require_float64("from_points");
  const Splits splits = prepare_splits(context, row_splits, points.rows(), "row_splits");
  Members members(splits.members, options.voxel_size, options.origin);
  const Transforms transforms = members.upload(context);
  const AnyArray input = context.input(points);
  return {from_positions_op(context, {input, splits.view(), transforms.view()}),
          std::move(members)};
}

GridBatch GridBatch::from_coords(const AnyView& ijk, const RowSplits& row_splits,
                                 const GridOptions& options, const Stream& stream) {
  const Phase phase("GridBatch::from_coords");
  check_dtype(ijk, "ijk", {DType::int32, DType::int64});
  check_shape(ijk, "ijk", {kAnyExtent, 3});
  Context context(options.device.value_or(ijk.device()), stream);
  const Splits splits = prepare_splits(context, row_splits, ijk.rows(), "row_splits");
  Members members(splits.members, options.voxel_size, options.origin);
  const AnyArray input = context.input(ijk);
  return {from_positions_op(context, {input, splits.view(), {}}), std::move(members)};
}

GridBatch GridBatch::from_leaves(const AnyView& origins, const AnyView& masks,
                                 const RowSplits& row_splits, const GridOptions& options,
                                 const Stream& stream) {
  const Phase phase("GridBatch::from_leaves");
  check_dtype(origins, "origins", {DType::int32, DType::int64});
  check_shape(origins, "origins", {kAnyExtent, 3});
  check_dtype(masks, "masks", {DType::uint64, DType::int64});
  check_shape(masks, "masks", {origins.rows(), 8});
  Context context(options.device.value_or(origins.device()), stream);
  const Splits splits = prepare_splits(context, row_splits, origins.rows(), "row_splits");
  Members members(splits.members, options.voxel_size, options.origin);
  const AnyArray corners = context.input(origins);
  const AnyArray words = context.input(masks);
  return {from_leaves_op(context, corners, static_cast<const std::uint64_t*>(words.data()),
                         splits.view()),
          std::move(members)};
}

GridBatch GridBatch::from_dense(const AnyView& mask, const GridOptions& options,
                                const Stream& stream) {
  const Phase phase("GridBatch::from_dense");
  check_dtype(mask, "mask", {DType::boolean});
  const Shape& given = mask.shape();
  if (given.rank() != 3 && given.rank() != 4) {
    throw ValueError(text("mask must have shape [X, Y, Z] or [B, X, Y, Z], but has ", given));
  }
  const Shape shape = given.rank() == 4 ? given : Shape{1, given[0], given[1], given[2]};
  for (const std::int64_t extent : shape.extents()) {
    if (extent <= INT32_MAX) continue;
    throw ValueError(text("mask's extents must fit in int32, but its shape is ", given));
  }
  Context context(options.device.value_or(mask.device()), stream);
  Members members(shape[0], options.voxel_size, options.origin);
  return {from_dense_op(context, context.input(mask).reshape(shape)), std::move(members)};
}

GridBatch GridBatch::concat(std::span<const GridBatch> grids, const Stream& stream) {
  const Phase phase("GridBatch::concat");
  if (grids.empty()) throw ValueError("grids must hold at least one batch, but is empty");
  const Device device = grids.front().device();
  Gathering gathering(device, stream);
  for (const GridBatch& grid : grids) {
    if (grid.device() != device) {
      throw ValueError(text("grids must share a device, but grids[0] is on ", device, " and grids[",
                            &grid - grids.data(), "] on ", grid.device()));
    }
    gathering.add(grid, 0, grid.size());
  }
  return gathering.finish();
}

GridBatch GridBatch::slice(std::int64_t begin, std::int64_t end, const Stream& stream) const {
  const Phase phase("GridBatch::slice");
  if (begin < 0 || begin > end || end > size()) {
    throw ValueError(text("members ", begin, " to ", end, " are not within a batch of ", size()));
  }
  Gathering gathering(device(), stream);
  if (end - begin == size()) return *this;
  gathering.add(*this, begin, end);
  return gathering.finish();
}

GridBatch GridBatch::select(std::span<const std::int64_t> members, const Stream& stream) const {
  const Phase phase("GridBatch::select");
  Gathering gathering(device(), stream);
  for (const std::int64_t member : members) {
    if (member < 0 || member >= size()) {
      throw ValueError(text("member ", member, " is not within a batch of ", size()));
    }
    gathering.add(*this, member, member + 1);
  }
  return gathering.finish();
}

}  // namespace voxnear
