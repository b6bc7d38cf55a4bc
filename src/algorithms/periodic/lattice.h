#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "primitives/splits.h"
#include "voxnear/view.h"

namespace voxnear::detail::periodic {

/// One member's cell. All the entries of a direction that does not repeat are 0.
struct Lattice {
  double vectors[3][3];
  /// A point's dot product with row k is its fractional coordinate: how far it lies along vector k.
  double reciprocal[3][3];
  /// How far the radius reaches beyond the cell in each fractional coordinate, rounded up.
  double reach[3];
  /// The sum of the vectors' lengths.
  double size;
};

/// Checks `cell`, which is on the host, and gives the lattice of each member. The cells of empty
/// members are not read.
std::vector<Lattice> lattices_of(const AnyView& cell, const std::array<bool, 3>& periodic,
                                 double radius, const Splits& splits);

}  // namespace voxnear::detail::periodic
