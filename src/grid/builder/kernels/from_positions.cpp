// Grids from points and from coordinates, and the look-up that inverts them.

#include "core/checks.h"
#include "grid/builder/kernels/builder.h"
#include "grid/builder/kernels/condensed_rows.h"
#include "grid/builder/kernels/positions.h"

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
        const VoxelReader<T> reader(positions);
        const auto build_within = [&](const RowBounds& bounds, auto source) {
          const Box box =
              std::is_integral_v<T>
                  ? checked_box<T>(context, bounds, positions, "ijk",
                                   "coordinates must fit in int32")
                  : checked_box<T>(context, bounds, positions, "points",
                                   "its voxel's coordinates must fit in int32; use a larger "
                                   "voxel_size or a nearer origin");
          return build(executor, "from positions",
                       {positions.splits.members, box, reader.runs(), positions.splits.rows},
                       source);
        };
        if constexpr (Executor::kIsGpu) {
          return build_within(bound_rows(executor, reader, 0), VoxelSource<T>{reader});
        } else {
          const CondensedRows rows = condense(context, positions);
          return build_within(rows.bounds, rows.source(VoxelSource<T>{reader}));
        }
      });
}

/// A look-up is a chain of cache misses. A GPU hides them behind other lanes; a CPU starts those of
/// a whole run together. Each query is a voxel and its member. GCC drops calls to a function that
/// only prefetches, so this one is inlined.
[[gnu::always_inline]] VOXNEAR_DEVICE inline void prefetch([[maybe_unused]] const TableView& table,
                                                           [[maybe_unused]] const Leaf* queries,
                                                           [[maybe_unused]] int count) {
  if constexpr (!Executor::kIsGpu) {
    if (table.leaf_count == 0) return;
    const std::int32_t* homes[VoxelReader<int>::kRunRows];
    for (int i = 0; i < count; ++i) {
      // The hash ignores the low three bits.
      homes[i] = table.slots + queries[i].home_slot(table.slot_count());
      __builtin_prefetch(homes[i]);
    }
    for (int i = 0; i < count; ++i) {
      const std::int32_t leaf = maximum(0, *homes[i]);
      __builtin_prefetch(table.leaves + leaf);
      __builtin_prefetch(table.masks + leaf);
      __builtin_prefetch(table.rows + leaf);
    }
  }
}

template <class T>
void look_up(Executor& executor, const LeafTable& source, VoxelReader<T> reader, RowOutput rows) {
  const TableView table = source.view();
  const GridView grid = source.lookup_view();
  executor.for_each("lookup", reader.runs(), [=] VOXNEAR_DEVICE(std::int64_t run) {
    const auto answer = [&](std::int64_t row, const Leaf& query) {
      rows.set(row, grid.lookup(query.member, query.x, query.y, query.z));
    };
    Leaf queries[VoxelReader<T>::kRunRows];
    int count = 0;
    reader.read(run, [&](std::int64_t row, std::int32_t member, const Voxel& voxel) {
      const Leaf query{voxel.at[0], voxel.at[1], voxel.at[2], voxel.valid() ? member : -1};
      Executor::kIsGpu ? answer(row, query) : void(queries[count++] = query);
    });
    prefetch(table, queries, count);
    for (int i = 0; i < count; ++i) answer(VoxelReader<T>::row_of(run, i), queries[i]);
  });
}

void lookup(Context& context, const LeafTable& table, const Positions& positions, RowOutput rows) {
  Executor executor(context);
  visit_dtype<std::int32_t, std::int64_t, float, double>(positions.array.dtype(), [&]<class T>(T) {
    look_up(executor, table, VoxelReader<T>(positions), rows);
  });
}

const Implements build_registration(from_positions_op, from_positions);
const Implements lookup_registration(lookup_op, lookup);

}  // namespace
}  // namespace voxnear::detail
