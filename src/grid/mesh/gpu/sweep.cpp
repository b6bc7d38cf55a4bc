// Sweeps on GPUs: a group takes one piece at a time, and a lane one of its columns.

#include "grid/mesh/kernels/sweep.h"

#include <algorithm>

namespace voxnear::detail::mesh {
namespace {

// With fewer groups than this, each takes fewer pieces.
constexpr std::int64_t kGroupsToFillGpu = 8192;
// Leaves 128 registers, which the float64 parts need.
constexpr int kBlocksPerMultiprocessor = 4;

/// One column of a box, from its lowest voxel up.
class Column {
 public:
  VOXNEAR_DEVICE Column(const Field& field, const Box& box, int x, int y) : field_(field) {
    const auto dx = static_cast<float>(x - Field::half_of(box, 0));
    const auto dy = static_cast<float>(y - Field::half_of(box, 1));
    const auto dz = static_cast<float>(-Field::half_of(box, 2));
    VOXNEAR_UNROLL
    for (int f = 0; f < Field::kFunctions; ++f) {
      const Affine& function = field.functions[f];
      values_[f] = function.constant + dz * function.z + dx * function.x + dy * function.y;
    }
  }

  /// The squared distance of the current voxel. The column then moves on to the next.
  VOXNEAR_DEVICE float step() {
    float off_face = 0;
    float in_plane = 0;
    VOXNEAR_UNROLL
    for (int edge = 0; edge < 3; ++edge) {
      const float outside = values_[1 + 2 * edge];
      const float along = values_[2 + 2 * edge];
      const float beyond = along - minimum(maximum(along, field_.starts[edge]), field_.ends[edge]);
      const float to_edge = outside * outside + beyond * beyond;
      // Past a sliver's tip, rounding can put a voxel inside all three edges, but not also over the
      // longest one.
      off_face = maximum(outside, edge == 0 ? absolute(beyond) : off_face);
      in_plane = edge == 0 ? to_edge : minimum(in_plane, to_edge);
    }
    const float squared = values_[0] * values_[0] + (off_face > 0 ? in_plane : 0.0F);
    VOXNEAR_UNROLL
    for (int f = 0; f < Field::kFunctions; ++f) values_[f] += field_.functions[f].z;
    return squared;
  }

 private:
  const Field& field_;
  float values_[Field::kFunctions];
};

struct SweepShared {
  Field fields[Group::kLanes];
  Piece pieces[Group::kLanes];
  PieceLeaves leaves;
};

/// Calls `visit(piece, leaves, column, x, y, steps)` for every column of every piece.
///
/// Each lane sets up one piece, and then the group shares out the columns of each in turn. So no
/// lane repeats another's float64 work, and all take the same number of steps.
template <class Visit>
void sweep(Context& context, const char* name, SweepInput input, Visit visit) {
  const std::int64_t per_group =
      std::min(input.count / kGroupsToFillGpu + 1, std::int64_t{Group::kLanes});
  Executor(context).for_each_group<SweepShared, kBlocksPerMultiprocessor>(
      name, (input.count + per_group - 1) / per_group,
      [=] VOXNEAR_DEVICE(const Group& group, std::int64_t run, SweepShared& shared) {
        const auto count = static_cast<int>(minimum(per_group, input.count - run * per_group));
        if (group.lane() < count) {
          const Piece own = input.pieces[run * per_group + group.lane()];
          shared.pieces[group.lane()] = own;
          if (!own.box.empty()) {
            shared.fields[group.lane()] = Field(input.triangles[own.triangle], own.box);
          }
        }
        for (int turn = 0; turn < count; ++turn) {
          group.sync();  // the pieces are written, and the last one's leaves are done with
          const Piece piece = shared.pieces[turn];
          if (piece.box.empty()) continue;
          shared.leaves.find(group, input.grid, piece);
          const Field field = shared.fields[turn];
          const Columns columns(piece.box);
          for (int i = group.lane(); i < columns.count; i += Group::kLanes) {
            Column column(field, piece.box, columns.x(i), columns.y(i));
            visit(piece, shared.leaves, column, columns.x(i), columns.y(i), columns.steps);
          }
        }
      });
}

struct MarkVoxels {
  SweepInput input;
  Thresholds limits;

  VOXNEAR_DEVICE void operator()(const Piece& piece, const PieceLeaves& leaves, Column& column,
                                 int x, int y, int steps) const {
    std::uint32_t surely = 0;
    std::uint32_t perhaps = 0;
    for (int z = 0; z < steps; ++z) {
      const float squared = column.step();
      if (squared <= limits.surely) surely |= 1U << z;
      if (squared <= limits.perhaps) perhaps |= 1U << z;
    }
    std::uint32_t inside = settle(input, piece, x, y, surely, perhaps) << (piece.box.low[2] & 7);
    x += piece.box.low[0] & 7;
    y += piece.box.low[1] & 7;
    for (int z = 0; inside != 0; z += 8, inside >>= 8) {
      const std::uint64_t bits = std::uint64_t{inside & 0xFF} << (y & 7) * 8;
      if (bits != 0) set_bits(&input.table.masks[leaves.at(x, y, z)].words[x & 7], bits);
    }
  }
};

struct KeepNearest {
  TableView table;
  Thresholds limits;
  std::uint32_t* nearest;

  VOXNEAR_DEVICE void operator()(const Piece& piece, const PieceLeaves& leaves, Column& column,
                                 int x, int y, int steps) const {
    x += piece.box.low[0] & 7;
    y += piece.box.low[1] & 7;
    const int bottom = piece.box.low[2] & 7;
    Run run;
    for (int z = bottom; z < bottom + steps; ++z) {
      if (z == bottom || z % 8 == 0) run = Run::of(table, leaves.at(x, y, z), x, y);
      const float squared = column.step();
      if (squared > limits.perhaps || (run.active >> (z & 7) & 1) == 0) continue;
      atomic_min(nearest + run.row_of(z), bit_cast<std::uint32_t>(squared));
    }
  }
};

void mark_voxels(Context& context, const SweepInput& input) {
  sweep(context, "mark voxels", input, MarkVoxels{input, Thresholds(input.band)});
}

void keep_nearest(Context& context, const SweepInput& input, std::uint32_t* nearest) {
  sweep(context, "keep nearest", input, KeepNearest{input.table, Thresholds(input.band), nearest});
}

const Implements mark_registration(mark_voxels_op, mark_voxels);
const Implements nearest_registration(keep_nearest_op, keep_nearest);

}  // namespace
}  // namespace voxnear::detail::mesh
