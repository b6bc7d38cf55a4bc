// The voxels near a batch of meshes. Each triangle's box is cut into pieces that hug it, so work
// follows the band and not the box. The builder numbers the leaves that the pieces touch, a sweep
// of every piece marks their voxels, and the builder drops the leaves that stay empty.

#include "grid/mesh/mesh.h"

#include <cfloat>

#include "core/text.h"
#include "grid/builder/kernels/builder.h"
#include "grid/mesh/kernels/sweep.h"

namespace voxnear::detail::mesh {
namespace {

constexpr std::int64_t kNoFace = INT64_MAX;
constexpr std::int64_t kMostPieces = INT32_MAX;
constexpr int kCellBits = 4;  // long pieces are cut at the multiples of 16, which are leaf borders
constexpr double kCell = 1 << kCellBits;
// Boxes reach this far past the band, which is well over the rounding error at 2^31.
constexpr double kBoxSlack = 1e-4;

VOXNEAR_DEVICE bool is_long(const Box& box, int axis) {
  return std::int64_t{box.high[axis]} - box.low[axis] >= kWidestPiece;
}

struct Survey {
  Box bounds;
  std::int64_t bad_index = kNoFace;  // the first face with each fault
  std::int64_t too_far = kNoFace;
  std::int64_t pieces = 0;  // an estimate
  std::int64_t long_axes = 0;

  VOXNEAR_HOST_DEVICE friend Survey operator+(const Survey& a, const Survey& b) {
    return {a.bounds + b.bounds, a.bad_index < b.bad_index ? a.bad_index : b.bad_index,
            a.too_far < b.too_far ? a.too_far : b.too_far, a.pieces + b.pieces,
            a.long_axes | b.long_axes};
  }
};

/// Makes each face a triangle in voxel coordinates, and one piece: its whole box.
struct FaceReader {
  const void* vertices;
  const void* faces;
  bool wide_vertices;
  bool wide_faces;
  SplitsView vertex_splits;
  SplitsView face_splits;
  TransformsView transforms;
  double band;
  Triangle* triangles;
  Piece* pieces;

  VOXNEAR_DEVICE Survey operator()(std::int64_t face) const {
    const std::int64_t member = face_splits.member_of(face);
    const std::int64_t first = vertex_splits.begin(member);
    const Transform transform = transforms[member];
    Piece piece{{}, static_cast<std::int32_t>(face), static_cast<std::int32_t>(member)};
    pieces[face] = piece;
    Survey survey;
    Vector corners[3];
    bool finite = true;
    VOXNEAR_UNROLL
    for (int corner = 0; corner < 3; ++corner) {
      const std::int64_t index =
          entry<std::int32_t, std::int64_t>(faces, wide_faces, 3 * face + corner);
      if (index < 0 || index >= vertex_splits.end(member) - first) {
        survey.bad_index = face;
        return survey;
      }
      VOXNEAR_UNROLL
      for (int axis = 0; axis < 3; ++axis) {
        const double world =
            entry<float, double>(vertices, wide_vertices, 3 * (first + index) + axis);
        finite = finite && absolute(world) <= DBL_MAX;
        corners[corner].at[axis] = (world - transform.origin[axis]) / transform.voxel_size[axis];
      }
    }
    if (!finite) return survey;

    VOXNEAR_UNROLL
    for (int axis = 0; axis < 3; ++axis) {
      const double least = minimum(minimum(corners[0][axis], corners[1][axis]), corners[2][axis]);
      const double most = maximum(maximum(corners[0][axis], corners[1][axis]), corners[2][axis]);
      const double low = -round_down(band + kBoxSlack - least);
      const double high = round_down(most + band + kBoxSlack);
      if (minimum(low, high) < INT32_MIN || maximum(low, high) > INT32_MAX) {
        survey.too_far = face;
        return survey;
      }
      piece.box.low[axis] = static_cast<std::int32_t>(low);
      piece.box.high[axis] = static_cast<std::int32_t>(high);
      if (is_long(piece.box, axis)) survey.long_axes |= 1 << axis;
    }
    if (piece.box.empty()) return {};  // a narrow band can pass between the voxels
    const Triangle triangle = Triangle::of(corners[0], corners[1], corners[2]);
    triangles[face] = triangle;
    pieces[face] = piece;
    survey.bounds = piece.box;
    survey.pieces = survey.long_axes == 0 ? 1 : estimate_pieces(triangle);
    return survey;
  }

