// Grids from points and from coordinates, and the look-up that inverts them.

#include "core/checks.h"
#include "grid/kernels/builder.h"
#include "grid/kernels/positions.h"

namespace voxnear::detail {
namespace {

template <class T>
struct VoxelSource {
  template <class Sink>
  VOXNEAR_DEVICE void operator()(std::int64_t run, Sink& sink) const {
    reader.read(run, [&](std::int64_t /*row*/, std::int32_t member, const Voxel& voxel) {
      if (!voxel.valid()) return;
      const auto [x, y, z] = voxel.at;
      sink.add_word(Leaf::holding(member, x, y, z), x & 7,
                    std::uint64_t{1} << ((y & 7) * 8 + (z & 7)));
    });
  }

  VoxelReader<T> reader;
};

LeafTable from_positions(Context& context, const Positions& positions) {
  Executor executor(context);
  return visit_dtype<std::int32_t, std::int64_t, float, double>(
      positions.array.dtype(), [&]<class T>(T) {
        const Box bounds =
            std::is_integral_v<T>
                ? checked_bounds<T>(executor, positions, 0, "ijk", "coordinates must fit in int32")
                : checked_bounds<T>(executor, positions, 0, "points",
                                    "its voxel's coordinates must fit in int32; use a larger "
                                    "voxel_size or a nearer origin");
        const VoxelReader<T> reader(positions);
        return build(executor, "from positions",
                     {positions.splits.members, bounds, reader.runs(), positions.splits.rows},
                     VoxelSource<T>{reader});
      });
}

template <class T>
void look_up(Executor& executor, GridView grid, VoxelReader<T> reader, RowOutput rows) {
  executor.for_each("lookup", reader.runs(), [=] VOXNEAR_DEVICE(std::int64_t run) {
    reader.read(run, [&](std::int64_t row, std::int32_t member, const Voxel& voxel) {
      rows.set(row,
               voxel.valid() ? grid.lookup(member, voxel.at[0], voxel.at[1], voxel.at[2]) : -1);
    });
  });
}

void lookup(Context& context, const LeafTable& table, const Positions& positions, RowOutput rows) {
  Executor executor(context);
  visit_dtype<std::int32_t, std::int64_t, float, double>(positions.array.dtype(), [&]<class T>(T) {
    look_up(executor, table.lookup_view(), VoxelReader<T>(positions), rows);
  });
}

const Implements build_registration(from_positions_op, from_positions);
const Implements lookup_registration(lookup_op, lookup);

}  // namespace
}  // namespace voxnear::detail
