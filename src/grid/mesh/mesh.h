#pragma once

#include <cstdint>

#include "core/op.h"
#include "grid/table/leaf_table.h"
#include "grid/table/members.h"
#include "primitives/splits.h"

namespace voxnear::detail {

/// A batch of meshes on a context's device, with shapes and splits checked.
struct Meshes {
  AnyView vertices;
  AnyView faces;
  SplitsView vertex_splits;
  SplitsView face_splits;
  TransformsView transforms;
  double band;
};

/// The voxels within the band of a triangle and, if `distances` is given, how far each is from the
/// nearest. One wait, one more for each axis along which triangles are long, and the builder's.
VOXNEAR_API extern Op<LeafTable(Context&, const Meshes&, Array<float>* distances)> from_mesh_op;

namespace mesh {

struct Piece;
struct Triangle;

/// See kernels/sweep.h.
struct SweepInput {
  const Piece* pieces;
  std::int64_t count;
  const Triangle* triangles;
  TableView table;
  GridView grid;  ///< of the same table
  double band;
};

/// Sets the bits of the voxels in the band. The table has every leaf that a piece touches.
VOXNEAR_API extern Op<void(Context&, const SweepInput&)> mark_voxels_op;

/// Lowers each voxel's entry to its least squared distance. Floats that are not negative order as
/// their bits do, so an integer minimum gives the same in whatever order the triangles come.
VOXNEAR_API extern Op<void(Context&, const SweepInput&, std::uint32_t* nearest)> keep_nearest_op;

}  // namespace mesh
}  // namespace voxnear::detail
