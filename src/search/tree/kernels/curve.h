#pragma once

// The order of the BVH's points: by member, then by part, then along the part's Hilbert curve.
//
// A curve over the bounding box has too few cells where it matters as soon as there is one far
// outlier, or clusters far apart. So planes cut each member into as many *parts* as its data needs
// (partition.h). Each part has a cubic *frame* of cells, and places the points outside that on a
// logarithmic scale. The order decides only speed, never results.

#include <algorithm>
#include <cstdint>

#include "backend/executor.h"
#include "primitives/splits.h"
#include "search/common/geometry.h"
#include "search/common/numbers.h"

namespace voxnear::detail::search::tree {

/// How the 64 bits of a key are spent.
struct KeyFormat {
  /// One bit marks the points outside a frame. The others let eight parts keep all their cells.
  static constexpr int kSpareBits = 4;

  /// Enough cells to give each point of a surface its own, with room to spare. Every 8 bits cost a
  /// pass of the sort.
  static KeyFormat choose(std::int64_t members, std::int64_t largest_member) {
    const int member_bits = bits_for(members);
    const int wanted = std::max(6, 2 + (bits_for(largest_member) + 3) / 4 * 2);
    const int available = (64 - kSpareBits - member_bits) / (2 * kAxes) * 2;
    return {std::min(wanted, available), member_bits};
  }

  [[nodiscard]] VOXNEAR_HOST_DEVICE int member_shift() const {
    return kAxes * axis_bits + kSpareBits;
  }
  [[nodiscard]] VOXNEAR_HOST_DEVICE std::uint64_t last_key() const {
    return (std::uint64_t{1} << member_shift()) - 1;
  }
  [[nodiscard]] int bits() const { return member_shift() + member_bits; }

  int axis_bits;  ///< even, and at most 18
  int member_bits;
};

template <class T>
struct Frame {
  Point<T> center;
  T cells_per_unit;

  /// Whether the point is inside; if so, this gives its cell.
  VOXNEAR_DEVICE bool locate(const Point<T>& point, int axis_bits,
                             std::uint32_t (&cell)[kAxes]) const {
    // In binary this ends in 0101..., far from the cuts of every level. A cut through the centre
    // would split a noisy floor or wall into two layers whose boxes overlap.
    constexpr T kCenterAt = T{11} / 24;
    const T cells = static_cast<T>(1 << axis_bits);
    VOXNEAR_UNROLL
    for (int axis = 0; axis < kAxes; ++axis) {
      const T at = (point.axis[axis] - center.axis[axis]) * cells_per_unit + kCenterAt * cells;
      if (!(at >= 0 && at < cells)) return false;
      cell[axis] = static_cast<std::uint32_t>(static_cast<int>(at));
    }
    return true;
  }

  /// A cell for any point, on a scale that spans 32 doublings of the frame in each direction.
  VOXNEAR_DEVICE void locate_outside(const Point<T>& point, int axis_bits,
                                     std::uint32_t (&cell)[kAxes]) const {
    constexpr int kScaleBits = 28;  // of a float: its mantissa, and five of its exponent
    const std::uint32_t half = 1U << (axis_bits - 1);
    VOXNEAR_UNROLL
    for (int axis = 0; axis < kAxes; ++axis) {
      const T offset = point.axis[axis] - center.axis[axis];
      const T frames = minimum(absolute(offset) * cells_per_unit / static_cast<T>(half), T{4e9});
      const auto logarithm = bit_cast<std::uint32_t>(static_cast<float>(frames) + 1.0F) -
                             bit_cast<std::uint32_t>(1.0F);
      const std::uint32_t steps = logarithm >> (kScaleBits - (axis_bits - 1));
      cell[axis] = offset < 0 ? half - 1 - steps : half + steps;
    }
  }
};

/// A node of a member's partition. The root comes first.
template <class T>
struct Part {
  /// The first of two neighbouring nodes, or 0 if this part is not cut.
  int children = 0;
  int axis = 0;
  T cut = 0;
  Frame<T> frame = {{}, 1};
  /// The part's range of the member's samples. It has the same share of the keys.
  int first = 0;
  int size = 0;
  std::uint64_t keys_per_sample = 0;

  /// An index would move the point out of a GPU's registers, and a CPU would mispredict a choice.
  [[nodiscard]] VOXNEAR_DEVICE T along(const Point<T>& point) const {
    if (!Executor::kIsGpu) return point.axis[axis];
    return axis == 0 ? point.axis[0] : axis == 1 ? point.axis[1] : point.axis[2];
  }

  /// Which child a point belongs to.
  [[nodiscard]] VOXNEAR_DEVICE int side_of(const Point<T>& point) const {
    return along(point) > cut ? 1 : 0;
  }

  [[nodiscard]] VOXNEAR_DEVICE std::uint64_t keys() const { return size * keys_per_sample; }
};

/// The Hilbert curve as a state machine that takes two bits of each axis at a step. A state is the
/// corner at which the curve enters a cube and the axis along which it will have moved on leaving.
struct HilbertSteps {
  static constexpr int kStates = 8 * kAxes;

  /// At `64 state + xxyyzz`: `64 next state + the six bits of the code`.
  std::uint16_t step[kStates * 64] = {};

