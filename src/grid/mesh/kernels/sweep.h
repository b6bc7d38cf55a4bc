#pragma once

// Distances from a triangle to all voxels of a small box, in float32.
//
// The squared distance is that to the plane plus, unless the voxel is over the face, that in the
// plane to the nearest edge. Everything in it is an affine function of the voxel, so a step along z
// is seven additions. The functions are set up in float64 around the box's own centre, which keeps
// the error the same for a triangle of any size, anywhere in int32.
//
// grid/mesh/gpu/sweep.cpp and grid/mesh/cpu/sweep.cpp take the steps, with the same
// operations in the same order, so that distances have the same bits on every device.

#include <cstdint>

#include "backend/executor.h"
#include "grid/mesh/kernels/triangle.h"
#include "grid/mesh/mesh.h"

namespace voxnear::detail::mesh {

/// A piece spans at most this many voxels along each axis, and so at most three leaves.
inline constexpr int kWidestPiece = 17;

/// Some of the voxels that may be near one triangle.
struct alignas(16) Piece {
  Box box;
  std::int32_t triangle;
  std::int32_t member;
};

/// Swept squared distances up to `surely` are inside the band, and those past `perhaps` outside.
struct Thresholds {
  float surely;
  float perhaps;

  explicit Thresholds(double band) {
    const double error = 4e-6 * (band + 16);  // twice what 17 steps can add to the functions
    surely = band > error ? static_cast<float>((band - error) * (band - error)) : -1.0F;
    perhaps = static_cast<float>((band + error) * (band + error));
  }
};

struct alignas(16) Affine {
  float x, y, z, constant;
};

/// The height over the plane; then for each edge, how far a voxel is outside it, and how far along.
struct Field {
  static constexpr int kFunctions = 7;

  Affine functions[kFunctions];
  float starts[3];  // of each edge, along itself
  float ends[3];

  Field() = default;

  VOXNEAR_DEVICE Field(const Triangle& triangle, const Box& box) {
    Vector centre;
    for (int axis = 0; axis < 3; ++axis) centre.at[axis] = box.low[axis] + half_of(box, axis);
    const Axes axes(triangle);
    functions[0] = affine(axes.normal, dot(axes.normal, centre - triangle.a));
    // The corners in the plane. The third is never below the first edge, whatever rounding says.
    const Vector side = triangle.c - triangle.a;
    const Vector corners[3] = {{},
                               {{dot(triangle.b - triangle.a, axes.along), 0, 0}},
                               {{dot(side, axes.along), maximum(dot(side, axes.across), 0.0), 0}}};
    const Vector middle{
        {dot(centre - triangle.a, axes.along), dot(centre - triangle.a, axes.across), 0}};
    VOXNEAR_UNROLL
    for (int edge = 0; edge < 3; ++edge) {
      const Vector from = corners[edge] - middle;
      const Vector to = corners[(edge + 1) % 3] - middle;
      const Vector ahead =
          edge == 0 ? Vector{{1, 0, 0}}
                    : direction_of(corners[(edge + 1) % 3] - corners[edge], {{-1, 0, 0}});
      const Vector out{{ahead[1], -ahead[0], 0}};
      functions[1 + 2 * edge] = affine(out[0] * axes.along + out[1] * axes.across, -dot(out, from));
      functions[2 + 2 * edge] = affine(ahead[0] * axes.along + ahead[1] * axes.across, 0);
      starts[edge] = static_cast<float>(dot(ahead, from));
      ends[edge] = static_cast<float>(dot(ahead, to));
    }
  }

  /// From a box's low corner to the voxel that serves as its centre.
  VOXNEAR_DEVICE static int half_of(const Box& box, int axis) {
    return (box.high[axis] - box.low[axis]) / 2;
  }

 private:
  VOXNEAR_DEVICE static Affine affine(const Vector& slope, double constant) {
    return {static_cast<float>(slope[0]), static_cast<float>(slope[1]),
            static_cast<float>(slope[2]), static_cast<float>(constant)};
  }
};

/// A box's columns along z, numbered with y fastest.
struct Columns {
  int height;  ///< along y
  int count;
  int steps;  ///< along z
  int reciprocal;

