// Sweeps on the CPU: a thread takes one piece at a time, and a vector several of its columns.

#include "grid/mesh/kernels/sweep.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "grid/mesh/cpu/sweep.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#ifndef VOXNEAR_MESH_SWEPT  // this file is read once for each target
#define VOXNEAR_MESH_SWEPT
namespace voxnear::detail::mesh {

constexpr int kMostLanes = 16;

/// A piece's squared distances, and for each column a bit for each voxel within the thresholds.
struct Swept {
  static constexpr int kColumns = kWidestPiece * kWidestPiece + kMostLanes - 1;

  float squared[kWidestPiece][kColumns];
  std::uint32_t surely[kColumns];
  std::uint32_t perhaps[kColumns];
};

}  // namespace voxnear::detail::mesh
#endif

HWY_BEFORE_NAMESPACE();
namespace voxnear::detail::mesh::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::CappedTag<float, kMostLanes>;
using Lanes = hn::Vec<Floats>;

/// How far voxels are past either end of an edge.
HWY_INLINE Lanes beyond(const Field& field, int edge, Lanes along) {
  const Floats d;
  return hn::Sub(
      along, hn::Min(hn::Max(along, hn::Set(d, field.starts[edge])), hn::Set(d, field.ends[edge])));
}

HWY_INLINE Lanes sum_of_squares(Lanes a, Lanes b) { return hn::Add(hn::Mul(a, a), hn::Mul(b, b)); }

HWY_INLINE Lanes at_bottom(const Affine& function, Lanes dx, Lanes dy, float dz) {
  const Floats d;
  const Lanes corner = hn::Set(d, function.constant + dz * function.z);
  return hn::Add(hn::Add(corner, hn::Mul(dx, hn::Set(d, function.x))),
                 hn::Mul(dy, hn::Set(d, function.y)));
}

HWY_INLINE void step(const Affine& function, Lanes& value) {
  value = hn::Add(value, hn::Set(Floats(), function.z));
}

void sweep_piece(const Field& shared_field, const Box& box, Thresholds limits, Swept& out) {
  const Field field = shared_field;  // a copy cannot alias the stores
  const Floats d;
  const hn::RebindToSigned<Floats> integers;
  const hn::RebindToUnsigned<Floats> words;
  const Columns columns(box);
  const Affine* functions = field.functions;
  const auto dz = static_cast<float>(-Field::half_of(box, 2));
  for (int first = 0; first < columns.count; first += static_cast<int>(hn::Lanes(d))) {
    const auto column = hn::Iota(integers, first);
    const auto x = hn::ShiftRight<16>(hn::Mul(column, hn::Set(integers, columns.reciprocal)));
    const auto y = hn::Sub(column, hn::Mul(x, hn::Set(integers, columns.height)));
    const Lanes dx = hn::ConvertTo(d, hn::Sub(x, hn::Set(integers, Field::half_of(box, 0))));
    const Lanes dy = hn::ConvertTo(d, hn::Sub(y, hn::Set(integers, Field::half_of(box, 1))));
    Lanes height = at_bottom(functions[0], dx, dy, dz);
    Lanes outside0 = at_bottom(functions[1], dx, dy, dz);
    Lanes along0 = at_bottom(functions[2], dx, dy, dz);
    Lanes outside1 = at_bottom(functions[3], dx, dy, dz);
    Lanes along1 = at_bottom(functions[4], dx, dy, dz);
    Lanes outside2 = at_bottom(functions[5], dx, dy, dz);
    Lanes along2 = at_bottom(functions[6], dx, dy, dz);
    auto surely = hn::Zero(words);
    auto perhaps = hn::Zero(words);
    for (int z = 0; z < columns.steps; ++z) {
      const Lanes beyond0 = beyond(field, 0, along0);
      const Lanes off_face =
          hn::Max(hn::Max(outside0, hn::Abs(beyond0)), hn::Max(outside1, outside2));
      const Lanes in_plane = hn::Min(hn::Min(sum_of_squares(outside0, beyond0),
                                             sum_of_squares(outside1, beyond(field, 1, along1))),
                                     sum_of_squares(outside2, beyond(field, 2, along2)));
      const Lanes squared = hn::Add(hn::Mul(height, height),
                                    hn::IfThenElseZero(hn::Gt(off_face, hn::Zero(d)), in_plane));
      hn::StoreU(squared, d, &out.squared[z][first]);
      const auto bit = hn::Set(words, 1U << z);
      const auto is_sure = hn::RebindMask(words, hn::Le(squared, hn::Set(d, limits.surely)));
      const auto is_near = hn::RebindMask(words, hn::Le(squared, hn::Set(d, limits.perhaps)));
      surely = hn::Or(surely, hn::IfThenElseZero(is_sure, bit));
      perhaps = hn::Or(perhaps, hn::IfThenElseZero(is_near, bit));
      step(functions[0], height);
      step(functions[1], outside0);
      step(functions[2], along0);
      step(functions[3], outside1);
      step(functions[4], along1);
      step(functions[5], outside2);
      step(functions[6], along2);
    }
    hn::StoreU(surely, words, out.surely + first);
    hn::StoreU(perhaps, words, out.perhaps + first);
  }
}

}  // namespace
}  // namespace voxnear::detail::mesh::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace voxnear::detail::mesh {

