// One step of dilation or erosion, as shifts of mask words.

#include "grid/kernels/builder.h"
#include "grid/ops.h"

namespace voxnear::detail {
namespace {

constexpr std::uint64_t kLastColumn = kFirstColumn << 7;

// A word is a plane of 8 x 8 voxels. These give what it covers of the plane `d` leaves away (-1, 0
// or 1) along one axis, after growing by one voxel along that axis.

VOXNEAR_DEVICE std::uint64_t grow_z(std::uint64_t word, int d) {
  if (d < 0) return (word & kFirstColumn) << 7;
  if (d > 0) return (word & kLastColumn) >> 7;
  return word | (word & ~kLastColumn) << 1 | (word & ~kFirstColumn) >> 1;
}

VOXNEAR_DEVICE std::uint64_t grow_y(std::uint64_t word, int d) {
  if (d < 0) return word << 56;
  if (d > 0) return word >> 56;
  return word | word << 8 | word >> 8;
}

/// What one step from a leaf covers of the three leaves along x at (dy, dz).
struct Growth {
  std::uint64_t below;  ///< the last word of the leaf at dx = -1
  LeafMask level;
  std::uint64_t above;  ///< the first word of the leaf at dx = 1
};

/// A neighbourhood is three planes: a square or a cross in the voxel's own, and a square, a cross
/// or a point on each side.
VOXNEAR_DEVICE Growth grow(const LeafMask& mask, int dy, int dz, int connectivity) {
  Growth growth;
  std::uint64_t side[8];
  VOXNEAR_UNROLL
  for (int x = 0; x < 8; ++x) {
    const std::uint64_t word = mask.words[x];
    const std::uint64_t square = grow_y(grow_z(word, dz), dy);
    const std::uint64_t cross = (dy == 0 ? grow_z(word, dz) : 0) | (dz == 0 ? grow_y(word, dy) : 0);
    const std::uint64_t point = dy == 0 && dz == 0 ? word : 0;
    growth.level.words[x] = connectivity == 6 ? cross : square;
    side[x] = connectivity == 6 ? point : connectivity == 18 ? cross : square;
  }
  VOXNEAR_UNROLL
  for (int x = 0; x < 8; ++x) {
    growth.level.words[x] |= (x > 0 ? side[x - 1] : 0) | (x < 7 ? side[x + 1] : 0);
  }
  growth.below = side[0];
  growth.above = side[7];
  return growth;
}

/// The leaf at an offset. Past the end of int32 it wraps, but no piece goes there: the caller has
/// checked the bounds.
VOXNEAR_DEVICE Leaf beside(const Leaf& leaf, int dx, int dy, int dz) {
  const auto step = [](std::int32_t at, int d) {
    return static_cast<std::int32_t>(at + std::int64_t{8} * d);
  };
  return {step(leaf.x, dx), step(leaf.y, dy), step(leaf.z, dz), leaf.member};
}

struct DilationSource {
  template <class Sink>
  VOXNEAR_DEVICE void operator()(std::int64_t i, Sink& sink) const {
    const Leaf leaf = table.leaves[i];
    const LeafMask mask = table.masks[i];
    VOXNEAR_UNROLL
    for (int column = 0; column < 9; ++column) {
      const int dy = column / 3 - 1;
      const int dz = column % 3 - 1;
      if (grow_y(grow_z(flatten(mask), dz), dy) == 0) continue;
      const Growth growth = grow(mask, dy, dz, connectivity);
      sink.add_word(beside(leaf, -1, dy, dz), 7, growth.below);
      sink.add(beside(leaf, 0, dy, dz), growth.level);
      sink.add_word(beside(leaf, 1, dy, dz), 0, growth.above);
    }
  }

  TableView table;
  int connectivity;
};

LeafTable dilate(Context& context, const LeafTable& table, int connectivity, const Box& bounds) {
  Executor executor(context);
  return build(executor, "dilate", {table.members(), bounds, table.leaves(), 16 * table.leaves()},
               DilationSource{table.view(), connectivity});
}

// A voxel survives unless the dilated background covers it.
LeafTable erode(Context& context, const LeafTable& table, int connectivity) {
  Executor executor(context);
  const TableView own = table.view();
  const GridView grid = table.lookup_view();
  return rebuild(executor, "erode", table, [=] VOXNEAR_DEVICE(std::int64_t i) {
    const Leaf leaf = own.leaves[i];
    LeafMask mask = own.masks[i];
    // The leaf itself comes first: it alone empties a thin surface.
    for (int turn = 0; turn < 27 && !is_empty(mask); ++turn) {
      const int dx = (turn / 9 + 1) % 3 - 1;
      const int dy = (turn / 3 + 1) % 3 - 1;
      const int dz = (turn + 1) % 3 - 1;
      const std::int32_t from =
          find_leaf(grid, leaf.member, leaf.x - std::int64_t{8} * dx, leaf.y - std::int64_t{8} * dy,
                    leaf.z - std::int64_t{8} * dz);
      LeafMask background = from < 0 ? LeafMask{} : own.masks[from];
      VOXNEAR_UNROLL
      for (std::uint64_t& word : background.words) word = ~word;
      const Growth growth = grow(background, dy, dz, connectivity);
      if (dx < 0) mask.words[7] &= ~growth.below;
      if (dx > 0) mask.words[0] &= ~growth.above;
      VOXNEAR_UNROLL
      for (int x = 0; x < 8; ++x)
        mask.words[x] &= dx == 0 ? ~growth.level.words[x] : ~std::uint64_t{0};
    }
    return mask;
  });
}

const Implements dilate_registration(dilate_op, dilate);
const Implements erode_registration(erode_op, erode);

}  // namespace
}  // namespace voxnear::detail
