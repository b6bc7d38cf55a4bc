#pragma once

// Points, boxes and runs of points in up to three dimensions, as the BVH and the cell grid hold
// them. For kernel files.
//
// Both methods sort the points. A point's "position" is its place in that order, and its "row" is
// its place in the caller's array. Members stay in order, so a member's positions are the same
// range as its rows.

#include <cstdint>

#include "search/common/distance.h"
#include "search/common/numbers.h"

namespace voxnear::detail::search {

/// Points with fewer axes are padded with zeros, which leaves s as it is.
inline constexpr int kAxes = 3;

/// A range of positions, such as those of one member.
struct Span {
  int begin = 0;
  int end = 0;

  [[nodiscard]] VOXNEAR_HOST_DEVICE bool holds(int position) const {
    return position >= begin && position < end;
  }

  [[nodiscard]] VOXNEAR_HOST_DEVICE bool holds(Span other) const {
    return other.begin >= begin && other.end <= end;
  }

  /// The part of another span that lies in this one.
  [[nodiscard]] VOXNEAR_DEVICE Span clip(Span other) const {
    return {maximum(begin, other.begin), minimum(end, other.end)};
  }

  /// One bit for each slot that the span touches, of a node, or of a leaf if `level` is -1. The
  /// span must touch one.
  [[nodiscard]] VOXNEAR_HOST_DEVICE std::uint32_t slots(int level, int item) const {
    const int shift = kWidthBits * (level + 1);
    const int first = (begin >> shift) - item * kWidth;
    const int last = ((end - 1) >> shift) - item * kWidth;
    return (first > 0 ? ~0U << first : ~0U) & (last < kWidth - 1 ? (2U << last) - 1 : ~0U);
  }
};

/// Leaf i holds positions 32 i to 32 i + 31. A point that is not finite, like a slot past the end,
/// is NaN on every axis, so that its s fails every comparison. Its row is `kNoRow`.
template <class T>
struct Leaf {
  T axis[kAxes][kWidth];
  std::uint32_t row[kWidth];
};

template <class T>
struct Point {
  T axis[kAxes];

  VOXNEAR_HOST_DEVICE static Point load(const T* points, int dimension, std::int64_t row) {
    const T* at = points + row * dimension;
    return {{at[0], dimension > 1 ? at[1] : T{0}, dimension > 2 ? at[2] : T{0}}};
  }

  /// A point that is within no limit of any other.
  VOXNEAR_HOST_DEVICE static Point nowhere() {
    return {{Real<T>::kNaN, Real<T>::kNaN, Real<T>::kNaN}};
  }

  [[nodiscard]] VOXNEAR_HOST_DEVICE bool finite() const {
    return axis[0] * T{0} + axis[1] * T{0} + axis[2] * T{0} == T{0};
  }
};

template <class T>
struct Box {
  Point<T> low;
  Point<T> high;

  VOXNEAR_HOST_DEVICE static Box empty() {
    constexpr T kFar = Real<T>::kInfinity;
    return {{{kFar, kFar, kFar}}, {{-kFar, -kFar, -kFar}}};
  }

  /// Grows to hold another box, unless that is NaN.
  VOXNEAR_HOST_DEVICE void add(const Box& other) {
    for (int axis = 0; axis < kAxes; ++axis) {
      low.axis[axis] =
          other.low.axis[axis] < low.axis[axis] ? other.low.axis[axis] : low.axis[axis];
      high.axis[axis] =
          other.high.axis[axis] > high.axis[axis] ? other.high.axis[axis] : high.axis[axis];
    }
  }
};

/// s from the differences along each axis. It is NaN if they all are.
template <Metric kMetric, class T>
VOXNEAR_DEVICE T separation_of(T x, T y, T z) {
  const T first = kMetric == Metric::l2 ? x * x : absolute(x);
  return accumulate<kMetric>(accumulate<kMetric>(first, y), z);
}

/// The metric is a branch that all lanes take alike, which spares compiling each kernel three
/// times.
template <class T>
VOXNEAR_DEVICE T separation_of(Metric metric, T x, T y, T z) {
  if (metric == Metric::l2) return separation_of<Metric::l2>(x, y, z);
  if (metric == Metric::l1) return separation_of<Metric::l1>(x, y, z);
  return separation_of<Metric::linf>(x, y, z);
}

/// s from a query to one slot of a leaf, or of anything else that holds points axis by axis.
template <class T, class Points>
VOXNEAR_DEVICE T separation_from(Metric metric, const Point<T>& query, const Points& points,
                                 int slot) {
  return separation_of(metric, query.axis[0] - points.axis[0][slot],
                       query.axis[1] - points.axis[1][slot], query.axis[2] - points.axis[2][slot]);
}

/// `maximum`, where only `value` may be NaN. A GPU has one instruction for that in float32 alone,
/// and in float64 a plain choice is half as long.
template <class T>
VOXNEAR_DEVICE T at_least(T value, T least) {
  if constexpr (sizeof(T) == 4) return maximum(value, least);
  return value > least ? value : least;
}

/// No pair of points from the two boxes has a lower s, as computed.
template <class T>
VOXNEAR_DEVICE T gap_between(Metric metric, const Box<T>& a, const Box<T>& b) {
  T along[kAxes];
  VOXNEAR_UNROLL
  for (int axis = 0; axis < kAxes; ++axis) {
    along[axis] = at_least(b.low.axis[axis] - a.high.axis[axis],
                           at_least(a.low.axis[axis] - b.high.axis[axis], T{0}));
  }
  return separation_of(metric, along[0], along[1], along[2]);
}

/// No point of the box has a higher s from `point`, as computed.
template <class T>
VOXNEAR_DEVICE T to_far_corner(Metric metric, const Box<T>& box, const Point<T>& point) {
  T along[kAxes];
  VOXNEAR_UNROLL
  for (int axis = 0; axis < kAxes; ++axis) {
    along[axis] =
        maximum(point.axis[axis] - box.low.axis[axis], box.high.axis[axis] - point.axis[axis]);
  }
  return separation_of(metric, along[0], along[1], along[2]);
}

}  // namespace voxnear::detail::search