HWY_EXPORT(sweep_piece);

namespace {

// About 100 microseconds of work.
constexpr std::int64_t kPiecesPerTask = 64;

/// Calls `visit(piece, leaves, swept)` for every piece.
template <class Visit>
void sweep(const SweepInput& input, const Visit& visit) {
  ++counters().launches;
  const Thresholds limits(input.band);
  parallel_ranges(input.count, kPiecesPerTask, [&](std::int64_t begin, std::int64_t end) {
    Swept swept;
    PieceLeaves leaves;
    for (std::int64_t i = begin; i < end; ++i) {
      const Piece piece = input.pieces[i];
      if (piece.box.empty()) continue;
      leaves.find(Group(), input.grid, piece);
      const Field field(input.triangles[piece.triangle], piece.box);
      HWY_DYNAMIC_DISPATCH(sweep_piece)(field, piece.box, limits, swept);
      visit(piece, leaves, swept);
    }
  });
}

// The columns of one x and one leaf along y make three mask words, one for each leaf along z.
void mark_voxels(Context& /*context*/, const SweepInput& input) {
  LeafMask* masks = input.table.masks;
  sweep(input, [&](const Piece& piece, const PieceLeaves& leaves, const Swept& swept) {
    const Columns columns(piece.box);
    const int shift[3] = {piece.box.low[0] & 7, piece.box.low[1] & 7, piece.box.low[2] & 7};
    for (int x = 0, column = 0; column < columns.count; ++x) {
      for (int y = 0; y < columns.height;) {
        const int leaf_y = (y + shift[1]) & ~7;
        std::uint64_t words[3] = {};
        for (const int end = std::min(columns.height, leaf_y + 8 - shift[1]); y < end;
             ++y, ++column) {
          const std::uint64_t inside =
              settle(input, piece, x, y, swept.surely[column], swept.perhaps[column]) << shift[2];
          for (int k = 0; k < 3; ++k)
            words[k] |= (inside >> 8 * k & 0xFF) << 8 * ((y + shift[1]) & 7);
        }
        for (int k = 0; k < 3; ++k) {
          if (words[k] == 0) continue;
          set_bits(&masks[leaves.at(x + shift[0], leaf_y, 8 * k)].words[(x + shift[0]) & 7],
                   words[k]);
        }
      }
    }
  });
}

void keep_nearest(Context& /*context*/, const SweepInput& input, std::uint32_t* nearest) {
  sweep(input, [&](const Piece& piece, const PieceLeaves& leaves, const Swept& swept) {
    const Columns columns(piece.box);
    for (int column = 0; column < columns.count; ++column) {
      const int x = (piece.box.low[0] & 7) + columns.x(column);
      const int y = (piece.box.low[1] & 7) + columns.y(column);
      const int bottom = piece.box.low[2] & 7;
      const std::uint32_t near = swept.perhaps[column] << bottom;
      for (int z = 0; near >> z != 0; z += 8) {
        const Run run = Run::of(input.table, leaves.at(x, y, z), x, y);
        for (std::uint32_t left = near >> z & run.active; left != 0; left &= left - 1) {
          const float squared = swept.squared[z + lowest_bit(left) - bottom][column];
          atomic_min(nearest + run.row_of(lowest_bit(left)), bit_cast<std::uint32_t>(squared));
        }
      }
    }
  });
}

const Implements mark_registration(mark_voxels_op, mark_voxels);
const Implements nearest_registration(keep_nearest_op, keep_nearest);

}  // namespace
}  // namespace voxnear::detail::mesh
#endif
