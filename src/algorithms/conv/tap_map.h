#pragma once

// One direction of a plan. Its *targets* are the rows that it writes, and its *sources* the rows
// that they read.
//
// On a GPU, targets are sorted so that those with the same taps lie together. A place in that order
// is a *slot*, and 32 slots are a *tile*. Each tile has a mask of the taps that any of its slots
// has, and kernels visit only those. docs/convolution.md has the overview.

#include <cstdint>

#include "core/context.h"
#include "voxnear/conv.h"
#include "voxnear/kernel/qualifiers.h"

namespace voxnear::detail::conv {

inline constexpr int kTileSlots = 32;
/// A *band* is the most that a block of a kernel takes at once. A map is padded to whole bands.
/// Bands are reordered, so the one with the padding may lie anywhere.
inline constexpr int kBandTiles = 8;
inline constexpr int kBandSlots = kBandTiles * kTileSlots;

/// A map as kernels see it.
struct MapView {
  std::int32_t* targets;  ///< `[tiles, 32]`: each slot's row, or -1 in the padding
  std::int32_t* sources;  ///< `[tiles, taps, 32]`: the row that each slot reads at a tap, or -1
  std::uint32_t* masks;   ///< `[tiles, words]`
  std::int64_t tiles;
  int taps;
  int words;

  [[nodiscard]] VOXNEAR_HOST_DEVICE std::int32_t* targets_of(std::int64_t tile) const {
    return targets + tile * kTileSlots;
  }

  [[nodiscard]] VOXNEAR_HOST_DEVICE std::int32_t* sources_of(std::int64_t tile, int tap) const {
    return sources + (tile * taps + tap) * kTileSlots;
  }

  [[nodiscard]] VOXNEAR_HOST_DEVICE bool has(std::int64_t tile, int tap) const {
    return (masks[tile * words + tap / 32] >> (tap % 32) & 1) != 0;
  }
};

/// Each voxel's rows, where some voxel has several.
struct CopiesView {
  std::int32_t* starts;  ///< `[voxels + 1]`, over `rows`
  std::int32_t* rows;
  std::int64_t voxels;
};

struct MapShape {
  std::int64_t target_rows = 0;
  std::int64_t source_rows = 0;
  std::int64_t taps = 1;
  /// 0, unless the sources repeat a voxel and the map adds the copies up. Then it is their number
  /// of voxels, and the source `source_rows + v` stands for the copies of a voxel v that has
  /// several.
  std::int64_t merged_rows = 0;
  /// Whether the map's tap t is the weight's tap `taps - 1 - t`.
  bool mirrored = false;

  [[nodiscard]] std::int64_t tiles() const {
    return (target_rows + kBandSlots - 1) / kBandSlots * kBandTiles;
  }

  [[nodiscard]] std::int64_t words() const { return (taps + 31) / 32; }

  /// The numbers that a map of this shape holds.
  [[nodiscard]] std::int64_t size() const {
    return tiles() * (kTileSlots * (1 + taps) + words()) +
           (merged_rows > 0 ? merged_rows + 1 + source_rows : 0);
  }
};

/// One allocation with no pointers in it, so that PyTorch's compiler can pass it as a tensor.
struct TapMap : MapShape {
  Array<std::int32_t> data;

  [[nodiscard]] MapView view() const {
    std::int32_t* sources = data.data() + tiles() * kTileSlots;
    return {data.data(),
            sources,
            reinterpret_cast<std::uint32_t*>(sources + tiles() * kTileSlots * taps),
            tiles(),
            static_cast<int>(taps),
            static_cast<int>(words())};
  }

  /// Only if there are `merged_rows`.
  [[nodiscard]] CopiesView copies() const {
    std::int32_t* rows = data.data() + size() - source_rows;
    return {rows - (merged_rows + 1), rows, merged_rows};
  }
};

}  // namespace voxnear::detail::conv

namespace voxnear::detail {

/// A plan's two directions. A submanifold convolution's are one map, read mirrored on the way back.
struct PlanMaps {
  static const PlanMaps& of(const ConvPlan& plan) { return *plan.maps_; }

  conv::TapMap forward;
  conv::TapMap reverse;

  [[nodiscard]] Device device() const { return forward.data.device(); }
};

}  // namespace voxnear::detail
