#include "algorithms/conv/kernels/slot_order.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <functional>
#include <numeric>

#include "primitives/integers.h"

namespace voxnear::detail::conv {
namespace {

/// Rows are sorted only within windows of 2^this neighbouring voxels. Up to about this size, fewer
/// unused taps in a tile are worth more than rows that stay in the L2 cache.
constexpr int kWindowBits = 20;

/// With no more bands than this, all run at once on a large GPU, and their order does not matter.
constexpr std::int64_t kFewBands = kDeviceKind == DeviceKind::cuda ? 64 : 4;

/// Bands move only within their window.
constexpr int kRunBits = kWindowBits - std::countr_zero(unsigned{kBandSlots});

/// Bands are not ordered for this few taps. Such a plan usually serves one layer, which does not
/// repay the sort.
constexpr int kFewTaps = 8;

/// The position of a mask in the Gray code, in which neighbours differ by few bits.
VOXNEAR_DEVICE std::uint32_t gray_rank(std::uint32_t mask) {
  VOXNEAR_UNROLL
  for (int shift = 1; shift < 32; shift *= 2) mask ^= mask >> shift;
  return mask;
}

/// A row's key is its window, and then the Gray rank of a mask of its taps.
struct KeyLayout {
  KeyLayout(const Relation& relation, std::int64_t rows)
      : taps(static_cast<int>(relation.taps())),
        window_bits(bits_for(ceil_div(rows, 1 << kWindowBits))),
        taps_per_bit((taps - 1) / (32 - window_bits) + 1),
        mask_bits((taps - 1) / taps_per_bit + 1) {
    std::array<int, 32> order{};
    std::iota(order.begin(), order.end(), 0);
    // The leading bits are the ones on which a tile's rows agree. They go to the taps that fewest
    // rows have, which are those farthest from the centre.
    if (taps_per_bit == 1) {
      std::ranges::stable_sort(order.begin(), order.begin() + taps, std::greater(),
                               [&](int tap) { return remoteness(relation, tap); });
    }
    for (int rank = 0; rank < mask_bits; ++rank) {
      places[order[rank]] = static_cast<std::uint8_t>(mask_bits - 1 - rank);
    }
  }

  static std::int64_t remoteness(const Relation& relation, std::int64_t tap) {
    std::int64_t sum = 0;
    for (int axis = 2; axis >= 0; tap /= relation.axes[axis--].size) {
      sum += std::abs(2 * (tap % relation.axes[axis].size) + 1 - relation.axes[axis].size);
    }
    return sum;
  }

  [[nodiscard]] VOXNEAR_DEVICE std::uint32_t bit_of(int tap) const {
    return 1U << places[tap / taps_per_bit];
  }

  [[nodiscard]] VOXNEAR_DEVICE std::uint32_t key(std::int64_t item, std::uint32_t mask) const {
    return static_cast<std::uint32_t>(item >> kWindowBits << mask_bits) | gray_rank(mask);
  }

  [[nodiscard]] VOXNEAR_DEVICE std::uint32_t mask_of(std::uint32_t key) const {
    const std::uint32_t rank = key & ~0U >> (32 - mask_bits);
    return rank ^ rank >> 1;
  }

  int taps;
  int window_bits;
  int taps_per_bit;  ///< where a key has too few bits, each stands for several consecutive taps
  int mask_bits;
  std::uint8_t places[32] = {};
};

void make_keys(Executor& executor, const std::int32_t* kernel_map, const KeyLayout layout,
               const OrderView targets, std::uint32_t* keys, std::uint32_t* items) {
  const std::int64_t count = targets.items;
  const int taps = layout.taps;
  executor.for_each_group(
      "make tap keys", (count + Group::kLanes - 1) / Group::kLanes,
      [=] VOXNEAR_DEVICE(const Group& group, std::int64_t run) {
        const std::int64_t item = minimum(count - 1, run * Group::kLanes + group.lane());
        const auto voxel = static_cast<std::int32_t>(targets.voxel_of(item));
        std::uint32_t mask = 0;
        for (int first = 0; first < taps; first += Group::kLanes) {
          const int tap = minimum(taps - 1, first + group.lane());
          const std::uint32_t bit = layout.bit_of(tap);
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
        keys[item] = layout.key(item, mask);
        items[item] = static_cast<std::uint32_t>(item);
      });
}

/// Orders the bands by falling number of taps, so that all multiprocessors finish at about the same
/// time. The result is empty if they stay in place.
Array<std::uint32_t> order_bands(Executor& executor, const KeyLayout layout,
                                 const Array<std::uint32_t>& sorted_keys) {
  constexpr int kCostBits = 8;  // of the taps that a band's tiles lack, in all
  const std::int64_t rows = sorted_keys.size();
  const std::int64_t count = (rows + kBandSlots - 1) / kBandSlots;
  if (count <= kFewBands || layout.taps <= kFewTaps) return {};
  auto cost_array = executor.context().allocate<std::uint32_t>(count);
  auto band_array = executor.context().allocate<std::uint32_t>(count);
  const std::uint32_t* keys = sorted_keys.data();
  std::uint32_t* costs = cost_array.data();
  std::uint32_t* bands = band_array.data();
  executor.for_each_group(
      "weigh bands", count, [=] VOXNEAR_DEVICE(const Group& group, std::int64_t band) {
        int visits = 0;
        VOXNEAR_UNROLL
        for (int tile = 0; tile < kBandTiles; ++tile) {
          const std::int64_t slot = band * kBandSlots + tile * kTileSlots + group.lane();
          visits += popcount(group.bit_or(slot < rows ? layout.mask_of(keys[slot]) : 0));
        }
        if (group.lane() != 0) return;
        costs[band] = static_cast<std::uint32_t>(band >> kRunBits << kCostBits) |
                      minimum(32 * kBandTiles - visits, (1 << kCostBits) - 1);
        bands[band] = static_cast<std::uint32_t>(band);
      });
  executor.sort_pairs(cost_array, band_array,
                      kCostBits + bits_for(ceil_div<std::int64_t>(count, 1 << kRunBits)));
  return band_array;
}

}  // namespace

SlotOrder order_slots(Executor& executor, const std::int32_t* kernel_map, const Relation& relation,
                      const OrderView& targets) {
  // The CPU lists a tile's pairs before it multiplies, so it loses nothing to unused taps, and
  // keeps the voxels' order for its caches.
  if (!Executor::kIsGpu) return {};
  const KeyLayout layout(relation, targets.items);
  auto keys = executor.context().allocate<std::uint32_t>(targets.items);
  auto items = executor.context().allocate<std::uint32_t>(targets.items);
  make_keys(executor, kernel_map, layout, targets, keys.data(), items.data());
  executor.sort_pairs(keys, items, layout.window_bits + layout.mask_bits);
  return {items, order_bands(executor, layout, keys)};
}

}  // namespace voxnear::detail::conv
