#pragma once

// What a warp does with one query's candidates. Each collector has:
//
//   limit()                       no candidate with a larger s matters; the same on all lanes
//   worst()                       only candidates before this one matter; its s is the limit
//   offer(group, s, row, valid)   one candidate from each lane; s is NaN or anything if not valid
//   settle(group)                 brings limit() up to date, if it lags
//
// Candidates may come in any order.

#include <cstdint>

#include "backend/executor.h"
#include "primitives/kernels/sorting_networks.h"
#include "search/common/numbers.h"

namespace voxnear::detail::search {

/// Blocks to a multiprocessor where each warp has one query. Such walks wait on memory, and need
/// many warps to hide it.
template <class T>
inline constexpr int kResidentBlocks = sizeof(T) == 4 ? 10 : 6;

template <class T>
VOXNEAR_DEVICE Candidate<T> of_lane(const Group& group, Candidate<T> candidate, int lane) {
  return {group.shuffle(candidate.row, lane), group.shuffle(candidate.s, lane)};
}

/// The k <= 32 best candidates, in order, one in each lane's registers.
template <class T>
class LaneList {
 public:
  VOXNEAR_DEVICE LaneList(int k, T limit) : k_(k), mine_{kNoRow, limit}, worst_(mine_) {}

  [[nodiscard]] VOXNEAR_DEVICE T limit() const { return worst_.s; }

  [[nodiscard]] VOXNEAR_DEVICE Candidate<T> worst() const { return worst_; }

  /// The candidate whose rank is this lane; its row is `kNoRow` if there is none.
  [[nodiscard]] VOXNEAR_DEVICE Candidate<T> mine() const { return mine_; }

  VOXNEAR_DEVICE void offer(const Group& group, T s, std::uint32_t row, bool valid) {
    const Candidate<T> offered{row, s};
    std::uint32_t waiting = group.ballot(valid && offered < worst_);
    while (waiting != 0) {
      const Candidate<T> next = of_lane(group, offered, lowest_bit(waiting));
      const Candidate<T> below{group.shuffle_up(mine_.row, 1), group.shuffle_up(mine_.s, 1)};
      if (next < mine_) mine_ = group.lane() > 0 && next < below ? below : next;
      worst_ = of_lane(group, mine_, k_ - 1);
      waiting &= (waiting - 1) & group.ballot(offered < worst_);
    }
  }

  VOXNEAR_DEVICE void settle(const Group& /*group*/) {}

  /// Writes row q of the output, and of `counts` unless that is null.
  VOXNEAR_DEVICE void write(const Group& group, const NeighborOutput& output, std::int64_t q,
                            std::int64_t* counts) const {
    const bool found = group.lane() < k_ && mine_.row != kNoRow;
    const int count = popcount(group.ballot(found));
    if (counts != nullptr && group.lane() == 0) counts[q] = count;
    if (group.lane() >= k_) return;
    put_neighbor(output, q * k_ + group.lane(), mine_.row, found ? mine_.s : Real<T>::kInfinity);
  }

 private:
  int k_;
  Candidate<T> mine_;
  Candidate<T> worst_;
};

/// Candidates in memory that one group owns.
template <class T>
struct CandidateRun {
  T* s;
  std::uint32_t* rows;
  std::int64_t size = 0;

  [[nodiscard]] VOXNEAR_DEVICE Candidate<T> at(std::int64_t i) const { return {rows[i], s[i]}; }

  VOXNEAR_DEVICE void put(std::int64_t i, Candidate<T> candidate) const {
    s[i] = candidate.s;
    rows[i] = candidate.row;
  }

  VOXNEAR_DEVICE void append(const Group& group, Candidate<T> candidate, bool wanted) {
    const std::uint32_t votes = group.ballot(wanted);
    if (wanted) put(size + popcount(votes & ((1U << group.lane()) - 1)), candidate);
    size += popcount(votes);
  }

  VOXNEAR_DEVICE void sort(const Group& group) const {
    sort_by_group(group, static_cast<std::uint32_t>(size), [&](std::uint32_t i, std::uint32_t j) {
      const Candidate<T> a = at(i);
      const Candidate<T> b = at(j);
      if (b < a) {
        put(i, b);
        put(j, a);
      }
    });
  }
};

/// All candidates within a fixed limit: counted, and listed too if the run has memory.
template <class T>
class Tally {
 public:
  VOXNEAR_DEVICE Tally(CandidateRun<T> run, T limit) : run_(run), limit_(limit) {}

  [[nodiscard]] VOXNEAR_DEVICE T limit() const { return limit_; }
  [[nodiscard]] VOXNEAR_DEVICE Candidate<T> worst() const { return {kNoRow, limit_}; }
  [[nodiscard]] VOXNEAR_DEVICE const CandidateRun<T>& run() const { return run_; }

  VOXNEAR_DEVICE void offer(const Group& group, T s, std::uint32_t row, bool valid) {
    const bool inside = valid && s <= limit_;
    if (run_.rows != nullptr) {
      run_.append(group, {row, s}, inside);
    } else {
      run_.size += popcount(group.ballot(inside));
    }
  }

  VOXNEAR_DEVICE void settle(const Group& /*group*/) {}

 private:
  CandidateRun<T> run_;
  T limit_;
};

/// Room for all the pairs of a radius search, in which long rows are gathered and sorted. It is the
/// output itself, where that has the right types.
template <class T>
struct PairRoom {
  PairRoom(Context& context, const Pass& pass)
      : s(context.allocate<T>(pass.output.distances == nullptr ? pass.pairs : 0)),
        rows(context.allocate<std::uint32_t>(pass.output.wide_indices ? pass.pairs : 0)),
        run{s.empty() ? static_cast<T*>(pass.output.distances) : s.data(),
            rows.empty() ? static_cast<std::uint32_t*>(pass.output.indices) : rows.data()} {}

  Array<T> s;
  Array<std::uint32_t> rows;
  CandidateRun<T> run;
};

/// Writes a gathered row from entry `first` of the output on.
template <class T>
VOXNEAR_DEVICE void write_row(const Group& group, const CandidateRun<T>& run, const Pass& pass,
                              std::int64_t first) {
  if (pass.sorted) run.sort(group);
  group.sync();
  for (std::int64_t rank = group.lane(); rank < run.size; rank += Group::kLanes) {
    put_neighbor(pass.output, first + rank, run.rows[rank], run.s[rank]);
  }
}

}  // namespace voxnear::detail::search
