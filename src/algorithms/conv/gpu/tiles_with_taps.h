#pragma once

#include <cstdint>

#include "algorithms/conv/kernels/outer_view.h"

namespace voxnear::detail::conv {

/// The tiles that have any of a task's `kTaps` taps. A whole group calls it, and looks at 32 tiles
/// at once, one round ahead of their use.
///
/// Groups can share the tiles in two ways. Each may look only at every `step`-th tile of the part,
/// from its `offset`. Or `kTurns` groups all look at every tile, and take those that they find in
/// turn, which gives them equal shares.
template <int kTaps = 1, int kTurns = 1>
class TilesWithTaps {
 public:
  VOXNEAR_DEVICE TilesWithTaps(const MapView& map, const Parts& parts, const OuterTask& task,
                               const Group& group, int offset = 0, int step = 1)
      : group_(group),
        tap_(task.tap),
        step_(step),
        first_(static_cast<int>(parts.begin(task.part)) + offset - 32 * step),
        end_(static_cast<int>(parts.end(task.part))) {
    look_ahead(map);
  }

  /// How many tiles go to other groups before this one's next.
  [[nodiscard]] VOXNEAR_DEVICE int turn() const { return (kTurns - turn_ % kTurns) % kTurns; }
  VOXNEAR_DEVICE void set_turn(int turn) { turn_ = kTurns - turn; }

  /// -1 after the last.
  VOXNEAR_DEVICE int next(const MapView& map) {
    while (left_ == 0) {
      if (first_ + 32 * step_ >= end_) return -1;
      first_ += 32 * step_;
      own_ = static_cast<std::uint32_t>(ahead_ >> (tap_ % 32)) & ((1U << kTaps) - 1);
      left_ = group_.ballot(own_ != 0);
      if constexpr (kTurns > 1) {
        if ((turn_ + popcount(left_ & ((1U << group_.lane()) - 1))) % kTurns != 0) own_ = 0;
        turn_ += popcount(left_);
        left_ = group_.ballot(own_ != 0);
      }
      const int tile = first_ + group_.lane() * step_;
      if (own_ != 0) prefetch(map.targets_of(tile));
      VOXNEAR_UNROLL
      for (int i = 0; i < kTaps; ++i) {
        if ((own_ >> i & 1) != 0) prefetch(map.sources_of(tile, tap_ + i));
      }
      look_ahead(map);
    }
    lane_ = lowest_bit(left_);
    left_ &= left_ - 1;
    return first_ + lane_ * step_;
  }

  /// A bit for each of the task's taps that the latest tile has.
  [[nodiscard]] VOXNEAR_DEVICE std::uint32_t taps() const {
    return kTaps == 1 ? 1 : group_.shuffle(own_, lane_);
  }

 private:
  VOXNEAR_DEVICE void look_ahead(const MapView& map) {
    const int tile = first_ + (32 + group_.lane()) * step_;
    const std::uint32_t* word = map.masks + std::int64_t{tile} * map.words + tap_ / 32;
    const bool straddles = tap_ % 32 + kTaps > 32 && tap_ / 32 + 1 < map.words;
    ahead_ = tile < end_ ? word[0] : 0;
    if (kTaps > 1 && straddles && tile < end_) ahead_ |= std::uint64_t{word[1]} << 32;
  }

  Group group_;
  int tap_;
  int step_;
  int first_;
  int end_;
  int turn_ = 0;  // a multiple of kTurns when the next tile found is this group's
  int lane_ = 0;
  std::uint32_t left_ = 0;
  std::uint32_t own_ = 0;
  std::uint64_t ahead_ = 0;
};

}  // namespace voxnear::detail::conv
