// Lays a kernel map's rows out in tiles (tap_map.h).

#include "algorithms/conv/kernels/slot_order.h"

namespace voxnear::detail::conv {
namespace {

/// A tile's sources at 32 taps, on their way from rows by voxel to rows by tap.
struct Transposing {
  std::int32_t voxels[kTileSlots];
  std::int32_t sources[kTileSlots][33];  // the odd width spreads a column over all banks
};

void tile_map(Context& context, const Array<std::int32_t>& table, const Relation& relation,
              const OrderView& target_sites, const OrderView& source_sites, Copies copies,
              const TapMap& out) {
  if (out.target_rows == 0) return;
  Executor executor(context);
  const MapView map = out.view();
  const int own_tap = copies == Copies::summed ? -1 : map.taps / 2;
  const bool merges = out.merged_rows > 0;
  const OrderView targets = target_sites;
  const OrderView sources = source_sites;
  const std::int32_t* kernel_map = table.data();
  const SlotOrder order = order_slots(executor, kernel_map, relation, targets);
  const SlotView slots{order.items.data(), order.bands.data(), targets.items};

  executor.for_each_group<Transposing>(
      "fill tiles", map.tiles,
      [=] VOXNEAR_DEVICE(const Group& group, std::int64_t tile, Transposing& shared) {
        std::int32_t* rows = map.targets_of(tile);
        for (int slot = group.lane(); slot < kTileSlots; slot += Group::kLanes) {
          const std::int64_t item = slots.item_in(tile * kTileSlots + slot);
          const bool used = item >= 0;
          rows[slot] = used ? targets.row_of(item) : -1;
          const std::int64_t voxel = used ? targets.voxel_of(item) : -1;
          const bool reads =
              used && (copies != Copies::first_reads || targets.first_item(voxel) == item);
          shared.voxels[slot] = reads ? static_cast<std::int32_t>(voxel) : -1;
        }
        for (int word = 0; word < map.words; ++word) {
          const int first = 32 * word;
          const int count = minimum(32, map.taps - first);
          group.sync();
          for (int tap = group.lane(); tap < count; tap += Group::kLanes) {
            for (int slot = 0; slot < kTileSlots; slot += kRowsInFlight) {
              std::int32_t found[kRowsInFlight];
              VOXNEAR_UNROLL
              for (int i = 0; i < kRowsInFlight; ++i) {
                const std::int64_t voxel = shared.voxels[slot + i];
                found[i] = voxel < 0 ? -1 : kernel_map[voxel * map.taps + first + tap];
              }
              VOXNEAR_UNROLL
              for (int i = 0; i < kRowsInFlight; ++i) {
                // No branch on `found`, whose hits follow no pattern.
                const std::int32_t voxel = maximum(found[i], 0);
                const std::int64_t item = sources.first_item(voxel);
                const bool merged = merges && sources.first_item(voxel + 1) > item + 1;
                found[i] =
                    found[i] >> 31 | (merged ? static_cast<std::int32_t>(sources.items + voxel)
                                             : sources.row_of(item));
              }
              VOXNEAR_UNROLL
              for (int i = 0; i < kRowsInFlight; ++i) shared.sources[slot + i][tap] = found[i];
            }
          }
          group.sync();
          std::uint32_t mask = 0;
          for (int slot = group.lane(); slot < kTileSlots; slot += Group::kLanes) {
            const std::int32_t own = rows[slot];
            for (int tap = 0; tap < count; ++tap) {
              const std::int32_t source = first + tap == own_tap ? own : shared.sources[slot][tap];
              map.sources_of(tile, first + tap)[slot] = source;
              mask |= source >= 0 ? 1U << tap : 0U;
            }
          }
          mask = group.bit_or(mask);
          if (group.lane() == 0) map.masks[tile * map.words + word] = mask;
        }
      });
}

// At one tap a voxel meets at most one voxel of the other side, so no two writes collide.
Array<std::int32_t> reverse_map(Context& context, const Array<std::int32_t>& table,
                                std::int64_t other_voxels) {
  const std::int64_t taps = table.shape()[1];
  auto result = context.allocate<std::int32_t>({other_voxels, taps});
  context.fill_bytes(result.data(), 0xFF, result.size() * sizeof(std::int32_t));
  const std::int32_t* forward = table.data();
  std::int32_t* reverse = result.data();
  Executor(context).for_each("reverse map", table.size(), [=] VOXNEAR_DEVICE(std::int64_t i) {
    if (forward[i] >= 0)
      reverse[forward[i] * taps + i % taps] = static_cast<std::int32_t>(i / taps);
  });
  return result;
}

const Implements tile_registration(tile_map_op, tile_map);
const Implements reverse_registration(reverse_map_op, reverse_map);

}  // namespace
}  // namespace voxnear::detail::conv
