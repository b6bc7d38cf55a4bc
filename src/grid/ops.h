#pragma once

// What the checks ask of each back end. Arrays are on the context's device and of valid types and
// shapes, and tables have been passed to `Context::reads`.

#include <algorithm>
#include <cstdint>
#include <span>

#include "core/op.h"
#include "grid/table/leaf_table.h"
#include "grid/table/members.h"
#include "primitives/splits.h"

namespace voxnear::detail {

/// `[N, 3]` integer coordinates, or points with their members' transforms.
struct Positions {
  AnyView array;
  SplitsView splits;
  TransformsView transforms;
};

/// Where a kernel writes rows, as int32 or int64.
struct RowOutput {
  void* data;
  bool wide;

  explicit RowOutput(const AnyView& array)
      : data(array.mutable_data()), wide(array.dtype() == DType::int64) {}

  VOXNEAR_HOST_DEVICE void set(std::int64_t at, std::int64_t row) const {
    if (wide) {
      static_cast<std::int64_t*>(data)[at] = row;
    } else {
      static_cast<std::int32_t*>(data)[at] = static_cast<std::int32_t>(row);
    }
  }

  [[nodiscard]] VOXNEAR_HOST_DEVICE std::int64_t get(std::int64_t at) const {
    return wide ? static_cast<std::int64_t*>(data)[at] : static_cast<std::int32_t*>(data)[at];
  }
};

/// Along one axis, a coarse voxel reaches `size` fine ones that are `dilation` apart, from
/// `stride * coarse - pad` on.
struct AxisRelation {
  std::int64_t size = 1;
  std::int64_t stride = 1;
  std::int64_t pad = 0;
  std::int64_t dilation = 1;

  /// The fine voxels from the first tap to the last.
  [[nodiscard]] VOXNEAR_HOST_DEVICE std::int64_t span() const { return dilation * (size - 1) + 1; }

  [[nodiscard]] VOXNEAR_HOST_DEVICE std::int64_t first_fine(std::int64_t coarse) const {
    return stride * coarse - pad;
  }
  [[nodiscard]] VOXNEAR_HOST_DEVICE std::int64_t last_fine(std::int64_t coarse) const {
    return first_fine(coarse) + span() - 1;
  }
  /// The coarse voxels whose span holds `fine` run from this up to `last_coarse`. There may be
  /// none.
  [[nodiscard]] VOXNEAR_HOST_DEVICE std::int64_t first_coarse(std::int64_t fine) const {
    return last_coarse(fine - span()) + 1;
  }
  [[nodiscard]] VOXNEAR_HOST_DEVICE std::int64_t last_coarse(std::int64_t fine) const {
    const std::int64_t shifted = fine + pad;
    return shifted >= 0 ? shifted / stride : ~(~shifted / stride);
  }

  friend bool operator==(const AxisRelation&, const AxisRelation&) = default;
};

/// Refining, coarsening, dilating by cubes and both convolutions are all such a relation.
struct Relation {
  AxisRelation axes[3];

  static Relation cube(const AxisRelation& axis) { return {{axis, axis, axis}}; }

  [[nodiscard]] VOXNEAR_HOST_DEVICE std::int64_t taps() const {
    return axes[0].size * axes[1].size * axes[2].size;
  }

  friend bool operator==(const Relation&, const Relation&) = default;
};

/// Which side of a relation an operation makes.
enum class Side : std::uint8_t { coarse, fine };

/// The most leaves along an axis that a run of `voxels` can touch.
VOXNEAR_HOST_DEVICE inline std::int64_t leaves_spanned(std::int64_t voxels) {
  return (voxels + 6) / 8 + 1;
}

/// The most leaves along an axis that one leaf's voxels can reach.
inline std::int64_t leaves_reached(const AxisRelation& axis, Side result) {
  const std::int64_t span = axis.span();
  if (result == Side::coarse) return leaves_spanned((span + 6) / axis.stride + 1);
  return std::min(leaves_spanned(7 * axis.stride + span), 8 * leaves_spanned(span));
}

/// Members `begin` up to `end` of a table.
struct MemberRun {
  const LeafTable* table;
  std::int64_t begin;
  std::int64_t end;
};

// Building a table.

VOXNEAR_API extern Op<LeafTable(Context&, const Positions&)> from_positions_op;
VOXNEAR_API extern Op<LeafTable(Context&, const AnyView& origins, const std::uint64_t* masks,
                                const SplitsView&)>
    from_leaves_op;
/// `mask` is `[B, X, Y, Z]` bools.
VOXNEAR_API extern Op<LeafTable(Context&, const AnyView& mask)> from_dense_op;
VOXNEAR_API extern Op<LeafTable(Context&, std::span<const MemberRun>)> concat_op;

// New topologies. A `Box` is one around the result.

/// Leaves out the voxels beyond the box.
VOXNEAR_API extern Op<LeafTable(Context&, const LeafTable&, const Relation&, Side, const Box&)>
    resample_op;
/// Coarsens or refines by 2.
VOXNEAR_API extern Op<LeafTable(Context&, const LeafTable&, Side, const Box&)> octave_op;
VOXNEAR_API extern Op<LeafTable(Context&, const LeafTable&, int connectivity, const Box&)>
    dilate_op;
VOXNEAR_API extern Op<LeafTable(Context&, const LeafTable&, int connectivity)> erode_op;
VOXNEAR_API extern Op<LeafTable(Context&, const LeafTable&, const std::uint8_t* keep)> prune_op;
VOXNEAR_API extern Op<LeafTable(Context&, const LeafTable&, const LeafTable&)> merge_op;
/// Intersects with the second table, or with its complement.
VOXNEAR_API extern Op<LeafTable(Context&, const LeafTable&, const LeafTable&, bool complement)>
    intersect_op;

// Lookups, lists of voxels and kernel maps.

VOXNEAR_API extern Op<void(Context&, const LeafTable&, const Positions&, RowOutput)> lookup_op;
VOXNEAR_API extern Op<void(Context&, const LeafTable&, const LeafTable& other, RowOutput)>
    rows_in_op;
/// Writes coordinates if `out` is int32, and otherwise centres.
VOXNEAR_API extern Op<void(Context&, const LeafTable&, const TransformsView&, const AnyView& out)>
    list_voxels_op;
VOXNEAR_API extern Op<void(Context&, const LeafTable&, const Leaves& out)> list_leaves_op;
VOXNEAR_API extern Op<AnyArray(Context&, const LeafTable& fine, const LeafTable& coarse,
                               const Relation&, DType)>
    kernel_map_op;
VOXNEAR_API extern Op<KernelPairs(Context&, const LeafTable& fine, const LeafTable& coarse,
                                  const Relation&, DType)>
    kernel_pairs_op;

// Writing NanoVDB.

/// `names` is null, or has a whole name field for each member.
VOXNEAR_API extern Op<void(Context&, const LeafTable&, const TransformsView&, const char* names,
                           std::uint8_t* out)>
    write_nanovdb_op;

}  // namespace voxnear::detail
