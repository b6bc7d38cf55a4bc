// One side of a relation from the other, on whole masks: refining, coarsening, and the topologies
// of convolutions.

#include "grid/builder/kernels/builder.h"
#include "grid/ops.h"

namespace voxnear::detail {
namespace {

// By 2, which networks and pyramids use most, a few shifts do it.

/// The 4 x 4 voxels in a plane's low corner, each as 2 x 2.
VOXNEAR_DEVICE std::uint64_t double_plane(std::uint64_t word) {
  word &= 0x0F0F0F0F;
  word = (word | word << 16) & 0x0000FFFF0000FFFF;
  word = (word | word << 8) & 0x00FF00FF00FF00FF;
  word = (word | word << 2) & 0x0033003300330033;
  word = (word | word << 1) & 0x0055005500550055;
  return word * 0x0303;
}

/// The inverse: each 2 x 2 voxels as one, in the plane's low corner.
VOXNEAR_DEVICE std::uint64_t halve_plane(std::uint64_t word) {
  word |= word >> 8;
  word = (word | word >> 1) & 0x0055005500550055;
  word = (word | word >> 1) & 0x0033003300330033;
  word = (word | word >> 2) & 0x000F000F000F000F;
  word = (word | word >> 8) & 0x0000FFFF0000FFFF;
  return (word | word >> 16) & 0xFFFFFFFF;
}

/// One item for each octant of a leaf.
struct DoublingSource {
  template <class Sink>
  VOXNEAR_DEVICE void operator()(std::int64_t item, Sink& sink) const {
    const int x = static_cast<int>(item) & 4;
    const int y = static_cast<int>(item & 2) * 2;
    const int z = static_cast<int>(item & 1) * 4;
    const std::uint64_t* words = table.masks[item / 8].words + x;
    const int shift = 8 * y + z;
    if (((words[0] | words[1] | words[2] | words[3]) >> shift & 0x0F0F0F0F) == 0) return;
    const Leaf leaf = table.leaves[item / 8];
    sink.add_lazily({2 * (leaf.x + x), 2 * (leaf.y + y), 2 * (leaf.z + z), leaf.member},
                    [&](int fine) { return double_plane(words[fine / 2] >> shift); });
  }

  TableView table;
};

struct HalvingSource {
  template <class Sink>
  VOXNEAR_DEVICE void operator()(std::int64_t i, Sink& sink) const {
    const Leaf leaf = table.leaves[i];
    sink.add_lazily(Leaf::holding(leaf.member, leaf.x / 2, leaf.y / 2, leaf.z / 2), [&](int x) {
      const std::uint64_t* fine = table.masks[i].words + x % 4 * 2;
      const int shift = (leaf.y & 8) * 4 + (leaf.z & 8) / 2;
      const std::uint64_t word = halve_plane(fine[0] | fine[1]) << shift;
      return (leaf.x & 8) == x / 4 * 8 ? word : 0;
    });
  }

