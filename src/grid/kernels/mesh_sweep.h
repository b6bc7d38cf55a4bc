#pragma once

// Distances from a triangle to all voxels of a small box, in float32.
//
// The squared distance is that to the plane plus, unless the voxel is over the face, that in the
// plane to the nearest edge. Everything in it is an affine function of the voxel, so a step along z
// is seven additions. The functions are set up in float64 around the box's own centre, which keeps
// the error the same for a triangle of any size, anywhere in int32.

#include <cstdint>

#include "backend/executor.h"
#include "grid/kernels/mesh_triangle.h"

namespace voxnear::detail::mesh {

/// A piece spans at most this many voxels along each axis, and so at most three leaves.
inline constexpr int kWidestPiece = 17;

/// Some of the voxels that may be near one triangle.
struct alignas(16) Piece {
  Box box;
  std::int32_t triangle;
  std::int32_t member;
};

/// Bounds the error of a swept distance: about twice what 17 steps can add to seven functions.
inline double sweep_error(double band) { return 4e-6 * (band + 16); }

/// A GPU lane takes one column of voxels at a time. The CPU takes several, which its compiler
/// turns into vector instructions.
inline constexpr int kColumns = Executor::kIsGpu ? 1 : 8;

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

/// `kColumns` columns of a box, moving up together. Columns are numbered with y fastest.
class Sweep {
 public:
  int x[kColumns];  ///< from the box's low corner
  int y[kColumns];

  VOXNEAR_DEVICE Sweep(const Field& field, const Box& box, int first_column) : field_(field) {
    const int height = box.high[1] - box.low[1] + 1;
    const int reciprocal = 65536 / height + 1;  // exact for so few columns
    const auto dz = static_cast<float>(-Field::half_of(box, 2));
    float dx[kColumns];
    float dy[kColumns];
    for (int i = 0; i < kColumns; ++i) {
      x[i] = (first_column + i) * reciprocal >> 16;
      y[i] = first_column + i - x[i] * height;
      dx[i] = static_cast<float>(x[i] - Field::half_of(box, 0));
      dy[i] = static_cast<float>(y[i] - Field::half_of(box, 1));
    }
    VOXNEAR_UNROLL
    for (int f = 0; f < Field::kFunctions; ++f) {
      const Affine& function = field.functions[f];
      const float bottom = function.constant + dz * function.z;
      for (int i = 0; i < kColumns; ++i) {
        values_[f][i] = bottom + dx[i] * function.x + dy[i] * function.y;
      }
    }
  }

  /// The squared distance of column i's current voxel. The column then moves on to the next.
  VOXNEAR_DEVICE float step(int i) {
    float outside[3];
    float beyond[3];
    float to_edge[3];
    VOXNEAR_UNROLL
    for (int edge = 0; edge < 3; ++edge) {
      const float along = values_[2 + 2 * edge][i];
      outside[edge] = values_[1 + 2 * edge][i];
      beyond[edge] = along - least(most(along, field_.starts[edge]), field_.ends[edge]);
      to_edge[edge] = outside[edge] * outside[edge] + beyond[edge] * beyond[edge];
    }
    // Past a sliver's tip, rounding can put a voxel inside all three edges, but not also over the
    // longest one.
    const float off_face =
        most(most(outside[0], outside[1]), most(outside[2], absolute(beyond[0])));
    const float in_plane = least(least(to_edge[0], to_edge[1]), to_edge[2]);
    const float squared = values_[0][i] * values_[0][i] + (off_face > 0 ? in_plane : 0.0F);
    VOXNEAR_UNROLL
    for (int f = 0; f < Field::kFunctions; ++f) values_[f][i] += field_.functions[f].z;
    return squared;
  }

 private:
  // There are no NaNs here, so each device takes the form that is one instruction on it.
  VOXNEAR_DEVICE static float least(float a, float b) {
    return Executor::kIsGpu ? minimum(a, b) : a < b ? a : b;
  }
  VOXNEAR_DEVICE static float most(float a, float b) {
    return Executor::kIsGpu ? maximum(a, b) : a > b ? a : b;
  }

  const Field& field_;
  float values_[Field::kFunctions][kColumns];
};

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

struct SweepShared {
  Field fields[Group::kLanes];
  Piece pieces[Group::kLanes];
  PieceLeaves leaves;
};

/// Calls `visit(piece, leaves, sweep, count)` for every run of `count` columns of every piece.
///
/// Each lane sets up one piece, and then the group shares out the columns of each in turn. So no
/// lane repeats another's float64 work, and all take the same number of steps.
template <class Visit>
void sweep_pieces(Executor& executor, const char* name, const Array<Piece>& all,
                  const Triangle* triangles, GridView grid, Visit visit) {
  constexpr std::int64_t kGroupsToFillGpu = 8192;
  const Piece* pieces = all.data();
  const std::int64_t total = all.size();
  const std::int64_t per_group =
      std::min<std::int64_t>(total / kGroupsToFillGpu + 1, Group::kLanes);
  executor.for_each_group<SweepShared, 4>(
      name, (total + per_group - 1) / per_group,
      [=] VOXNEAR_DEVICE(const Group& group, std::int64_t run, SweepShared& shared) {
        const auto count = static_cast<int>(minimum(per_group, total - run * per_group));
        if (group.lane() < count) {
          const Piece own = pieces[run * per_group + group.lane()];
          shared.pieces[group.lane()] = own;
          if (!own.box.empty())
            shared.fields[group.lane()] = Field(triangles[own.triangle], own.box);
        }
        for (int turn = 0; turn < count; ++turn) {
          group.sync();
          const Piece piece = shared.pieces[turn];
          if (piece.box.empty()) continue;
          shared.leaves.find(group, grid, piece);
          const Field field = shared.fields[turn];
          const int columns = (piece.box.high[0] - piece.box.low[0] + 1) *
                              (piece.box.high[1] - piece.box.low[1] + 1);
          for (int first = group.lane() * kColumns; first < columns;
               first += Group::kLanes * kColumns) {
            Sweep sweep(field, piece.box, first);
            visit(piece, shared.leaves, sweep, minimum(int{kColumns}, columns - first));
          }
        }
      });
}

}  // namespace voxnear::detail::mesh
