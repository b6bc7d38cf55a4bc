#pragma once

// Triangles in voxel coordinates, in float64.

#include <cstdint>

#include "backend/executor.h"
#include "grid/table/leaf_table.h"

namespace voxnear::detail::mesh {

struct Vector {
  double at[3];

  VOXNEAR_DEVICE double operator[](int axis) const { return at[axis]; }
};

VOXNEAR_DEVICE inline Vector operator+(const Vector& a, const Vector& b) {
  return {{a[0] + b[0], a[1] + b[1], a[2] + b[2]}};
}
VOXNEAR_DEVICE inline Vector operator-(const Vector& a, const Vector& b) {
  return {{a[0] - b[0], a[1] - b[1], a[2] - b[2]}};
}
VOXNEAR_DEVICE inline Vector operator*(double scale, const Vector& a) {
  return {{scale * a[0], scale * a[1], scale * a[2]}};
}
VOXNEAR_DEVICE inline double dot(const Vector& a, const Vector& b) {
  return a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
}
VOXNEAR_DEVICE inline Vector cross(const Vector& a, const Vector& b) {
  return {{a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]}};
}

/// A squared length below which a vector has no direction. It is far above underflow.
inline constexpr double kNoLength = 1e-200;

VOXNEAR_DEVICE inline Vector direction_of(const Vector& a, const Vector& fallback) {
  const double squared = dot(a, a);
  return squared > kNoLength ? (1 / square_root(squared)) * a : fallback;
}

/// No edge is longer than the one from a to b, so c lies over that edge.
struct Triangle {
  Vector a, b, c;

  VOXNEAR_DEVICE static Triangle of(const Vector& p, const Vector& q, const Vector& r) {
    const double pq = dot(q - p, q - p);
    const double qr = dot(r - q, r - q);
    const double rp = dot(p - r, p - r);
    if (pq >= qr && pq >= rp) return {p, q, r};
    return qr >= rp ? Triangle{q, r, p} : Triangle{r, p, q};
  }
};

/// Perpendicular unit vectors: along the longest edge, towards the third corner, and the normal.
/// A triangle without area gets some plane that holds it, so nothing treats it specially.
struct Axes {
  Vector along, across, normal;

  VOXNEAR_DEVICE explicit Axes(const Triangle& triangle)
      : along(direction_of(triangle.b - triangle.a, {{1, 0, 0}})) {
    // A sliver's cross product is mostly rounding error, and may even point along the edge.
    const Vector side = triangle.c - triangle.a;
    Vector towards = cross(cross(along, side), along);
    if (dot(towards, towards) <= kSliver * kSliver * dot(side, side) + kNoLength) {
      towards = cross(along, absolute(along[0]) < 0.5 ? Vector{{1, 0, 0}} : Vector{{0, 1, 0}});
    }
    across = direction_of(towards, {});
    normal = cross(along, across);
  }

 private:
  static constexpr double kSliver = 1e-15;  // height over length
};

VOXNEAR_DEVICE inline bool near_segment(const Vector& point, const Vector& from, const Vector& to,
                                        double band_squared) {
  const Vector edge = to - from;
  const Vector offset = point - from;
  if (dot(offset, edge) <= 0) return dot(offset, offset) <= band_squared;
  if (dot(offset, edge) >= dot(edge, edge)) return dot(point - to, point - to) <= band_squared;
  const Vector area = cross(offset, edge);
  return dot(area, area) <= band_squared * dot(edge, edge);
}

/// The definition of the band. It divides nothing, so a voxel exactly at the band's distance from
/// a triangle with whole coordinates is inside.
VOXNEAR_DEVICE inline bool near_triangle(const Vector& point, const Triangle& triangle,
                                         double band) {
  const Vector normal = cross(triangle.b - triangle.a, triangle.c - triangle.a);
  bool over_face = dot(normal, normal) > kNoLength;
  Triangle turned = triangle;
  for (int edge = 0; edge < 3; ++edge) {
    if (near_segment(point, turned.a, turned.b, band * band)) return true;
    over_face = over_face && dot(cross(turned.b - turned.a, point - turned.a), normal) > 0;
    turned = {turned.b, turned.c, turned.a};
  }
  const double height = dot(point - triangle.a, normal);
  return over_face && height * height <= band * band * dot(normal, normal);
}

struct Interval {
  double low;
  double high;

  VOXNEAR_DEVICE void intersect(double from, double to) {
    low = maximum(low, from);
    high = minimum(high, to);
  }
};

/// The extent along `axis` of the part of a triangle that lies in `slab` along `slab_axis`.
VOXNEAR_DEVICE inline Interval extent_in_slab(const Triangle& triangle, int axis, int slab_axis,
                                              const Interval& slab) {
  Interval extent{1e300, -1e300};
  Triangle turned = triangle;
  for (int edge = 0; edge < 3; ++edge) {
    const double start = turned.a[slab_axis];
    const double run = turned.b[slab_axis] - start;
    Interval inside{0, 1};
    if (run != 0) {
      const double enter = (slab.low - start) / run;
      const double leave = (slab.high - start) / run;
      inside.intersect(minimum(enter, leave), maximum(enter, leave));
    } else if (start < slab.low || start > slab.high) {
      inside = {1, 0};
    }
    if (inside.low <= inside.high) {
      const double rise = turned.b[axis] - turned.a[axis];
      const double first = turned.a[axis] + inside.low * rise;
      const double last = turned.a[axis] + inside.high * rise;
      extent = {minimum(extent.low, minimum(first, last)),
                maximum(extent.high, maximum(first, last))};
    }
    turned = {turned.b, turned.c, turned.a};
  }
  return extent;
}

/// Shrinks a box, keeping every voxel of it that is within `reach` of the triangle. The triangle's
/// shadows and its plane together are the separating-axis test, so little else stays.
VOXNEAR_DEVICE inline Box shrink_to(const Triangle& triangle, double reach, Box box) {
  const Vector normal = Axes(triangle).normal;
  VOXNEAR_UNROLL
  for (int axis = 0; axis < 3; ++axis) {
    Interval kept{static_cast<double>(box.low[axis]), static_cast<double>(box.high[axis])};
    Interval rise{-reach, reach};  // what is left for normal[axis] * (voxel - a)[axis]
    VOXNEAR_UNROLL
    for (int turn = 1; turn < 3; ++turn) {
      const int other = (axis + turn) % 3;
      const Interval shadow =
          extent_in_slab(triangle, axis, other, {box.low[other] - reach, box.high[other] + reach});
      kept.intersect(shadow.low - reach, shadow.high + reach);
      const double first = normal[other] * (box.low[other] - triangle.a[other]);
      const double last = normal[other] * (box.high[other] - triangle.a[other]);
      rise = {rise.low - maximum(first, last), rise.high - minimum(first, last)};
    }
    if (normal[axis] != 0) {
      const double first = triangle.a[axis] + rise.low / normal[axis];
      const double last = triangle.a[axis] + rise.high / normal[axis];
      kept.intersect(minimum(first, last), maximum(first, last));
    }
    kept = {-round_down(-kept.low), round_down(kept.high)};
    if (kept.low > kept.high) return {};
    box.low[axis] = static_cast<std::int32_t>(kept.low);
    box.high[axis] = static_cast<std::int32_t>(kept.high);
  }
  return box;
}

}  // namespace voxnear::detail::mesh
