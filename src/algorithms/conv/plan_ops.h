#pragma once

// The device's steps in making sites and plans.

#include <cstdint>

#include "algorithms/conv/tap_map.h"
#include "core/op.h"
#include "grid/ops.h"
#include "voxnear/conv.h"

namespace voxnear::detail {

/// The caller's rows, sorted by voxel and then by row. An entry of that list is an *item*.
struct RowOrder {
  /// Null for sites in their grid's order.
  static const RowOrder* of(const Sites& sites) { return sites.order_.get(); }

  Array<std::int32_t> rows;
  // If every voxel has one row, these two are empty, and item i is voxel i.
  Array<std::uint32_t> voxels;  ///< of each item
  Array<std::int32_t> starts;   ///< `[voxels + 1]`, over the items
};

namespace conv {

/// Sites as kernels see them.
struct OrderView {
  const std::int32_t* rows = nullptr;
  const std::uint32_t* voxels = nullptr;
  const std::int32_t* starts = nullptr;
  std::int64_t items = 0;

  /// Declares that the call reads the sites.
  OrderView(Context& context, const Sites& sites) : items(sites.rows()) {
    context.reads(sites.grid().table().bytes());
    if (const RowOrder* order = RowOrder::of(sites)) {
      context.reads(order->rows, order->voxels, order->starts);
      rows = order->rows.data();
      voxels = order->voxels.data();
      starts = order->starts.data();
    }
  }

  [[nodiscard]] VOXNEAR_HOST_DEVICE bool repeats() const { return voxels != nullptr; }

  [[nodiscard]] VOXNEAR_HOST_DEVICE std::int32_t row_of(std::int64_t item) const {
    return rows != nullptr ? rows[item] : static_cast<std::int32_t>(item);
  }

  [[nodiscard]] VOXNEAR_HOST_DEVICE std::int64_t voxel_of(std::int64_t item) const {
    return repeats() ? voxels[item] : item;
  }

  [[nodiscard]] VOXNEAR_HOST_DEVICE std::int64_t first_item(std::int64_t voxel) const {
    return repeats() ? starts[voxel] : voxel;
  }
};

/// The grid of `[N, 1 + d]` indices, and their order. Throws if a member is out of range.
VOXNEAR_API extern Op<LeafTable(Context&, const AnyView& indices, std::int64_t members,
                                RowOrder& order)>
    sites_op;

VOXNEAR_API extern Op<void(Context&, const LeafTable&, const OrderView&,
                           const Array<std::int32_t>& out)>
    list_indices_op;

/// From a kernel map, `[voxels, taps]`, that of the opposite direction, with `other_voxels` rows.
VOXNEAR_API extern Op<Array<std::int32_t>(Context&, const Array<std::int32_t>& kernel_map,
                                          std::int64_t other_voxels)>
    reverse_map_op;

/// What the copies of a voxel do, at every tap but a submanifold convolution's centre.
enum class Copies : std::uint8_t {
  summed,       ///< as sources they are added up, and as targets each reads
  first_read,   ///< the same, but only the first is a source
  first_reads,  ///< the transpose of that: they are added up, and only the first is a target
};

/// Sorts a kernel map into the tiles of `out`, in the callers' rows. Unless copies are `summed`,
/// each target reads its own row at the middle tap.
VOXNEAR_API extern Op<void(Context&, const Array<std::int32_t>& kernel_map, const Relation&,
                           const OrderView& targets, const OrderView& sources, Copies,
                           const TapMap& out)>
    tile_map_op;

}  // namespace conv
}  // namespace voxnear::detail