  template <class Narrow, class Wide>
  VOXNEAR_DEVICE static Wide entry(const void* array, bool wide, std::int64_t i) {
    return wide ? static_cast<const Wide*>(array)[i] : static_cast<const Narrow*>(array)[i];
  }

  /// The band's volume in cells: a slab over the face, a rod along the edge, and a ball.
  [[nodiscard]] VOXNEAR_DEVICE std::int64_t estimate_pieces(const Triangle& triangle) const {
    const Vector edge = triangle.b - triangle.a;
    const Vector normal = cross(edge, triangle.c - triangle.a);
    const double area = square_root(dot(normal, normal)) / (2 * kCell * kCell);
    const double length = square_root(dot(edge, edge)) / kCell;
    const double depth = maximum(1.0, 2 * band / kCell);
    const double volume = depth * (area + depth * (length + depth));
    return static_cast<std::int64_t>(minimum(volume, kMostPieces + 1.0));
  }
};

void check_piece_count(std::int64_t pieces) {
  if (pieces <= kMostPieces) return;
  throw MemoryError(text("the meshes are too large for their voxel_size and band: they need ",
                         pieces, " or more blocks of 16^3 voxels, and the most is ", kMostPieces));
}

void check_survey(const Survey& survey) {
  if (survey.bad_index != kNoFace) {
    throw ValueError(text("faces[", survey.bad_index,
                          "] has an index out of range: each must be at",
                          " least 0 and below the number of its own member's vertices"));
  }
  if (survey.too_far != kNoFace) {
    throw ValueError(text("faces[", survey.too_far, "] reaches voxels outside int32; use a larger",
                          " voxel_size or a nearer origin"));
  }
  check_piece_count(survey.pieces);
}

/// Fails at once, not after minutes of cutting, if there is no memory for the leaves of this many
/// pieces. A piece that spans a cell touches at least four.
void check_room(Context& context, std::int64_t pieces) {
  constexpr std::int64_t kPiecesWorthTrying = 1 << 22;
  if (pieces > kPiecesWorthTrying) static_cast<void>(context.allocate<LeafMask>(4 * pieces));
}

/// Cuts the pieces that are long on `axis`, and shrinks the parts to their triangles. One wait.
Array<Piece> cut_pieces(Executor& executor, const Array<Piece>& whole, const Triangle* triangles,
                        double band, int axis) {
  Context& context = executor.context();
  const Piece* pieces = whole.data();
  const auto counts = context.allocate<std::int32_t>(whole.size());
  std::int32_t* count = counts.data();
  executor.for_each("count cuts", whole.size(), [=] VOXNEAR_DEVICE(std::int64_t i) {
    const Box& box = pieces[i].box;
    const std::int32_t cells = (box.high[axis] >> kCellBits) - (box.low[axis] >> kCellBits) + 1;
    count[i] = box.empty() ? 0 : is_long(box, axis) ? cells : 1;
  });
  const auto starts = context.allocate<std::int64_t>(whole.size() + 1);
  executor.exclusive_scan(count, starts.data(), whole.size());
  const SplitsView owners{starts.data(), whole.size(), context.read(starts.data() + whole.size())};
  check_piece_count(owners.rows);

  auto parts = context.allocate<Piece>(owners.rows);
  Piece* out = parts.data();
  executor.for_each("cut pieces", owners.rows, [=] VOXNEAR_DEVICE(std::int64_t i) {
    const std::int64_t owner = owners.member_of(i);
    Piece part = pieces[owner];
    if (count[owner] > 1) {
      const auto cell =
          static_cast<std::int32_t>((part.box.low[axis] >> kCellBits) + i - owners.begin(owner));
      part.box.low[axis] = maximum(part.box.low[axis], cell << kCellBits);
      part.box.high[axis] =
          minimum(part.box.high[axis], cell << kCellBits | ((1 << kCellBits) - 1));
      part.box = shrink_to(triangles[part.triangle], band + kBoxSlack, part.box);
    }
    out[i] = part;
  });
  return parts;
}

/// Every leaf that a piece touches, with one voxel so that the builder keeps it.
struct TouchedLeaves {
  const Piece* pieces;

