// From rows of (member, coordinates) in any order to a grid and each voxel's rows, and back.

#include "algorithms/conv/plan_ops.h"
#include "core/checks.h"
#include "grid/builder/kernels/builder.h"
#include "grid/builder/kernels/positions.h"
#include "primitives/kernels/elements.h"
#include "primitives/segments.h"

namespace voxnear::detail::conv {
namespace {

struct IndexRows {
  [[nodiscard]] VOXNEAR_DEVICE std::int64_t at(std::int64_t row, int column) const {
    return load_integer(data, wide ? DType::int64 : DType::int32, row * columns + column);
  }

  /// A row's voxel and member. The axes that the rows lack come first, and are 0.
  VOXNEAR_DEVICE Leaf operator[](std::int64_t row) const {
    const auto from_end = [&](int back) {
      return back < columns ? static_cast<std::int32_t>(at(row, columns - back)) : 0;
    };
    return {from_end(3), from_end(2), from_end(1), static_cast<std::int32_t>(at(row, 0))};
  }

  /// As a source for the builder.
  template <class Sink>
  VOXNEAR_DEVICE void operator()(std::int64_t row, Sink& sink) const {
    const auto [x, y, z, member] = (*this)[row];
    sink.add_word(Leaf::holding(member, x, y, z), x & 7,
                  std::uint64_t{1} << ((y & 7) * 8 + (z & 7)));
  }

  [[nodiscard]] VOXNEAR_DEVICE std::int64_t voxel_in(const GridView& grid, std::int64_t row) const {
    const auto [x, y, z, member] = (*this)[row];
    return grid.lookup(member, x, y, z);
  }

  const void* data;
  bool wide;
  int columns;
};

Box checked_bounds(Executor& executor, IndexRows indices, std::int64_t rows, std::int64_t members) {
  const RowBounds bounds =
      sum_chunks<RowBounds>(executor, "bound indices", rows, [=] VOXNEAR_DEVICE(std::int64_t row) {
        const auto [x, y, z, member] = indices[row];
        bool valid = member >= 0 && member < members;
        for (int column = 0; column < indices.columns; ++column)
          valid &= fits_int32(indices.at(row, column));
        return RowBounds{{{x, y, z}, {x, y, z}}, valid ? INT64_MAX : row};
      }).read_total(executor.context());
  if (bounds.first_refused == INT64_MAX) return bounds.box;
  std::string shown;
  visit_dtype<std::int32_t, std::int64_t>(
      indices.wide ? DType::int64 : DType::int32, [&]<class T>(T) {
        const T* row = static_cast<const T*>(indices.data) + bounds.first_refused * indices.columns;
        for (const T value : executor.context().download(row, indices.columns))
          shown += text(shown.empty() ? "" : ", ", value);
      });
  throw ValueError(text("indices[", bounds.first_refused, "] is (", shown,
                        "), but must be a member from 0 up to batch_size, ", members,
                        ", and then coordinates that fit in int32"));
}

RowOrder order_distinct(Executor& executor, IndexRows indices, std::int64_t count, GridView grid) {
  RowOrder order{executor.context().allocate<std::int32_t>(count), {}, {}};
  std::int32_t* rows = order.rows.data();
  executor.for_each("place rows", count, [=] VOXNEAR_DEVICE(std::int64_t row) {
    rows[indices.voxel_in(grid, row)] = static_cast<std::int32_t>(row);
  });
  return order;
}

RowOrder order_copies(Executor& executor, IndexRows indices, std::int64_t count, GridView grid,
                      std::int64_t voxel_count) {
  Context& context = executor.context();
  const auto voxel_of_row = context.allocate<std::int32_t>(count);
  std::int32_t* voxels = voxel_of_row.data();
  executor.for_each("find voxels", count, [=] VOXNEAR_DEVICE(std::int64_t row) {
    voxels[row] = static_cast<std::int32_t>(indices.voxel_in(grid, row));
  });
  const Segments copies = sort_into_segments_op(context, voxel_of_row, voxel_count, nullptr);
  // Rows are below 2^31, so their bits are the same as int32.
  const View rows(reinterpret_cast<std::int32_t*>(copies.rows.data()), copies.rows.shape(),
                  context.device());
  return {{rows, copies.rows.storage()}, copies.keys, copies.starts};
}

LeafTable make_sites(Context& context, const AnyView& array, std::int64_t members,
                     RowOrder& order) {
  Executor executor(context);
  const IndexRows indices{array.data(), array.dtype() == DType::int64,
                          static_cast<int>(array.shape()[1])};
  const std::int64_t rows = array.rows();
  const Box bounds = checked_bounds(executor, indices, rows, members);
  LeafTable table = build(executor, "from indices", {members, bounds, rows, rows}, indices);
  order = table.voxels() == rows
              ? order_distinct(executor, indices, rows, table.lookup_view())
              : order_copies(executor, indices, rows, table.lookup_view(), table.voxels());
  return table;
}

void list_indices(Context& context, const LeafTable& source, const OrderView& sites,
                  const Array<std::int32_t>& array) {
  const TableView table = source.view();
  const OrderView order = sites;
  std::int32_t* out = array.data();
  const std::int64_t columns = array.shape()[1];
  Executor(context).for_each_group<VoxelList>(
      "list indices", table.leaf_count,
      [=] VOXNEAR_DEVICE(const Group& group, std::int64_t i, VoxelList& list) {
        const Leaf leaf = table.leaves[i];
        const int count = list.fill(group, table, i);
        for (int at = group.lane(); at < count; at += Group::kLanes) {
          const int slot = list.slots[at];
          const std::int64_t voxel = table.rows[i].first + at;
          const std::int64_t last = order.first_item(voxel + 1);
          for (std::int64_t item = order.first_item(voxel); item < last; ++item) {
            std::int32_t* end = out + (order.row_of(item) + std::int64_t{1}) * columns;
            end[-columns] = leaf.member;
            if (columns > 3) end[-3] = leaf.x + (slot >> 6);
            if (columns > 2) end[-2] = leaf.y + (slot >> 3 & 7);
            end[-1] = leaf.z + (slot & 7);
          }
        }
      });
}

const Implements sites_registration(sites_op, make_sites);
const Implements list_registration(list_indices_op, list_indices);

}  // namespace
}  // namespace voxnear::detail::conv
