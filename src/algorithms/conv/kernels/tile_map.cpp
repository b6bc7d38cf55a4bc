// Sorts a kernel map's rows by their taps, and lays them out in tiles (tap_map.h).

#include <algorithm>
#include <bit>

#include "algorithms/conv/plan_ops.h"
#include "backend/executor.h"

namespace voxnear::detail::conv {
namespace {

/// Rows are sorted only within windows of 2^this neighbouring voxels. Up to about this size, fewer
/// unused taps in a tile are worth more than rows that stay in the L2 cache.
constexpr int kWindowBits = 20;

/// A warp reads one row of the kernel map at a time, and this many before it uses the first.
constexpr int kRowsInFlight = std::min(8, Group::kLanes);

/// The position of a mask in the Gray code, in which neighbours differ by few bits.
VOXNEAR_DEVICE std::uint32_t gray_rank(std::uint32_t mask) {
  VOXNEAR_UNROLL
  for (int shift = 1; shift < 32; shift *= 2) mask ^= mask >> shift;
  return mask;
}

/// The targets' items, by window and then by taps.
Array<std::uint32_t> sort_items(Executor& executor, const std::int32_t* kernel_map, int taps,
                                const OrderView targets) {
  const std::int64_t count = targets.items;

  const auto window_bits =
      static_cast<int>(std::bit_width(static_cast<std::uint64_t>(count - 1) >> kWindowBits));
  // Where a key has too few bits, each stands for several consecutive taps.
  const int taps_per_bit = (taps - 1) / (32 - window_bits) + 1;
  const int mask_bits = (taps - 1) / taps_per_bit + 1;

  auto key_array = executor.context().allocate<std::uint32_t>(count);
  auto item_array = executor.context().allocate<std::uint32_t>(count);
  std::uint32_t* keys = key_array.data();
  std::uint32_t* items = item_array.data();
  executor.for_each_group(
      "make tap keys", (count + Group::kLanes - 1) / Group::kLanes,
      [=] VOXNEAR_DEVICE(const Group& group, std::int64_t run) {
        const std::int64_t item = minimum(count - 1, run * Group::kLanes + group.lane());
        const auto voxel = static_cast<std::int32_t>(targets.voxel_of(item));
        std::uint32_t mask = 0;
        for (int first = 0; first < taps; first += Group::kLanes) {
          const int tap = minimum(taps - 1, first + group.lane());
          const std::uint32_t bit = 1U << (mask_bits - 1 - tap / taps_per_bit);
          for (int row = 0; row < Group::kLanes; row += kRowsInFlight) {
            std::int32_t found[kRowsInFlight];
            VOXNEAR_UNROLL
            for (int i = 0; i < kRowsInFlight; ++i) {
              found[i] = kernel_map[std::int64_t{group.shuffle(voxel, row + i)} * taps + tap];
            }
            VOXNEAR_UNROLL
            for (int i = 0; i < kRowsInFlight; ++i) {
              const std::uint32_t bits = group.bit_or(found[i] >= 0 ? bit : 0U);
              if (group.lane() == row + i) mask |= bits;
            }
          }
        }
        if (run * Group::kLanes + group.lane() >= count) return;
        keys[item] = static_cast<std::uint32_t>(item >> kWindowBits << mask_bits) | gray_rank(mask);
        items[item] = static_cast<std::uint32_t>(item);
      });
  executor.sort_pairs(key_array, item_array, window_bits + mask_bits);
  return item_array;
}

/// A tile's sources at 32 taps, on their way from rows by voxel to rows by tap.
struct Transposing {
  std::int32_t voxels[kTileSlots];
  std::int32_t sources[kTileSlots][33];  // the odd width spreads a column over all banks
};

void tile_map(Context& context, const Array<std::int32_t>& table, const OrderView& target_sites,
              const OrderView& source_sites, Copies copies, const TapMap& out) {
  if (out.target_rows == 0) return;
  Executor executor(context);
  const MapView map = out.view();
  const int own_tap = copies == Copies::summed ? -1 : map.taps / 2;
  const bool merges = out.merged_rows > 0;
  const OrderView targets = target_sites;
  const OrderView sources = source_sites;
  const std::int32_t* kernel_map = table.data();
  // The CPU lists a tile's pairs before it multiplies, so it loses nothing to unused taps, and
  // keeps the voxels' order for its caches.
  const auto sorted = Executor::kIsGpu ? sort_items(executor, kernel_map, map.taps, targets)
                                       : Array<std::uint32_t>();
  const std::uint32_t* items = sorted.data();

  executor.for_each_group<Transposing>(
      "fill tiles", map.tiles,
      [=] VOXNEAR_DEVICE(const Group& group, std::int64_t tile, Transposing& shared) {
        std::int32_t* rows = map.targets_of(tile);
        for (int slot = group.lane(); slot < kTileSlots; slot += Group::kLanes) {
          const std::int64_t at = tile * kTileSlots + slot;
          const bool used = at < targets.items;
          const std::int64_t item = Executor::kIsGpu && used ? items[at] : at;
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
