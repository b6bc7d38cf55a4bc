#pragma once

// Collectives for code that either a group or a whole block may run. For kernel files.

#include <cstdint>

#include "backend/executor.h"
#include "primitives/kernels/fold_lanes.h"
#include "search/common/boxes.h"

namespace voxnear::detail::search::tree {

/// The threads of a block, or those of one of its groups. All must reach each collective, and all
/// get the same result from it.
template <class T, bool kWholeBlock>
struct Team {
  /// Shared memory, with a place for each group. Only a whole block needs it.
  struct Scratch {
    T reals[Group::kLanes];
    int integers[Group::kLanes];
  };

  [[nodiscard]] VOXNEAR_DEVICE int thread() const {
    return kWholeBlock ? block.thread() : block.group().lane();
  }

  [[nodiscard]] VOXNEAR_DEVICE int size() const {
    return kWholeBlock ? block.size() : Group::kLanes;
  }

  VOXNEAR_DEVICE void sync() const {
    if constexpr (kWholeBlock) {
      block.sync();
    } else {
      block.group().sync();
    }
  }

  /// No value may be NaN.
  [[nodiscard]] VOXNEAR_DEVICE T least(T value) const {
    value = least_of(block.group(), value);
    if constexpr (kWholeBlock) {
      value = least_of(block.group(), of_each_group(scratch->reals, value, Real<T>::kInfinity));
    }
    return value;
  }

  [[nodiscard]] VOXNEAR_DEVICE int highest(int value) const {
    value = block.group().max(value);
    if constexpr (kWholeBlock) {
      value = block.group().max(of_each_group(scratch->integers, value, value));
    }
    return value;
  }

  /// Its rounding differs between devices.
  [[nodiscard]] VOXNEAR_DEVICE T sum(T value) const {
    value = sum_lanes(block.group(), value);
    if constexpr (kWholeBlock)
      value = sum_lanes(block.group(), of_each_group(scratch->reals, value, T{0}));
    return value;
  }

  /// `next` plus the votes of the threads before this one. Then `next` moves past all votes.
  [[nodiscard]] VOXNEAR_DEVICE int number(bool vote, int& next) const {
    const Group group = block.group();
    const std::uint32_t votes = group.ballot(vote);
    int own = next + popcount(votes & ((1U << group.lane()) - 1));
    int all = popcount(votes);
    if constexpr (kWholeBlock) {
      const int each = of_each_group(scratch->integers, all, 0);
      own += group.sum(group.lane() < block.group_index() ? each : 0);
      all = group.sum(each);
    }
    next += all;
    return own;
  }

  Block block;
  Scratch* scratch;

 private:
  /// Gives lane i of every group the `value` of group i, and the further lanes `rest`.
  template <class V>
  [[nodiscard]] VOXNEAR_DEVICE V of_each_group(V* places, V value, V rest) const {
    const int lane = block.group().lane();
    if (lane == 0) places[block.group_index()] = value;
    block.sync();
    value = lane < block.size() / Group::kLanes ? places[lane] : rest;
    block.sync();
    return value;
  }
};

}  // namespace voxnear::detail::search::tree
