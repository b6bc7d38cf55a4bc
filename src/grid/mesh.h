#pragma once

#include <cstdint>

#include "core/op.h"
#include "core/splits.h"
#include "grid/leaf_table.h"
#include "grid/members.h"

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

}  // namespace voxnear::detail
