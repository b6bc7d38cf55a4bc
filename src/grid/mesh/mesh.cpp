#include "grid/mesh/mesh.h"

#include <cmath>
#include <utility>

#include "core/checks.h"
#include "core/phase.h"
#include "core/text.h"

namespace voxnear {
namespace detail {

Op<LeafTable(Context&, const Meshes&, Array<float>*)> from_mesh_op;
Op<void(Context&, const mesh::SweepInput&)> mesh::mark_voxels_op;
Op<void(Context&, const mesh::SweepInput&, std::uint32_t*)> mesh::keep_nearest_op;

namespace {

// A ball of this radius has more leaves than a table can hold.
constexpr double kWidestBand = 1 << 13;

void check_cubes(const Members& members) {
  for (const Transform& transform : members.transforms()) {
    const double* size = transform.voxel_size;
    if (size[0] == size[1] && size[0] == size[2]) continue;
    throw ValueError(
        text("distances need a voxel_size that is the same along all axes, but it is (", size[0],
             ", ", size[1], ", ", size[2], ")"));
  }
}

GridBatch voxelize(const AnyView& vertices, const AnyView& faces, const MeshOptions& options,
                   const Stream& stream, Array<float>* distances) {
  check_dtype(vertices, "vertices", {DType::float32, DType::float64});
  check_shape(vertices, "vertices", {kAnyExtent, 3});
  check_dtype(faces, "faces", {DType::int32, DType::int64});
  check_shape(faces, "faces", {kAnyExtent, 3});
  if (faces.rows() > INT32_MAX) {
    throw ValueError(text("faces has ", faces.rows(), " rows; the most is ", INT32_MAX));
  }
  if (std::isnan(options.band) || options.band < 0 || options.band > kWidestBand) {
    throw ValueError(
        text("band must be from 0 to ", kWidestBand, " voxels, but is ", options.band));
  }
  Context context(options.device.value_or(vertices.device()), stream);
  context.require_float64("from_mesh");
  const Splits vertex_splits =
      prepare_splits(context, options.vertex_splits, vertices.rows(), "vertex_splits");
  const Splits face_splits =
      prepare_splits(context, options.face_splits, faces.rows(), "face_splits");
  if (vertex_splits.members != face_splits.members) {
    throw ValueError(
        text("vertex_splits and face_splits must give the same number of members, but give ",
             vertex_splits.members, " and ", face_splits.members));
  }
  Members members(face_splits.members, options.voxel_size, options.origin);
  if (distances != nullptr) check_cubes(members);

  const AnyArray own_vertices = context.input(vertices);
  const AnyArray own_faces = context.input(faces);
  const Transforms transforms = members.upload(context);
  const Meshes meshes{own_vertices,       own_faces,         vertex_splits.view(),
                      face_splits.view(), transforms.view(), options.band};
  GridBatch grid(from_mesh_op(context, meshes, distances), std::move(members));
  if (distances != nullptr) *distances = context.deliver(*distances, vertices.device()).as<float>();
  return grid;
}

}  // namespace
}  // namespace detail

GridBatch GridBatch::from_mesh(const AnyView& vertices, const AnyView& faces,
                               const MeshOptions& options, const Stream& stream) {
  const detail::Phase phase("GridBatch::from_mesh");
  return detail::voxelize(vertices, faces, options, stream, nullptr);
}

MeshBand GridBatch::from_mesh_with_distances(const AnyView& vertices, const AnyView& faces,
                                             const MeshOptions& options, const Stream& stream) {
  const detail::Phase phase("GridBatch::from_mesh_with_distances");
  Array<float> distances;
  GridBatch grid = detail::voxelize(vertices, faces, options, stream, &distances);
  return {std::move(grid), std::move(distances)};
}

}  // namespace voxnear
