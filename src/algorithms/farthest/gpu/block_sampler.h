#pragma once

// What the GPU's kernels for farthest points share. A block works on one member, because each
// sample waits for the one before, and a block's barrier is the cheapest there is.

#include <cstdint>
#include <limits>

#include "algorithms/farthest/ops.h"
#include "search/common/geometry.h"

namespace voxnear::detail::farthest {

using search::kNoRow;
using search::Point;

/// A point's claim to be the next sample: the greater s wins, and then the lower row. s is held as
/// its bits, which compare as it does, and is out of the running if they are negative.
template <class T>
struct alignas(2 * sizeof(T)) Rank {
  using Bits = typename Real<T>::Bits;

  /// A point's rank before any sample is taken. Every finite point is then infinitely far, and the
  /// member's start ranks above them all, so that it is taken first.
  VOXNEAR_DEVICE static Rank at_first(const MemberSamples& member, std::uint32_t row, bool finite) {
    const Bits s = row == member.start ? std::numeric_limits<Bits>::max()
                                       : bit_cast<Bits>(T{Real<T>::kInfinity});
    return {finite ? s : -1, row};
  }

  VOXNEAR_DEVICE static Rank none() { return {-1, kNoRow}; }

  /// Takes in the s to a new sample.
  VOXNEAR_DEVICE void approach(T to_sample) { s = minimum(s, bit_cast<Bits>(to_sample)); }

  [[nodiscard]] VOXNEAR_DEVICE bool beats(const Rank& other) const {
    return (s > other.s) | ((s == other.s) & (row < other.row));
  }

  /// Reverses the order of ranks.
  [[nodiscard]] VOXNEAR_DEVICE Rank operator~() const { return {~s, ~row}; }

  VOXNEAR_DEVICE void keep_better(const Rank& other) {
    const bool better = other.beats(*this);
    s = better ? other.s : s;
    row = better ? other.row : row;
  }

  /// The best of all lanes'.
  [[nodiscard]] VOXNEAR_DEVICE Rank best_in(const Group& group) const {
    const Bits most = group.max(s);
    return {most, group.min(s == most ? row : kNoRow)};
  }

  Bits s;
  std::uint32_t row;
};

template <class T>
VOXNEAR_DEVICE inline T separation_between(const Point<T>& a, const Point<T>& b) {
  return search::separation_of<Metric::l2>(a.axis[0] - b.axis[0], a.axis[1] - b.axis[1],
                                           a.axis[2] - b.axis[2]);
}

/// Shared memory in which a block finds the best rank of its first `kThreads` threads, and tells it
/// to all. Successive turns use different halves, so that one barrier is enough.
template <class T, int kThreads>
struct Election {
  static constexpr int kGroups = kThreads / Group::kLanes;

  VOXNEAR_DEVICE Rank<T> best(const Block& block, const Rank<T>& own, int turn) {
    const Group group = block.group();
    if (block.group_index() < kGroups) {
      const Rank<T> of_own_group = own.best_in(group);
      if (group.lane() == 0) of_group[turn & 1][block.group_index()] = of_own_group;
    }
    block.sync();
    return of_group[turn & 1][group.lane() % kGroups].best_in(group);
  }

  Rank<T> of_group[2][kGroups];
};

/// More groups would shorten the arithmetic of a sample, and lengthen its election by as much.
inline constexpr int kContendingThreads = 256;

/// A thread's share of the points that compete, in registers. Point i is slot `i / kThreads` of
/// thread `i % kThreads`; a larger block's other threads only keep step.
template <class T, int kPoints>
struct Contenders {
  static constexpr int kThreads = kContendingThreads;
  static constexpr int kSlots = kPoints / kThreads;

  /// Takes samples among the first `count` points into the member's places from `taken` on, for as
  /// long as `bar` does not beat them, and calls `note(place, point)` for each. Returns the number
  /// of places then filled.
  template <class Note>
  VOXNEAR_DEVICE int sample(const Block& block, Election<T, kThreads>& election, int count,
                            const T* points, int dimension, const MemberSamples& member, int taken,
                            const Rank<T>& bar, Note note) {
    // Slots go in fours, so that a test for the end costs little and their arithmetic overlaps.
    const auto for_each_slot = [&](auto body) {
      VOXNEAR_UNROLL
      for (int slot = 0; slot < kSlots; ++slot) {
        if (slot > 0 && slot % 4 == 0 && slot * kThreads >= count) break;
        body(slot);
      }
    };
    Rank<T> own = Rank<T>::none();
    for_each_slot([&](int slot) { own.keep_better(rank[slot]); });
    for (const auto places = static_cast<int>(member.places); taken < places; ++taken) {
      const Rank<T> best = election.best(block, own, taken);
      if (bar.beats(best)) break;
      // The thread that holds this point has brought it into the first cache.
      const auto sample = Point<T>::load(points, dimension, best.row);
      if (block.thread() == block.size() - 1) {
        member.put(taken, best.row);
        note(taken, sample);
      }
      if (block.thread() >= kThreads) continue;
      for_each_slot([&](int slot) {
        rank[slot].approach(separation_between(point[slot], sample));
        if (rank[slot].row == best.row) rank[slot].s = -1;
        slot == 0 ? void(own = rank[0]) : own.keep_better(rank[slot]);
      });
    }
    return taken;
  }

  Point<T> point[kSlots];
  Rank<T> rank[kSlots];
};

/// The members that have more than `most_unboxed_points`.
void sample_in_rounds(Executor& executor, const Sampling& job);

}  // namespace voxnear::detail::farthest