  template <class Sink>
  VOXNEAR_DEVICE void operator()(std::int64_t i, Sink& sink) const {
    const Piece piece = pieces[i];
    const Box& box = piece.box;
    for (std::int32_t x = box.low[0] >> 3; x <= box.high[0] >> 3; ++x) {
      for (std::int32_t y = box.low[1] >> 3; y <= box.high[1] >> 3; ++y) {
        for (std::int32_t z = box.low[2] >> 3; z <= box.high[2] >> 3; ++z) {
          sink.add_word({x * 8, y * 8, z * 8, piece.member}, 0, 1);
        }
      }
    }
  }
};

Array<float> measure(Executor& executor, const Meshes& meshes, const LeafTable& table,
                     const Array<Piece>& pieces, const Triangle* triangles) {
  auto distances = executor.context().allocate<float>(table.voxels());
  if (distances.empty()) return distances;
  auto* nearest = reinterpret_cast<std::uint32_t*>(distances.data());
  executor.context().fill_bytes(nearest, 0xFF, distances.size() * sizeof(float));
  keep_nearest_op(
      executor.context(),
      {pieces.data(), pieces.size(), triangles, table.view(), table.lookup_view(), meshes.band},
      nearest);

  const TableView view = table.view();
  const TransformsView transforms = meshes.transforms;
  const double band = meshes.band;
  const std::int64_t voxels = table.voxels();
  executor.for_each_group(
      "scale distances", table.leaves(), [=] VOXNEAR_DEVICE(const Group& group, std::int64_t leaf) {
        const double size = transforms[view.leaves[leaf].member].voxel_size[0];
        const std::int64_t end = leaf + 1 < view.leaf_count ? view.rows[leaf + 1].first : voxels;
        for (auto row = view.rows[leaf].first + group.lane(); row < end; row += Group::kLanes) {
          const double distance = square_root(bit_cast<float>(nearest[row]));
          nearest[row] =
              bit_cast<std::uint32_t>(static_cast<float>(minimum(distance, band) * size));
        }
      });
  return distances;
}

LeafTable from_mesh(Context& context, const Meshes& meshes, Array<float>* distances) {
  Executor executor(context);
  const std::int64_t faces = meshes.faces.rows();
  const auto triangles = context.allocate<Triangle>(faces);
  auto pieces = context.allocate<Piece>(faces);
  const FaceReader reader{meshes.vertices.data(),
                          meshes.faces.data(),
                          meshes.vertices.dtype() == DType::float64,
                          meshes.faces.dtype() == DType::int64,
                          meshes.vertex_splits,
                          meshes.face_splits,
                          meshes.transforms,
                          meshes.band,
                          triangles.data(),
                          pieces.data()};
  const Survey survey =
      sum_chunks<Survey>(executor, "read faces", faces, reader).read_total(context);
  check_survey(survey);
  check_room(context, survey.pieces - faces);  // a small triangle is one piece

  for (int axis = 0; axis < 3 && !pieces.empty(); ++axis) {
    if ((survey.long_axes >> axis & 1) == 0) continue;
    pieces = cut_pieces(executor, pieces, triangles.data(), meshes.band, axis);
  }

  constexpr std::int64_t kLeavesPerPiece = 8;
  const BuildPlan plan{meshes.face_splits.members, survey.bounds, pieces.size(),
                       kLeavesPerPiece * pieces.size()};
  LeafTable table = build(executor, "touch leaves", plan, TouchedLeaves{pieces.data()});
  if (table.leaves() > 0) {
    LeafMask* masks = table.view().masks;
    context.fill_bytes(masks, 0, table.leaves() * sizeof(LeafMask));
    mark_voxels_op(context, {pieces.data(), pieces.size(), triangles.data(), table.view(),
                             table.lookup_view(), meshes.band});
    table = drop_empty_leaves(executor, table, masks);
  }
  if (distances != nullptr) *distances = measure(executor, meshes, table, pieces, triangles.data());
  return table;
}

const Implements registration(from_mesh_op, from_mesh);

}  // namespace
}  // namespace voxnear::detail::mesh
