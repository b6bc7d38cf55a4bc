#pragma once

// Which target goes into each slot of a map (tap_map.h).

#include "algorithms/conv/plan_ops.h"
#include "backend/executor.h"

namespace voxnear::detail::conv {

/// A warp reads one row of the kernel map at a time, and this many before it uses the first.
inline constexpr int kRowsInFlight = Group::kLanes < 8 ? Group::kLanes : 8;

struct SlotView {
  /// The target's item, or -1 in the padding.
  [[nodiscard]] VOXNEAR_DEVICE std::int64_t item_in(std::int64_t slot) const {
    if (bands != nullptr) {
      slot = std::int64_t{bands[slot / kBandSlots]} * kBandSlots + slot % kBandSlots;
    }
    if (slot >= count) return -1;
    return items != nullptr ? std::int64_t{items[slot]} : slot;
  }

  const std::uint32_t* items;
  const std::uint32_t* bands;
  std::int64_t count;
};

/// Either array is empty where nothing moves.
struct SlotOrder {
  Array<std::uint32_t> items;  ///< the targets' items, sorted by their taps
  Array<std::uint32_t> bands;  ///< the bands of those, the ones with most taps first
};

SlotOrder order_slots(Executor& executor, const std::int32_t* kernel_map, const Relation& relation,
                      const OrderView& targets);

}  // namespace voxnear::detail::conv
