// One step of dilation or erosion, as shifts of mask words.

#include "grid/builder/kernels/builder.h"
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

/// A neighbourhood is three planes: a square or a cross in the voxel's own, and a square, a cross
/// or a point on each side.
struct Stencil {
  /// What one step covers of a plane of the leaf at (dy, dz), from `own`, the voxels at its x, and
  /// `sides`, those at the x before and after.
  [[nodiscard]] VOXNEAR_DEVICE std::uint64_t cover(std::uint64_t own, std::uint64_t sides, int dy,
                                                   int dz) const {
    const std::uint64_t squares = connectivity == 26 ? own | sides : connectivity == 18 ? own : 0;
    const std::uint64_t crosses = connectivity == 18 ? sides : own;
    std::uint64_t covered = grow_y(grow_z(squares, dz) | (dz == 0 ? crosses : 0), dy);
    if (dy == 0 && connectivity != 26) covered |= grow_z(crosses, dz) | (dz == 0 ? sides : 0);
    return covered;
  }

  /// The same for plane x of the leaf at (0, dy, dz).
  [[nodiscard]] VOXNEAR_DEVICE std::uint64_t cover(const LeafMask& mask, int x, int dy,
                                                   int dz) const {
    const std::uint64_t sides = (x > 0 ? mask.words[x - 1] : 0) | (x < 7 ? mask.words[x + 1] : 0);
    return cover(mask.words[x], sides, dy, dz);
  }

  int connectivity;
};

/// The leaf at an offset. Past the end of int32 it wraps, but no piece goes there: the caller has
/// checked the bounds.
VOXNEAR_DEVICE Leaf beside(const Leaf& leaf, int dx, int dy, int dz) {
  const auto step = [](std::int32_t at, int d) {
    return static_cast<std::int32_t>(at + std::int64_t{8} * d);
  };
  return {step(leaf.x, dx), step(leaf.y, dy), step(leaf.z, dz), leaf.member};
}

struct DilationSource {
  // Flattened, so that each column's shifts are constants.
  template <class Sink>
  [[gnu::flatten]] VOXNEAR_DEVICE void operator()(std::int64_t i, Sink& sink) const {
    const Leaf leaf = table.leaves[i];
    const LeafMask mask = table.masks[i];
    const std::uint64_t plane = flatten(mask);
    VOXNEAR_UNROLL
    for (int column = 0; column < 9; ++column) {
      const int dy = column / 3 - 1;
      const int dz = column % 3 - 1;
      if (step.cover(plane, 0, dy, dz) == 0) continue;
      sink.add_word(beside(leaf, -1, dy, dz), 7, step.cover(0, mask.words[0], dy, dz));
      sink.add_lazily(beside(leaf, 0, dy, dz), [&](int x) { return step.cover(mask, x, dy, dz); });
      sink.add_word(beside(leaf, 1, dy, dz), 0, step.cover(0, mask.words[7], dy, dz));
    }
  }

  TableView table;
  Stencil step;
};

LeafTable dilate(Context& context, const LeafTable& table, int connectivity, const Box& bounds) {
  Executor executor(context);
  return build(executor, "dilate", {table.members(), bounds, table.leaves(), 16 * table.leaves()},
               DilationSource{table.view(), {connectivity}});
}

// A voxel survives unless the dilated background covers it.
LeafTable erode(Context& context, const LeafTable& table, int connectivity) {
  Executor executor(context);
  const TableView own = table.view();
  const GridView grid = table.lookup_view();
  const Stencil step{connectivity};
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
      if (dx < 0) mask.words[7] &= ~step.cover(0, background.words[0], dy, dz);
      if (dx > 0) mask.words[0] &= ~step.cover(0, background.words[7], dy, dz);
      if (dx != 0) continue;
      VOXNEAR_UNROLL
      for (int x = 0; x < 8; ++x) mask.words[x] &= ~step.cover(background, x, dy, dz);
    }
    return mask;
  });
}

const Implements dilate_registration(dilate_op, dilate);
const Implements erode_registration(erode_op, erode);

}  // namespace
}  // namespace voxnear::detail
