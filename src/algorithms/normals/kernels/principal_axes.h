#pragma once

// The eigenvalues of a 3 x 3 covariance, and the eigenvector of the least.
//
// One of the two extreme eigenvalues is always well apart from the others, so it and its vector can
// be found accurately from the characteristic cubic. The plane across that vector leaves a 2 x 2
// problem, which one rotation solves. Only + - * / and square roots are used, which round alike on
// every device, and there is no branch, so a CPU solves a vector of matrices at once.

#include <cstdint>

#include "backend/executor.h"

namespace voxnear::detail {

struct Vector3 {
  double x, y, z;

  VOXNEAR_DEVICE friend Vector3 operator+(const Vector3& a, const Vector3& b) {
    return {a.x + b.x, a.y + b.y, a.z + b.z};
  }
  VOXNEAR_DEVICE friend Vector3 operator-(const Vector3& a, const Vector3& b) {
    return {a.x - b.x, a.y - b.y, a.z - b.z};
  }
  VOXNEAR_DEVICE friend Vector3 operator*(double factor, const Vector3& a) {
    return {factor * a.x, factor * a.y, factor * a.z};
  }
};

VOXNEAR_DEVICE inline double dot(const Vector3& a, const Vector3& b) {
  return a.x * b.x + a.y * b.y + a.z * b.z;
}

VOXNEAR_DEVICE inline Vector3 cross(const Vector3& a, const Vector3& b) {
  return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

/// Chooses by bits. GCC turns `?:` into a branch, and then does not vectorise the loop around it.
VOXNEAR_DEVICE inline double either(bool first, double a, double b) {
  const std::int64_t mask = -static_cast<std::int64_t>(first);
  const auto bits = bit_cast<std::int64_t>(b);
  return bit_cast<double>(bits ^ ((bits ^ bit_cast<std::int64_t>(a)) & mask));
}

VOXNEAR_DEVICE inline Vector3 either(bool first, const Vector3& a, const Vector3& b) {
  return {either(first, a.x, b.x), either(first, a.y, b.y), either(first, a.z, b.z)};
}

VOXNEAR_DEVICE inline Vector3 unit(const Vector3& a) { return 1 / square_root(dot(a, a)) * a; }

struct Symmetric3 {
  double xx, xy, xz, yy, yz, zz;

  [[nodiscard]] VOXNEAR_DEVICE Vector3 times(const Vector3& a) const {
    return {dot({xx, xy, xz}, a), dot({xy, yy, yz}, a), dot({xz, yz, zz}, a)};
  }
  [[nodiscard]] VOXNEAR_DEVICE Symmetric3 scaled(double factor) const {
    return {factor * xx, factor * xy, factor * xz, factor * yy, factor * yz, factor * zz};
  }
  /// Less a multiple of the identity.
  [[nodiscard]] VOXNEAR_DEVICE Symmetric3 less(double shift) const {
    return {xx - shift, xy, xz, yy - shift, yz, zz - shift};
  }
  [[nodiscard]] VOXNEAR_DEVICE Symmetric3 adjugate() const {
    return {yy * zz - yz * yz, xz * yz - xy * zz, xy * yz - xz * yy,
            xx * zz - xz * xz, xy * xz - xx * yz, xx * yy - xy * xy};
  }
};

struct PrincipalAxes {
  Vector3 eigenvalues;  ///< ascending, and not negative
  Vector3 least;        ///< a unit vector; z where all directions are alike
};

/// The eigenvector of the eigenvalue that is farthest from the other two.
struct LoneAxis {
  Vector3 vector;
  bool is_greatest;
};

/// `matrix` has a trace of 1, or is 0.
VOXNEAR_DEVICE inline LoneAxis lone_axis(const Symmetric3& matrix) {
  // Shifted and scaled to b, whose eigenvalues solve t^3 - 3 t = det b.
  const Symmetric3 a = matrix.less((matrix.xx + matrix.yy + matrix.zz) * (1.0 / 3));
  const double spread = (a.xx * a.xx + a.yy * a.yy + a.zz * a.zz) * (1.0 / 6) +
                        (a.xy * a.xy + a.xz * a.xz + a.yz * a.yz) * (1.0 / 3);
  const bool is_round = spread < 1e-30;  // the eigenvalues differ only by rounding
  const Symmetric3 b = a.scaled(1 / square_root(spread));
  const Symmetric3 minors = b.adjugate();
  const double determinant = b.xx * minors.xx + b.xy * minors.xy + b.xz * minors.xz;

  // The root runs from sqrt(3) to 2. This parabola is within 1e-3 of it, and Halley's step cubes
  // the error.
  const double size = absolute(determinant);
  double root = 1.7325 + size * (0.1606 - 0.0136 * size);
  VOXNEAR_UNROLL
  for (int step = 0; step < 2; ++step) {
    const double value = root * (root * root - 3) - size;
    const double slope = 3 * (root * root - 1);
    root -= value * slope / (slope * slope - 3 * root * value);
  }
  const bool is_greatest = determinant > 0;

  // Every column of this is a multiple of the vector. The longest has the largest diagonal entry.
  const Symmetric3 c = b.less(either(is_greatest, root, -root)).adjugate();
  const bool x_over_y = c.xx > c.yy;
  const Vector3 longer = either(x_over_y, {c.xx, c.xy, c.xz}, {c.xy, c.yy, c.yz});
  const Vector3 longest = either(either(x_over_y, c.xx, c.yy) > c.zz, longer, {c.xz, c.yz, c.zz});
  return {either(is_round, {0, 0, 1}, unit(longest)), static_cast<bool>(is_greatest & !is_round)};
}

VOXNEAR_DEVICE inline PrincipalAxes principal_axes(const Symmetric3& covariance) {
  // Scaling keeps the powers below from overflow and underflow.
  const double trace = covariance.xx + covariance.yy + covariance.zz;
  const double scale = either(trace < 1e-300, 1, trace);
  const Symmetric3 matrix = covariance.scaled(1 / scale);
  const auto [v, v_is_greatest] = lone_axis(matrix);

  // The matrix in the plane of u and w is [[uu, uw], [uw, ww]].
  const Vector3 u = unit(either(absolute(v.x) > absolute(v.y), {-v.z, 0, v.x}, {0, v.z, -v.y}));
  const Vector3 w = cross(v, u);
  const Vector3 image = matrix.times(u);
  const double uu = dot(u, image);
  const double uw = dot(w, image);
  const double ww = dot(w, matrix.times(w));
  const double half_gap = 0.5 * (ww - uu);
  const double radius = square_root(half_gap * half_gap + uw * uw);
  const double lower = 0.5 * (uu + ww) - radius;
  const double upper = 0.5 * (uu + ww) + radius;
  // The small term decides where the plane's two eigenvalues are equal, as across a line.
  const double along = absolute(half_gap) + radius + 1e-100;
  const Vector3 of_lower = either(half_gap >= 0, along * u - uw * w, along * w - uw * u);

  const double lone = dot(v, matrix.times(v));
  const Vector3 values = either(v_is_greatest, {lower, upper, lone}, {lone, lower, upper});
  const double first = either(values.x > 0, values.x, 0);
  const double second = either(values.y > first, values.y, first);
  const double third = either(values.z > second, values.z, second);
  // Dividing, unlike `unit`, gives exactly 1 along an axis.
  const Vector3 least = either(v_is_greatest, of_lower, v);
  const double length = square_root(dot(least, least));
  return {scale * Vector3{first, second, third},
          {least.x / length, least.y / length, least.z / length}};
}

}  // namespace voxnear::detail
