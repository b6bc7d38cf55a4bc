// Grids from callers' leaves, and from dense arrays.

#include "core/checks.h"
#include "grid/builder/kernels/builder.h"
#include "grid/builder/kernels/positions.h"

namespace voxnear::detail {
namespace {

template <class T>
struct LeafSource {
  template <class Sink>
  VOXNEAR_DEVICE void operator()(std::int64_t run, Sink& sink) const {
    origins.read(run, [&](std::int64_t row, std::int32_t member, const Voxel& origin) {
      LeafMask mask;  // the caller's words need not be aligned as a mask is
      VOXNEAR_UNROLL
      for (int x = 0; x < 8; ++x) mask.words[x] = words[8 * row + x];
      sink.add({origin.at[0], origin.at[1], origin.at[2], member}, mask);
    });
  }

  VoxelReader<T> origins;
  const std::uint64_t* words;
};

LeafTable from_leaves(Context& context, const AnyView& origins, const std::uint64_t* masks,
                      const SplitsView& splits) {
  Executor executor(context);
  const Positions positions{origins, splits, {}};
  return visit_dtype<std::int32_t, std::int64_t>(origins.dtype(), [&]<class T>(T) {
    const VoxelReader<T> reader(positions);
    const Box bounds =
        checked_box<T>(context, bound_rows(executor, reader, 7), positions, "origins",
                       "origins must be multiples of 8 that fit in int32");
    return build(executor, "from leaves", {splits.members, bounds, reader.runs(), 8 * splits.rows},
                 LeafSource<T>{reader, masks});
  });
}

/// One item for each row of 8 x 8 voxels, z fastest, so that neighbouring lanes read on.
struct DenseSource {
  template <class Sink>
  VOXNEAR_DEVICE void operator()(std::int64_t item, Sink& sink) const {
    const std::int64_t z = item % leaves_z * 8;
    const std::int64_t y = item / leaves_z % leaves_y * 8;
    const std::int64_t plane = item / leaves_z / leaves_y;
    const auto rows = static_cast<int>(minimum<std::int64_t>(8, size_y - y));
    const auto columns = static_cast<int>(minimum<std::int64_t>(8, size_z - z));
    std::uint64_t bits = 0;
    for (int row = 0; row < rows; ++row) {
      const std::uint8_t* line = active + (plane * size_y + y + row) * size_z + z;
      for (int column = 0; column < columns; ++column) {
        bits |= std::uint64_t{line[column] != 0} << (8 * row + column);
      }
    }
    const auto x = static_cast<std::int32_t>(plane % size_x);
    sink.add_word(Leaf::holding(static_cast<std::int32_t>(plane / size_x), x,
                                static_cast<std::int32_t>(y), static_cast<std::int32_t>(z)),
                  x & 7, bits);
  }

  const std::uint8_t* active;
  std::int64_t size_x, size_y, size_z;
  std::int64_t leaves_y = (size_y + 7) / 8;
  std::int64_t leaves_z = (size_z + 7) / 8;
};

LeafTable from_dense(Context& context, const AnyView& mask) {
  Executor executor(context);
  const Shape& shape = mask.shape();
  const DenseSource source{static_cast<const std::uint8_t*>(mask.data()), shape[1], shape[2],
                           shape[3]};
  const std::int64_t words = shape[0] * shape[1] * source.leaves_y * source.leaves_z;
  const auto last = [&](int axis) { return static_cast<std::int32_t>(shape[axis] - 1); };
  return build(executor, "from dense",
               {shape[0], {{0, 0, 0}, {last(1), last(2), last(3)}}, words, words}, source);
}

const Implements leaves_registration(from_leaves_op, from_leaves);
const Implements dense_registration(from_dense_op, from_dense);

}  // namespace
}  // namespace voxnear::detail
