#pragma once

// From one list of neighbours to a normal. The CPU and the GPUs share every step, and differ in how
// many points take it together.

#include <cstdint>

#include "algorithms/normals/kernels/principal_axes.h"
#include "algorithms/normals/ops.h"
#include "primitives/kernels/real.h"

namespace voxnear::detail {

/// Sums over the neighbours' offsets from the first of them. The offsets are small however far the
/// cloud is from the origin, so one pass loses nothing.
struct Moments {
  Vector3 sum = {};
  Symmetric3 products = {};

  VOXNEAR_DEVICE void add(const Vector3& a) {
    const Symmetric3& p = products;
    sum = sum + a;
    products = {p.xx + a.x * a.x, p.xy + a.x * a.y, p.xz + a.x * a.z,
                p.yy + a.y * a.y, p.yz + a.y * a.z, p.zz + a.z * a.z};
  }

  [[nodiscard]] VOXNEAR_DEVICE Symmetric3 covariance(double count) const {
    const double share = 1 / count;
    const Vector3 m = share * sum;
    const Symmetric3 p = products.scaled(share);
    return {p.xx - m.x * m.x, p.xy - m.x * m.y, p.xz - m.x * m.z,
            p.yy - m.y * m.y, p.yz - m.y * m.z, p.zz - m.z * m.z};
  }
};

/// The one of `normal` and its opposite whose last coordinate that is not 0 is positive.
VOXNEAR_DEVICE inline Vector3 upward(const Vector3& normal) {
  const double y_or_x = either(normal.y != 0, normal.y, normal.x);
  return either(either(normal.z != 0, normal.z, y_or_x) < 0, -1, 1) * normal;
}

template <class T>
VOXNEAR_DEVICE Vector3 load_vector(const T* vectors, std::int64_t row) {
  return {vectors[3 * row], vectors[3 * row + 1], vectors[3 * row + 2]};
}

/// The arguments of `fit_normals_op`.
template <class T>
struct NormalFit {
  NormalFit(const AnyView& cloud, const Neighborhoods& tile, const Viewpoints& toward,
            const Normals& out)
      : points(cloud.data_as<T>()),
        point_count(static_cast<std::uint32_t>(std::min<std::int64_t>(cloud.rows(), INT32_MAX))),
        tile(tile),
        toward(toward),
        normals(static_cast<T*>(out.normals.mutable_data())),
        eigenvalues(static_cast<T*>(out.eigenvalues.mutable_data())) {}

  [[nodiscard]] VOXNEAR_DEVICE bool is_point(std::int32_t index) const {
    return static_cast<std::uint32_t>(index) < point_count;
  }

  /// `normal` is `upward`, and `own` is the point at `row`.
  VOXNEAR_DEVICE void write(std::int64_t row, const Vector3& own, double count, Vector3 normal,
                            const Vector3& values) const {
    using Each = Viewpoints::Each;
    if (toward.each != Each::none) {
      const std::int64_t at = toward.each == Each::point    ? row
                              : toward.each == Each::member ? toward.splits.member_of(row)
                                                            : 0;
      const Vector3 place = toward.wide ? load_vector(static_cast<const double*>(toward.places), at)
                                        : load_vector(static_cast<const float*>(toward.places), at);
      normal = (dot(normal, place - own) < 0 ? -1.0 : 1.0) * normal;
    }
    const bool valid = count >= 3 && Real<double>::is_finite(normal.x + values.z);
    store(normals + 3 * row, normal, valid);
    store(eigenvalues + 3 * row, values, valid);
  }

  const T* points;
  std::uint32_t point_count;
  Neighborhoods tile;
  Viewpoints toward;
  T* normals;
  T* eigenvalues;

 private:
  // Devices differ in the NaN that they make. Adding 0 removes the sign of a zero.
  VOXNEAR_DEVICE static void store(T* out, const Vector3& vector, bool valid) {
    out[0] = valid ? static_cast<T>(vector.x) + T{0} : Real<T>::kNaN;
    out[1] = valid ? static_cast<T>(vector.y) + T{0} : Real<T>::kNaN;
    out[2] = valid ? static_cast<T>(vector.z) + T{0} : Real<T>::kNaN;
  }
};

}  // namespace voxnear::detail