  TableView table;
};

LeafTable octave(Context& context, const LeafTable& table, Side side, const Box& bounds) {
  Executor executor(context);
  const std::int64_t leaves = table.leaves();
  if (side == Side::coarse) {
    return build<Fill::by_word>(executor, "halve", {table.members(), bounds, leaves, 4 * leaves},
                                HalvingSource{table.view()});
  }
  return build(executor, "double",
               {table.members(), bounds, 8 * leaves, 32 * leaves, /*disjoint=*/true},
               DoublingSource{table.view()});
}

// Any other relation is, between two leaves, one 8 x 8 matrix of bits for each axis.

/// Exchanges bits `8 * i + j` and `8 * j + i`.
VOXNEAR_DEVICE std::uint64_t transpose(std::uint64_t matrix) {
  const auto swap = [&](std::uint64_t bits, int distance) {
    const std::uint64_t differ = (matrix ^ matrix >> distance) & bits;
    matrix ^= differ | differ << distance;
  };
  swap(0x00AA00AA00AA00AA, 7);
  swap(0x0000CCCC0000CCCC, 14);
  swap(0x00000000F0F0F0F0, 28);
  return matrix;
}

/// A byte with the bits below `end`, which may lie outside it.
VOXNEAR_DEVICE std::uint32_t bits_below(std::int64_t end) {
  return (1U << minimum<std::int64_t>(8, maximum<std::int64_t>(0, end))) - 1;
}

/// A byte with the bits that are a multiple of `step` from `first`.
VOXNEAR_DEVICE std::uint32_t bits_in_step(std::int64_t first, std::int64_t step) {
  if (step == 1) return 0xFF;
  std::uint32_t bits = 0;
  for (std::int64_t bit = (first % step + step) % step; bit < 8; bit += step) bits |= 1U << bit;
  return bits;
}

/// Bit `8 * c + f` says whether voxel `coarse + c` reaches voxel `fine + f`.
VOXNEAR_DEVICE std::uint64_t reach_matrix(const AxisRelation& axis, std::int64_t coarse,
                                          std::int64_t fine) {
  std::uint64_t matrix = 0;
  std::int64_t first = axis.first_fine(coarse) - fine;
  VOXNEAR_UNROLL
  for (int c = 0; c < 8; ++c, first += axis.stride) {
    const std::uint32_t spanned = bits_below(first + axis.span()) & ~bits_below(first);
    matrix |= std::uint64_t{spanned & bits_in_step(first, axis.dilation)} << (8 * c);
  }
  return matrix;
}

/// One item for each leaf and each leaf that it may reach.
struct RelationSource {
  template <class Sink>
  VOXNEAR_DEVICE void operator()(std::int64_t item, Sink& sink) const {
    const std::int64_t choices = reached[0] * reached[1] * reached[2];
    const Leaf leaf = table.leaves[item / choices];
    const LeafMask mask = table.masks[item / choices];
    const std::int32_t from[3] = {leaf.x, leaf.y, leaf.z};

    // In these matrices, byte i has the source voxels that reach the target's voxel i.
    std::uint64_t sources[3];
    std::int32_t to[3];
    auto choice = static_cast<std::uint32_t>(item % choices);
    VOXNEAR_UNROLL
    for (int axis = 2; axis >= 0; --axis) {
      const AxisRelation& r = relation.axes[axis];
      const auto count = static_cast<std::uint32_t>(reached[axis]);
      const std::int64_t target = target_of(r, from[axis], choice % count, count);
      choice /= count;
      sources[axis] = side == Side::coarse ? reach_matrix(r, target, from[axis])
                                           : transpose(reach_matrix(r, from[axis], target));
      const std::uint32_t inside =
          bits_below(bounds.high[axis] - target + 1) & ~bits_below(bounds.low[axis] - target);
      sources[axis] &= transpose(inside) * 0xFF;
      if (sources[axis] == 0) return;
      to[axis] = static_cast<std::int32_t>(target);
    }

    const std::uint32_t xs = fold_bytes(sources[0]);
    const std::uint64_t ys = transpose(fold_bytes(sources[1]));
    std::uint64_t used = 0;
    VOXNEAR_UNROLL
    for (int x = 0; x < 8; ++x) used |= (xs >> x & 1) != 0 ? mask.words[x] : 0;
    if ((used & ys * fold_bytes(sources[2])) == 0) return;
    sink.add_lazily({to[0], to[1], to[2], leaf.member},
                    [&](int x) { return apply(sources, mask, x); });
  }

  /// The origin of one of the `count` leaves that the leaf at `from` may reach along an axis.
  [[nodiscard]] VOXNEAR_DEVICE std::int64_t target_of(const AxisRelation& axis, std::int64_t from,
                                                      std::uint32_t choice,
                                                      std::uint32_t count) const {
    if (side == Side::coarse) return (axis.first_coarse(from) & ~7) + std::int64_t{8} * choice;
    // A long stride leaves gaps, so then each voxel has its own choices.
    if (count == 8 * leaves_spanned(axis.span()) &&
        count < leaves_spanned(7 * axis.stride + axis.span())) {
      return (axis.first_fine(from + choice % 8) & ~7) + std::int64_t{8} * (choice / 8);
    }
    return (axis.first_fine(from) & ~7) + std::int64_t{8} * choice;
  }

  /// The target's plane x. Multiplying a row or column by a pattern of single bits copies it to
  /// each, without carries.
  VOXNEAR_DEVICE static std::uint64_t apply(const std::uint64_t (&sources)[3], const LeafMask& mask,
                                            int x) {
    const std::uint64_t z_targets = transpose(sources[2]);
    std::uint64_t plane = 0;
    VOXNEAR_UNROLL
    for (int i = 0; i < 8; ++i) plane |= (sources[0] >> (8 * x + i) & 1) != 0 ? mask.words[i] : 0;
    if (plane == 0) return 0;
    std::uint64_t rows = 0;
    for (int y = 0; y < 8; ++y)
      rows |= (plane >> (8 * y) & 0xFF) * (sources[1] >> y & kFirstColumn);
    std::uint64_t result = 0;
    for (int z = 0; z < 8; ++z) {
      result |= (rows >> z & kFirstColumn) * (z_targets >> (8 * z) & 0xFF);
    }
    return result;
  }

  TableView table;
  Relation relation;
  Side side;
  Box bounds;
  std::int64_t reached[3];
};

LeafTable resample(Context& context, const LeafTable& table, const Relation& relation, Side side,
                   const Box& bounds) {
  Executor executor(context);
  RelationSource source{table.view(), relation, side, bounds, {}};
  std::int64_t items = table.leaves();
  for (int axis = 0; axis < 3; ++axis) {
    items *= source.reached[axis] = leaves_reached(relation.axes[axis], side);
  }
  return build(executor, "resample", {table.members(), bounds, items, items}, source);
}

const Implements octave_registration(octave_op, octave);
const Implements resample_registration(resample_op, resample);

}  // namespace
}  // namespace voxnear::detail
