#include "algorithms/periodic/lattice.h"

#include <algorithm>
#include <cmath>
#include <string>

#include "core/checks.h"
#include "core/text.h"

namespace voxnear::detail::periodic {
namespace {

using Vector = std::array<double, 3>;
using Cell = std::array<Vector, 3>;

// Far above the rounding of fractional coordinates and distances, and too small to cost time.
constexpr double kSlack = 0x1p-10;

// A vector with less than this share of its length outside the others' plane is taken to lie in it.
constexpr double kLeastHeight = 1e-9;

double dot(const Vector& a, const Vector& b) { return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]; }

/// The part of `a` that is perpendicular to `b`, which may be 0.
Vector perpendicular(Vector a, const Vector& b) {
  const double along = dot(b, b) > 0 ? dot(a, b) / dot(b, b) : 0;
  for (int axis = 0; axis < 3; ++axis) a[axis] -= along * b[axis];
  return a;
}

Cell read_cell(const AnyView& cell, std::int64_t member, const std::array<bool, 3>& periodic) {
  return visit_dtype<float, double>(cell.dtype(), [&]<class T>(T) {
    const int rank = cell.shape().rank();
    const T* values = cell.data_as<T>() + (rank == 3 ? 9 * member : 0);
    Cell vectors{};
    for (int k = 0; k < 3; ++k) {
      if (!periodic[k]) continue;
      if (rank == 1) {
        vectors[k][k] = values[k];
      } else {
        std::copy_n(values + 3 * k, 3, vectors[k].begin());
      }
    }
    return vectors;
  });
}

/// `label` names the cell in errors.
Lattice lattice_of(const Cell& cell, const std::array<bool, 3>& periodic, double radius,
                   const std::string& label) {
  for (const Vector& vector : cell) {
    if (!std::isfinite(dot(vector, vector))) {
      throw ValueError(text(label, " must be finite, but has the vector (", vector[0], ", ",
                            vector[1], ", ", vector[2], ")"));
    }
  }
  Lattice lattice{};
  double images = 1;
  for (int k = 0; k < 3; ++k) {
    if (!periodic[k]) continue;
    // From one face of the cell straight to the opposite one.
    const Vector& next = cell[(k + 1) % 3];
    const Vector across =
        perpendicular(perpendicular(cell[k], next), perpendicular(cell[(k + 2) % 3], next));
    const double length = std::sqrt(dot(cell[k], cell[k]));
    const double height = std::sqrt(dot(across, across));
    if (!(height > kLeastHeight * length)) {
      throw ValueError(text(label,
                            " must have independent vectors where it is periodic, but vector ", k,
                            length > 0 ? " lies in the span of the others" : " is zero"));
    }
    for (int axis = 0; axis < 3; ++axis) {
      lattice.vectors[k][axis] = cell[k][axis];
      lattice.reciprocal[k][axis] = across[axis] / height / height;
    }
    lattice.reach[k] = radius / height * (1 + kSlack) + kSlack;
    lattice.size += length;
    images *= 2 * lattice.reach[k] + 2;
  }
  if (images > INT32_MAX) {
    throw ValueError(text("radius ", radius, " is too large for ", label,
                          ": each point would have more than ", INT32_MAX, " images"));
  }
  return lattice;
}

}  // namespace

std::vector<Lattice> lattices_of(const AnyView& cell, const std::array<bool, 3>& periodic,
                                 double radius, const Splits& splits) {
  check_dtype(cell, "cell", {DType::float32, DType::float64});
  const Shape& shape = cell.shape();
  if (shape != Shape(3) && shape != Shape{3, 3} && shape != Shape{splits.members, 3, 3}) {
    throw ValueError(
        text("cell must have shape [3], [3, 3] or [", splits.members, ", 3, 3], but has ", shape));
  }
  if (shape.rank() < 3) {
    return std::vector(splits.members,
                       lattice_of(read_cell(cell, 0, periodic), periodic, radius, "cell"));
  }
  std::vector<Lattice> lattices(splits.members);
  for (std::int64_t member = 0; member < splits.members; ++member) {
    if (splits.host[member] == splits.host[member + 1]) continue;
    lattices[member] = lattice_of(read_cell(cell, member, periodic), periodic, radius,
                                  "cell[" + std::to_string(member) + "]");
  }
  return lattices;
}

}  // namespace voxnear::detail::periodic
