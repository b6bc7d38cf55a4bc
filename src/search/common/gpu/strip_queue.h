#pragma once

#include <cstdint>

#include "search/common/gpu/collectors.h"

namespace voxnear::detail::search {

/// Hands out each strip of one query at most once, a group's worth at a time, as a candidate whose
/// row is the strip and whose s is its bound.
///
/// The first rounds are ranked: each reads all bounds and takes the lowest that are left. The
/// nearest points are in those strips, so the limit falls at once and usually one round is enough.
/// What is left after them comes in the order of memory.
class StripQueue {
 public:
  VOXNEAR_DEVICE StripQueue(const float* bounds, std::int32_t count, int ranked_rounds)
      : bounds_(bounds), count_(count), rounds_(ranked_rounds) {}

  /// Whether a strip with a bound of at most `highest` may be left.
  [[nodiscard]] VOXNEAR_DEVICE bool has_more(float highest) const {
    return position_ < count_ && !exhausted_ && unranked_.s <= highest;
  }

  [[nodiscard]] VOXNEAR_DEVICE bool is_ranked() const { return rounds_ > 0; }

  /// One strip for each lane, or `kNoRow`. Strips above `highest` may be left out.
  VOXNEAR_DEVICE Candidate<float> take(const Group& group, float highest) {
    if (is_ranked()) return take_lowest(group, highest);
    const Candidate<float> mine = at(position_ + group.lane());
    position_ += Group::kLanes;
    return {mine < unranked_ ? kNoRow : mine.row, mine.s};
  }

 private:
  // Loads in flight for each lane: a group has the whole row to read, and few groups run.
  static constexpr int kLoads = 8;

  [[nodiscard]] VOXNEAR_DEVICE Candidate<float> at(std::int32_t strip) const {
    if (strip >= count_) return {kNoRow, Real<float>::kInfinity};
    return {static_cast<std::uint32_t>(strip), bounds_[strip]};
  }

  VOXNEAR_DEVICE Candidate<float> take_lowest(const Group& group, float highest) {
    LaneList<float> lowest(Group::kLanes, highest);
    for (std::int32_t first = 0; first < count_; first += kLoads * Group::kLanes) {
      float least = Real<float>::kInfinity;
      VOXNEAR_UNROLL
      for (int i = 0; i < kLoads; ++i) {
        least = minimum(least, at(first + i * Group::kLanes + group.lane()).s);
      }
      if (!group.any(least <= lowest.limit())) continue;
      for (int i = 0; i < kLoads; ++i) {
        const Candidate<float> mine = at(first + i * Group::kLanes + group.lane());
        lowest.offer(group, mine.s, mine.row, mine.row != kNoRow && !(mine < unranked_));
      }
    }
    --rounds_;
    const Candidate<float> last = of_lane(group, lowest.mine(), Group::kLanes - 1);
    exhausted_ = last.row == kNoRow;
    unranked_ = {last.row + 1, last.s};
    return lowest.mine();
  }

  const float* bounds_;
  std::int32_t count_;
  int rounds_;
  std::int32_t position_ = 0;
  Candidate<float> unranked_{0, -Real<float>::kInfinity};  // all before it were handed out
  bool exhausted_ = false;
};

}  // namespace voxnear::detail::search
