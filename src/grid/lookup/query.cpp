// Arrays from batches: coordinates, rows and kernel maps. Only the pairs wait for the device.

#include "core/checks.h"
#include "core/phase.h"
#include "core/text.h"
#include "grid/arguments.h"
#include "grid/ops.h"
#include "voxnear/grid_batch.h"

namespace voxnear {

using namespace detail;

constinit decltype(lookup_op) detail::lookup_op;
constinit decltype(rows_in_op) detail::rows_in_op;
constinit decltype(list_voxels_op) detail::list_voxels_op;
constinit decltype(list_leaves_op) detail::list_leaves_op;
constinit decltype(kernel_map_op) detail::kernel_map_op;
constinit decltype(kernel_pairs_op) detail::kernel_pairs_op;

namespace {

/// Throws unless `dtype` can hold the rows of `grid`.
void check_index_dtype(DType dtype, const GridBatch& grid) {
  detail::check_index_dtype(dtype);
  if (dtype == DType::int32 && grid.num_voxels() - 1 > INT32_MAX) {
    throw ValueError(text("index_dtype must be int64 for a grid of ", grid.num_voxels(),
                          " voxels, but is int32"));
  }
}

AnyArray find_rows(const GridBatch& grid, const AnyView& positions, bool in_world,
                   const RowSplits& row_splits, const RowOptions& options, const Stream& stream) {
  check_index_dtype(options.index_dtype, grid);
  Context context(grid.device(), stream);
  if (in_world) context.require_float64("lookup_points");
  const Splits splits =
      prepare_splits(context, row_splits, positions.rows(), "row_splits", options.check);
  if (splits.members != grid.size()) {
    throw ValueError(text("row_splits must describe the grid's ", grid.size(), " members, but ",
                          row_splits ? text("describes ", splits.members) : "is not given"));
  }
  context.reads(grid.table().bytes());
  const Transforms transforms = in_world ? grid.members().upload(context) : Transforms();
  const AnyArray input = context.input(positions);
  const AnyArray rows = context.allocate(options.index_dtype, positions.rows());
  lookup_op(context, grid.table(), {input, splits.view(), transforms.view()}, RowOutput(rows));
  return context.deliver(rows, positions.device());
}

template <class Operation>
auto map_taps(const Operation& op, const GridBatch& fine, const GridBatch& coarse,
              const Relation& relation, DType index_dtype, const Stream& stream) {
  check_paired(fine, coarse, "coarse");
  check_index_dtype(index_dtype, fine);
  check_taps(relation);
  Context context(fine.device(), stream);
  context.reads(fine.table().bytes(), coarse.table().bytes());
  return op(context, fine.table(), coarse.table(), relation, index_dtype);
}

}  // namespace

Array<std::int32_t> GridBatch::coords(const Stream& stream) const {
  const Phase phase("GridBatch::coords");
  Context context(device(), stream);
  context.reads(table_->bytes());
  auto ijk = context.allocate<std::int32_t>({num_voxels(), 3});
  list_voxels_op(context, *table_, {}, ijk);
  return ijk;
}

AnyArray GridBatch::centers(DType dtype, const Stream& stream) const {
  const Phase phase("GridBatch::centers");
  if (dtype != DType::float32 && dtype != DType::float64) {
    throw TypeError(text("dtype must be float32 or float64, but is ", dtype));
  }
  Context context(device(), stream);
  context.require_float64("centers");
  context.reads(table_->bytes());
  const Transforms transforms = members_->upload(context);
  AnyArray centers = context.allocate(dtype, {num_voxels(), 3});
  list_voxels_op(context, *table_, transforms.view(), centers);
  return centers;
}

Leaves GridBatch::leaves(const Stream& stream) const {
  const Phase phase("GridBatch::leaves");
  Context context(device(), stream);
  context.reads(table_->bytes());
  Leaves leaves{context.allocate<std::int32_t>({num_leaves(), 3}),
                context.allocate<std::uint64_t>({num_leaves(), 8}),
                context.allocate<std::int64_t>(size() + 1)};
  list_leaves_op(context, *table_, leaves);
  return leaves;
}

AnyArray GridBatch::lookup(const AnyView& ijk, const RowSplits& row_splits,
                           const RowOptions& options, const Stream& stream) const {
  const Phase phase("GridBatch::lookup");
  check_dtype(ijk, "ijk", {DType::int32, DType::int64});
  check_shape(ijk, "ijk", {kAnyExtent, 3});
  return find_rows(*this, ijk, /*in_world=*/false, row_splits, options, stream);
}

AnyArray GridBatch::lookup_points(const AnyView& points, const RowSplits& row_splits,
                                  const RowOptions& options, const Stream& stream) const {
  const Phase phase("GridBatch::lookup_points");
  check_dtype(points, "points", {DType::float32, DType::float64});
  check_shape(points, "points", {kAnyExtent, 3});
  return find_rows(*this, points, /*in_world=*/true, row_splits, options, stream);
}

AnyArray GridBatch::rows_in(const GridBatch& other, const RowOptions& options,
                            const Stream& stream) const {
  const Phase phase("GridBatch::rows_in");
  check_paired(*this, other, "other");
  check_index_dtype(options.index_dtype, other);
  Context context(device(), stream);
  context.reads(table_->bytes(), other.table_->bytes());
  AnyArray rows = context.allocate(options.index_dtype, num_voxels());
  rows_in_op(context, *table_, *other.table_, RowOutput(rows));
  return rows;
}

AnyArray GridBatch::kernel_map(const GridBatch& coarse, const PerAxis& kernel_size,
                               const PerAxis& stride, const RowOptions& options,
                               const Stream& stream) const {
  return kernel_map(coarse, kernel_size, WindowOptions{.stride = stride}, options, stream);
}

AnyArray GridBatch::kernel_map(const GridBatch& coarse, const PerAxis& kernel_size,
                               const WindowOptions& window, const RowOptions& options,
                               const Stream& stream) const {
  const Phase phase("GridBatch::kernel_map");
  if (window.shape) check_inside(*this, *window.shape);
  return map_taps(kernel_map_op, *this, coarse, convolution(kernel_size, window),
                  options.index_dtype, stream);
}

KernelPairs GridBatch::kernel_pairs(const GridBatch& coarse, const PerAxis& kernel_size,
                                    const PerAxis& stride, const RowOptions& options,
                                    const Stream& stream) const {
  return kernel_pairs(coarse, kernel_size, WindowOptions{.stride = stride}, options, stream);
}

KernelPairs GridBatch::kernel_pairs(const GridBatch& coarse, const PerAxis& kernel_size,
                                    const WindowOptions& window, const RowOptions& options,
                                    const Stream& stream) const {
  const Phase phase("GridBatch::kernel_pairs");
  check_index_dtype(options.index_dtype, coarse);
  if (window.shape) check_inside(*this, *window.shape);
  return map_taps(kernel_pairs_op, *this, coarse, convolution(kernel_size, window),
                  options.index_dtype, stream);
}

}  // namespace voxnear