  constexpr HilbertSteps() {
    constexpr int kRankOfGray[8] = {0, 1, 3, 2, 7, 6, 4, 5};
    constexpr int kEntry[8] = {0, 0, 0, 3, 3, 6, 6, 5};
    constexpr int kTurn[8] = {0, 1, 1, 2, 2, 1, 1, 0};
    const auto rotate = [](int bits, int by) { return ((bits << by) | (bits >> (3 - by))) & 7; };
    for (int i = 0; i < kStates * 64; ++i) {
      int corner = i / 64 / kAxes;
      int axis = i / 64 % kAxes;
      int code = 0;
      for (int bit = 1; bit >= 0; --bit) {
        const int octant = (i >> (4 + bit) & 1) << 2 | (i >> (2 + bit) & 1) << 1 | (i >> bit & 1);
        const int rank = kRankOfGray[rotate(octant ^ corner, 2 - axis)];
        corner ^= rotate(kEntry[rank], axis + 1);
        axis = (axis + kTurn[rank] + 1) % kAxes;
        code = code << 3 | rank;
      }
      step[i] = static_cast<std::uint16_t>((corner * kAxes + axis) * 64 + code);
    }
  }
};

// As a function's own static, nvcc 13.0 would silently leave it zero.
VOXNEAR_DEVICE constexpr HilbertSteps kSteps{};

/// A cell on its way along the curve, from the top level down.
struct HilbertWalk {
  VOXNEAR_DEVICE void start(const std::uint32_t (&cell)[kAxes], int axis_bits, bool inside) {
    rest = (std::uint64_t{cell[0]} << 40 | std::uint64_t{cell[1]} << 20 | cell[2])
           << (24 - axis_bits);
    code = inside ? 0 : 1;
    step = 0;
  }

  /// Takes two levels. The product puts each axis's top two bits side by side.
  VOXNEAR_DEVICE void advance() {
    const std::uint64_t digits = (rest & 0xC0000C0000C00000) * 0x1000040001 >> 58;
    step = kSteps.step[(step & ~63U) | static_cast<std::uint32_t>(digits)];
    code = code << 6 | (step & 63);
    rest <<= 2;
  }

  std::uint64_t rest;  ///< the axes' remaining bits, 20 apart from the top down
  std::uint64_t code;  ///< whether the cell is outside its frame, and then the levels taken
  std::uint32_t step;
};

/// The curves of all members.
template <class T>
struct Curve {
  /// One point in this many is sampled. A cluster needs about two samples to get its own part, so
  /// one that gets none has at most about twice this many points, whatever the number of clusters.
  static constexpr int kRowsPerSample = 512;

  Curve(SplitsView splits, std::int64_t largest_member)
      : splits(splits),
        format(KeyFormat::choose(splits.members, largest_member)),
        // Enough to find a small member's extent, as far as the members' mean size affords it.
        extra_samples(std::clamp<std::int64_t>(splits.rows / splits.members / kWidth, 2, 16)) {}

  /// Where a member's samples start among those of all. It has room for twice as many parts.
  [[nodiscard]] VOXNEAR_DEVICE std::int64_t first_sample(std::int64_t member) const {
    return (splits.begin(member) >> sample_shift) + member * extra_samples;
  }

  [[nodiscard]] std::int64_t samples() const {
    return (splits.rows >> sample_shift) + splits.members * extra_samples;
  }

  /// The keys of some points of one member. Those that are not finite go last in it. Each key is a
  /// chain of dependent loads, which a CPU overlaps by taking several in step.
  template <int kCount>
  VOXNEAR_DEVICE void find_keys(const Point<T> (&points)[kCount], std::int64_t member,
                                std::uint64_t (&keys)[kCount]) const {
    const Part<T>* root = parts + 2 * first_sample(member);
    int found[kCount] = {};
    for (int more = root->children; more != 0;) {
      more = 0;
      for (int i = 0; i < kCount; ++i) {
        const Part<T>& part = root[found[i]];
        // Children come after their parent, so a point that has arrived stays, without a branch.
        const int side = part.side_of(points[i]) & (part.children != 0 ? 1 : 0);
        found[i] = maximum(found[i], part.children + side);
        more |= root[found[i]].children;
      }
    }

    HilbertWalk walks[kCount];
    for (int i = 0; i < kCount; ++i) {
      const Frame<T>& frame = root[found[i]].frame;
      std::uint32_t cell[kAxes];
      const bool inside = frame.locate(points[i], format.axis_bits, cell);
      if (!inside) frame.locate_outside(points[i], format.axis_bits, cell);
      walks[i].start(cell, format.axis_bits, inside);
    }
    for (int level = 0; level < format.axis_bits; level += 2) {
      VOXNEAR_UNROLL
      for (HilbertWalk& walk : walks) walk.advance();
    }

    for (int i = 0; i < kCount; ++i) {
      const Part<T>& part = root[found[i]];
      const std::uint64_t fraction = walks[i].code << (63 - kAxes * format.axis_bits);
      const std::uint64_t key =
          part.first * part.keys_per_sample + multiply_high(fraction, part.keys());
      keys[i] = static_cast<std::uint64_t>(member) << format.member_shift() |
                (points[i].finite() ? key : format.last_key());
    }
  }

  SplitsView splits;
  KeyFormat format;
  std::int64_t extra_samples;
  int sample_shift = bits_for(kRowsPerSample);  ///< one row in 2^this is a sample
  Part<T>* parts = nullptr;
};

}  // namespace voxnear::detail::search::tree