  VOXNEAR_DEVICE explicit Columns(const Box& box)
      : height(box.high[1] - box.low[1] + 1),
        count((box.high[0] - box.low[0] + 1) * height),
        steps(box.high[2] - box.low[2] + 1),
        reciprocal(65536 / height + 1) {}

  /// From the box's low corner. The product is exact for so few columns.
  [[nodiscard]] VOXNEAR_DEVICE int x(int column) const { return column * reciprocal >> 16; }
  [[nodiscard]] VOXNEAR_DEVICE int y(int column) const { return column - x(column) * height; }
};

/// The voxels of the column at (x, y) that are in the band, one bit each. Float64 settles those
/// that the sweep left in doubt.
VOXNEAR_DEVICE inline std::uint32_t settle(const SweepInput& input, const Piece& piece, int x,
                                           int y, std::uint32_t surely, std::uint32_t perhaps) {
  const std::int32_t* low = piece.box.low;
  for (std::uint32_t doubtful = perhaps & ~surely; doubtful != 0; doubtful &= doubtful - 1) {
    const int z = lowest_bit(doubtful);
    const Vector voxel{{static_cast<double>(low[0] + x), static_cast<double>(low[1] + y),
                        static_cast<double>(low[2] + z)}};
    if (near_triangle(voxel, input.triangles[piece.triangle], input.band)) surely |= 1U << z;
  }
  return surely;
}

/// About ten triangles reach each voxel, and a load is far cheaper than an update.
VOXNEAR_DEVICE inline void set_bits(std::uint64_t* word, std::uint64_t bits) {
  if ((atomic_load(word) & bits) != bits) atomic_or(word, bits);
}

/// The table's leaves that a piece touches, or -1 for those that it lacks.
struct PieceLeaves {
  std::int32_t numbers[27];

  /// The whole group calls it.
  VOXNEAR_DEVICE void find(const Group& group, const GridView& grid, const Piece& piece) {
    for (int i = group.lane(); i < 27; i += Group::kLanes) {
      const int steps[3] = {i / 9, i / 3 % 3, i % 3};
      std::int32_t leaf[3];
      bool touched = true;
      VOXNEAR_UNROLL
      for (int axis = 0; axis < 3; ++axis) {
        leaf[axis] = (piece.box.low[axis] >> 3) + steps[axis];
        touched = touched && leaf[axis] <= piece.box.high[axis] >> 3;
      }
      if (touched) numbers[i] = grid.find_leaf(piece.member, leaf[0] * 8, leaf[1] * 8, leaf[2] * 8);
    }
    group.sync();
  }

  /// The coordinates count from the corner of the piece's first leaf.
  [[nodiscard]] VOXNEAR_DEVICE std::int32_t at(int x, int y, int z) const {
    return numbers[(x >> 3) * 9 + (y >> 3) * 3 + (z >> 3)];
  }
};

/// The active voxels of one leaf's column, which have consecutive rows.
struct Run {
  std::uint32_t active = 0;  ///< a bit for each z
  std::int64_t row = 0;

  /// `leaf` may be -1. Only the low three bits of x and y count.
  VOXNEAR_DEVICE static Run of(const TableView& table, std::int32_t leaf, int x, int y) {
    if (leaf < 0) return {};
    const std::uint64_t word = table.masks[leaf].words[x & 7];
    const LeafRows rows = table.rows[leaf];
    const int shift = (y & 7) * 8;
    return {static_cast<std::uint32_t>(word >> shift & 0xFF),
            rows.first + rows.before(x & 7) + popcount(word & ((std::uint64_t{1} << shift) - 1))};
  }

  /// The row of an active voxel. Only the low three bits of z count.
  [[nodiscard]] VOXNEAR_DEVICE std::int64_t row_of(int z) const {
    return row + popcount(active & ((1U << (z & 7)) - 1));
  }
};

}  // namespace voxnear::detail::mesh
