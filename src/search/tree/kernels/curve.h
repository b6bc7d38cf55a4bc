#pragma once

// The order of the BVH's points: by member, then by frame, then along the frame's Hilbert curve.
//
// A curve over the bounding box has too few cells where it matters as soon as there is one far
// outlier, or clusters far apart. So each member gets a few cubic frames, chosen from a sample: the
// first is centred where the sample is densest and has cells that suit that density, the next does
// the same for what is left outside, and so on. Points outside them all are placed on a logarithmic
// scale. The order decides only speed, never results.

#include <bit>
#include <cstdint>

#include "backend/executor.h"
#include "search/common/geometry.h"

namespace voxnear::detail::search::tree {

inline constexpr int kFrameBits = 4;
inline constexpr int kMostFrames = (1 << kFrameBits) - 1;  ///< the last number means "outside"

/// How the 64 bits of a key are spent.
struct KeyFormat {
  /// Enough cells to give each point of a surface its own, with room to spare. Every 8 bits cost a
  /// pass of the sort.
  static KeyFormat choose(std::int64_t members, std::int64_t largest_member) {
    const auto log2 = [](std::int64_t n) {
      return static_cast<int>(std::bit_width(static_cast<std::uint64_t>(n - 1)));
    };
    const int member_bits = log2(members);
    const int wanted = std::max(6, 2 + (log2(largest_member) + 3) / 4 * 2);
    const int available = (64 - kFrameBits - member_bits) / (2 * kAxes) * 2;
    return {std::min(wanted, available), member_bits};
  }

  [[nodiscard]] VOXNEAR_HOST_DEVICE int member_shift() const {
    return kAxes * axis_bits + kFrameBits;
  }
  [[nodiscard]] int bits() const { return member_shift() + member_bits; }

  int axis_bits;  ///< even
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

/// One member's frames. The first is always usable.
template <class T>
struct CurveFrames {
  Frame<T> frame[kMostFrames];
  int count;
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

VOXNEAR_DEVICE inline std::uint64_t hilbert_code(const std::uint32_t (&cell)[kAxes],
                                                 int axis_bits) {
  std::uint64_t code = 0;
  std::uint32_t step = 0;
  for (int bit = axis_bits - 2; bit >= 0; bit -= 2) {
    step = kSteps.step[(step & ~63U) | (cell[0] >> bit & 3) << 4 | (cell[1] >> bit & 3) << 2 |
                       (cell[2] >> bit & 3)];
    code = code << 6 | (step & 63);
  }
  return code;
}

/// Points that are not finite go last in their member.
template <class T>
VOXNEAR_DEVICE std::uint64_t curve_key(const Point<T>& point, std::int64_t member,
                                       const CurveFrames<T>& frames, KeyFormat format) {
  const std::uint64_t first = static_cast<std::uint64_t>(member) << format.member_shift();
  if (!point.finite()) return first | ((std::uint64_t{1} << format.member_shift()) - 1);
  std::uint32_t cell[kAxes];
  int frame = 0;
  while (frame < frames.count && !frames.frame[frame].locate(point, format.axis_bits, cell))
    ++frame;
  if (frame == frames.count) {
    frames.frame[0].locate_outside(point, format.axis_bits, cell);
    frame = kMostFrames;
  }
  return first | static_cast<std::uint64_t>(frame) << (kAxes * format.axis_bits) |
         hilbert_code(cell, format.axis_bits);
}

/// A cluster of a fiftieth of the points is likely to put two into a sample of this size, which
/// earns it a frame.
inline constexpr int kMostSamples = 128;

template <class T>
struct Sample {
  Point<T> point[kMostSamples];
  T spacing[kMostSamples];  ///< to the nearest different sample; infinity once it is in a frame
};

/// Draws rows at random, so that the order of the input does not matter, and measures their
/// spacing.
template <class T>
VOXNEAR_DEVICE void draw_sample(const Block& block, const T* points, int dimension,
                                std::uint32_t rows, int size, Sample<T>& sample) {
  for (int i = block.thread(); i < size; i += block.size()) {
    std::uint32_t random = static_cast<std::uint32_t>(i + 1) * 0x9E3779B1U;
    random = (random ^ random >> 15) * 0x85EBCA6BU;
    random = (random ^ random >> 13) * 0xC2B2AE35U;
    const auto point = Point<T>::load(points, dimension, multiply_high(random, rows));
    sample.point[i] = point.finite() ? point : Point<T>::nowhere();
  }
  block.sync();
  for (int i = block.thread(); i < size; i += block.size()) {
    const Point<T> own = sample.point[i];
    T nearest = Real<T>::kInfinity;
    for (int j = 0; j < size; ++j) {
      const T distance = absolute(own.axis[0] - sample.point[j].axis[0]) +
                         absolute(own.axis[1] - sample.point[j].axis[1]) +
                         absolute(own.axis[2] - sample.point[j].axis[2]);
      if (distance > 0 && distance < nearest) nearest = distance;
    }
    sample.spacing[i] = nearest;
  }
  block.sync();
}

/// Chooses the frames of the member whose `rows` points start at `points`.
template <class T>
VOXNEAR_DEVICE void choose_frames(const Block& block, const T* points, int dimension,
                                  std::uint32_t rows, int axis_bits, Sample<T>& sample,
                                  CurveFrames<T>& frames) {
  // With at most the root of the rows, comparing all pairs costs no more than one pass.
  const float root = square_root(static_cast<float>(rows));
  const int size = minimum(static_cast<int>(root), kMostSamples);
  draw_sample(block, points, dimension, rows, size, sample);
  if (block.group_index() != 0) return;

  // About 2 rows / size^2 points lie as close to one another as the closest two samples do. On a
  // surface, this many cells across that distance leave a few points in each.
  const T cells_per_spacing = static_cast<T>(0.75F * root / static_cast<float>(maximum(size, 1)));
  const Group group = block.group();
  if (group.lane() == 0) frames.frame[0] = {{}, 1};
  int count = 0;
  for (; count < kMostFrames; ++count) {
    int densest = 0;
    T spacing = Real<T>::kInfinity;
    for (int i = group.lane(); i < size; i += Group::kLanes) {
      if (sample.spacing[i] < spacing) {
        spacing = sample.spacing[i];
        densest = i;
      }
    }
    const T least = group.min(spacing);
    if (least == Real<T>::kInfinity) break;
    densest = group.shuffle(densest, lowest_bit(group.ballot(spacing == least)));
    const Frame<T> frame{sample.point[densest], cells_per_spacing / least};
    if (group.lane() == 0) frames.frame[count] = frame;
    for (int i = group.lane(); i < size; i += Group::kLanes) {
      std::uint32_t cell[kAxes];
      if (i == densest || frame.locate(sample.point[i], axis_bits, cell)) {
        sample.spacing[i] = Real<T>::kInfinity;
      }
    }
  }
  if (group.lane() == 0) frames.count = count;
}

}  // namespace voxnear::detail::search::tree
