#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "search/common/gpu/collectors.h"

namespace voxnear::detail::search {

/// A collector of the k best candidates for any k. They pile up in memory in no order. Whenever it
/// is full, a quickselect finds where to cut, and the worse ones are dropped.
template <class T>
class Pile {
 public:
  /// Room for at least half as many again, or for all points.
  static std::int64_t capacity_for(std::int64_t k, std::int64_t points) {
    const auto roomy = std::bit_ceil(static_cast<std::uint64_t>(k + k / 2 + Group::kLanes));
    return std::min<std::int64_t>(roomy, points + Group::kLanes);
  }

  /// The run has room for `capacity` candidates, as `capacity_for` gives it.
  VOXNEAR_DEVICE Pile(CandidateRun<T> run, std::int64_t capacity, std::int64_t k, T limit)
      : run_(run), capacity_(capacity), k_(k), worst_{kNoRow, limit} {}

  [[nodiscard]] VOXNEAR_DEVICE T limit() const { return worst_.s; }
  [[nodiscard]] VOXNEAR_DEVICE Candidate<T> worst() const { return worst_; }
  [[nodiscard]] VOXNEAR_DEVICE std::int64_t size() const { return run_.size; }

  VOXNEAR_DEVICE void offer(const Group& group, T s, std::uint32_t row, bool valid) {
    // A rough cut takes half the passes of an exact one.
    if (run_.size + Group::kLanes > capacity_) cut(group, k_ + k_ / 8);
    const Candidate<T> offered{row, s};
    run_.append(group, offered, valid && offered < worst_);
  }

  /// Leaves exactly the k best, or all if there are fewer.
  VOXNEAR_DEVICE void settle(const Group& group) { cut(group, k_); }

  /// Sorts a settled pile, and writes it as row q of the pass's results.
  VOXNEAR_DEVICE void write(const Group& group, const Pass& pass, std::int64_t q) const {
    run_.sort(group);
    if (pass.counts != nullptr && group.lane() == 0) pass.counts[q] = run_.size;
    for (std::int64_t rank = group.lane(); rank < pass.k; rank += Group::kLanes) {
      const auto entry =
          rank < run_.size ? run_.at(rank) : Candidate<T>{kNoRow, Real<T>::kInfinity};
      put_neighbor(pass.output, q * pass.k + rank, entry.row, entry.s);
    }
  }

 private:
  /// A candidate, and how many of the pile go before it or are it.
  struct Pivot {
    Candidate<T> candidate;
    std::int64_t rank;
  };

  /// Keeps the best: at least k of them, and at most `most`.
  VOXNEAR_DEVICE void cut(const Group& group, std::int64_t most) {
    if (run_.size <= most) return;
    group.sync();
    Pivot low{{0, -1}, 0};
    Pivot high{{kNoRow, Real<T>::kInfinity}, run_.size};
    while (high.rank > most) {
      const Pivot pivot = pivot_between(group, low, high, (k_ + most) / 2);
      (pivot.rank < k_ ? low : high) = pivot;
    }
    worst_ = high.candidate;
    const std::int64_t before = run_.size;
    run_.size = 0;
    for (std::int64_t at = group.lane(); at < before + group.lane(); at += Group::kLanes) {
      const Candidate<T> candidate = run_.at(minimum(at, before - 1));
      group.sync();
      run_.append(group, candidate, at < before && !(worst_ < candidate));
    }
  }

  /// A candidate strictly between two others, whose rank is near `wanted`. Each lane draws one of
  /// its own by a hash of the rows, and the draw in the right place among those is taken.
  [[nodiscard]] VOXNEAR_DEVICE Pivot pivot_between(const Group& group, const Pivot& low,
                                                   const Pivot& high, std::int64_t wanted) const {
    const auto hash = [](std::uint32_t row) { return row * 0x9E3779B1U; };
    Candidate<T> drawn{kNoRow, Real<T>::kInfinity};
    for (std::int64_t at = group.lane(); at < run_.size; at += Group::kLanes) {
      const Candidate<T> candidate = run_.at(at);
      if (low.candidate < candidate && candidate < high.candidate &&
          (drawn.row == kNoRow || hash(candidate.row) < hash(drawn.row))) {
        drawn = candidate;
      }
    }
    int place = 0;
    for (int lane = 0; lane < Group::kLanes; ++lane) place += of_lane(group, drawn, lane) < drawn;
    const int draws = popcount(group.ballot(drawn.row != kNoRow));
    const std::int64_t best = (wanted - low.rank) * draws / (high.rank - low.rank);
    const Candidate<T> pivot = of_lane(group, drawn, lowest_bit(group.ballot(place == best)));

    std::int32_t rank = 0;
    for (std::int64_t at = group.lane(); at < run_.size; at += Group::kLanes) {
      rank += !(pivot < run_.at(at));
    }
    return {pivot, group.sum(rank)};
  }

  CandidateRun<T> run_;
  std::int64_t capacity_;
  std::int64_t k_;
  Candidate<T> worst_;
};

}  // namespace voxnear::detail::search
