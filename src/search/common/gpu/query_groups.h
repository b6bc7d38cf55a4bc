#pragma once

// Searches that give each query a whole group, for the tree and the grid. A `Walk` derives from
// `QueryWalk`, and offers the query's candidates to a collector.

#include <algorithm>

#include "search/common/gpu/collectors.h"
#include "search/common/numbers.h"
#include "search/tree/layout.h"

namespace voxnear::detail::tree {

using exhaustive::CandidateRun;
using exhaustive::LaneList;
using exhaustive::Pile;
using exhaustive::Tally;

// Candidates that stay in shared memory. Any more would cost resident groups.
inline constexpr int kSharedCandidates = 256;
inline constexpr int kSharedPile = 512;

// Blocks to a multiprocessor. These walks wait on memory, and need many groups to hide it.
template <class T>
inline constexpr int kResidentBlocks = sizeof(T) == 4 ? 10 : 6;

/// The query at a position of a search, and the points of its member.
template <class T, class SearchType>
class QueryWalk {
 public:
  using Number = T;
  using Source = SearchType;

  VOXNEAR_DEVICE QueryWalk(const Source& search, std::int64_t position)
      : search_(search),
        span_(search.span(search.query_splits.member_of(position))),
        query_(search.query(position, span_)) {}

  [[nodiscard]] VOXNEAR_DEVICE std::int64_t row() const { return query_.row; }
  [[nodiscard]] VOXNEAR_DEVICE T limit() const { return query_.limit; }

 protected:
  const Source& search_;
  Span span_;
  Query<T> query_;
};

template <class T, int kCapacity>
struct Room {
  alignas(16) T s[kCapacity];
  std::int32_t rows[kCapacity];
};

template <class Walk, class T = typename Walk::Number>
void nearest_few(Context& context, const typename Walk::Source& search, int k,
                 NeighborOutput output, std::int64_t* counts) {
  Executor(context).for_each_group<NoShared, kResidentBlocks<T>>(
      "nearest by groups", search.query_splits.rows,
      [=] VOXNEAR_DEVICE(const Group& group, std::int64_t position) {
        const Walk walk(search, position);
        LaneList<T> list(k, walk.limit());
        walk.collect_nearest(group, list);
        list.write(group, output, walk.row(), counts);
      });
}

template <class Walk, class T = typename Walk::Number>
void nearest_many(Context& context, const typename Walk::Source& search, std::int64_t k,
                  NeighborOutput output, std::int64_t* counts, std::int64_t scratch_bytes) {
  const std::int64_t kept = std::min(k, search.splits.rows);
  const std::int64_t capacity = Pile<T>::capacity_for(kept, search.splits.rows);
  const bool in_shared = capacity <= kSharedPile;
  const std::int64_t queries = search.query_splits.rows;
  const std::int64_t bytes = capacity * static_cast<std::int64_t>(sizeof(T) + sizeof(std::int32_t));
  const std::int64_t tile =
      in_shared ? queries : std::clamp<std::int64_t>(scratch_bytes / bytes, 1, queries);
  const auto s = context.allocate<T>(in_shared ? 0 : tile * capacity);
  const auto rows = context.allocate<std::int32_t>(s.size());
  const CandidateRun<T> all{s.data(), rows.data()};
  for (std::int64_t first = 0; first < queries; first += tile) {
    Executor(context).for_each_group<Room<T, kSharedPile>, kResidentBlocks<T> - 2>(
        "nearest by groups, large k", std::min(tile, queries - first),
        [=] VOXNEAR_DEVICE(const Group& group, std::int64_t i, Room<T, kSharedPile>& room) {
          const Walk walk(search, first + i);
          const CandidateRun<T> run{in_shared ? room.s : all.s + i * capacity,
                                    in_shared ? room.rows : all.rows + i * capacity};
          Pile<T> pile(run, capacity, kept, walk.limit());
          walk.collect_nearest(group, pile);
          pile.write(group, output, walk.row(), k, counts);
        });
  }
}

template <class Walk, class T = typename Walk::Number>
void nearest_by_groups(Context& context, const typename Walk::Source& search, std::int64_t k,
                       const NeighborOutput& output, std::int64_t* counts,
                       std::int64_t scratch_bytes) {
  if (k <= Group::kLanes) {
    nearest_few<Walk>(context, search, static_cast<int>(k), output, counts);
  } else {
    nearest_many<Walk>(context, search, k, output, counts, scratch_bytes);
  }
}

template <class Walk, class T = typename Walk::Number>
void count_by_groups(Context& context, const typename Walk::Source& search, std::int64_t* counts) {
  Executor(context).for_each_group<NoShared, kResidentBlocks<T>>(
      "count by groups", search.query_splits.rows,
      [=] VOXNEAR_DEVICE(const Group& group, std::int64_t position) {
        const Walk walk(search, position);
        Tally<T> tally({}, walk.limit());
        walk.collect_within(group, tally);
        if (group.lane() == 0) counts[walk.row()] = tally.run().size;
      });
}

/// Room for all the pairs of a radius search, in which long rows are gathered and sorted. It is the
/// output itself, where that has the right types.
template <class T>
struct PairRoom {
  PairRoom(Context& context, const Listing& listing)
      : s(context.allocate<T>(listing.output.distances == nullptr ? listing.pairs : 0)),
        rows(context.allocate<std::int32_t>(listing.output.wide_indices ? listing.pairs : 0)),
        run{s.empty() ? static_cast<T*>(listing.output.distances) : s.data(),
            rows.empty() ? static_cast<std::int32_t*>(listing.output.indices) : rows.data()} {}

  Array<T> s;
  Array<std::int32_t> rows;
  CandidateRun<T> run;
};

/// Writes a gathered row from entry `first` of the output on.
template <class T>
VOXNEAR_DEVICE void write_row(const Group& group, const CandidateRun<T>& run,
                              const Listing& listing, std::int64_t first) {
  if (listing.sorted) run.sort(group);
  group.sync();
  for (std::int64_t rank = group.lane(); rank < run.size; rank += Group::kLanes) {
    put_neighbor(listing.output, first + rank, run.rows[rank], run.s[rank]);
  }
}

// Writes a row of at most two candidates a lane in order, unless two have the same s. Each lane
// counts those that go before its own, which takes a third of the steps of a sorting network.
template <class T>
VOXNEAR_DEVICE bool write_by_rank(const Group& group, Room<T, kSharedCandidates>& room, int size,
                                  const NeighborOutput& output, std::int64_t first) {
  constexpr int kAtOnce = 4;
  const int lane = group.lane();
  if (lane < kAtOnce) room.s[size + lane] = kInfinity<T>;
  group.sync();
  const T s[2] = {room.s[lane], room.s[lane + Group::kLanes]};
  int rank[2] = {};
  for (int i = 0; i < size; i += kAtOnce) {
    VOXNEAR_UNROLL
    for (int j = 0; j < kAtOnce; ++j) {
      rank[0] += room.s[i + j] < s[0];
      rank[1] += room.s[i + j] < s[1];
    }
  }
  const bool holds[2] = {lane < size, lane + Group::kLanes < size};
  if (group.sum((holds[0] ? rank[0] : 0) + (holds[1] ? rank[1] : 0)) != size * (size - 1) / 2) {
    return false;
  }
  VOXNEAR_UNROLL
  for (int i = 0; i < 2; ++i) {
    if (holds[i]) put_neighbor(output, first + rank[i], room.rows[lane + i * Group::kLanes], s[i]);
  }
  return true;
}

template <class Walk, class T = typename Walk::Number>
void list_by_groups(Context& context, const typename Walk::Source& search, const Listing& listing) {
  const PairRoom<T> pair_room(context, listing);
  const CandidateRun<T> all = pair_room.run;
  Executor(context).for_each_group<Room<T, kSharedCandidates>, kResidentBlocks<T>>(
      "list by groups", search.query_splits.rows,
      [=]
      VOXNEAR_DEVICE(const Group& group, std::int64_t position, Room<T, kSharedCandidates>& room) {
        const Walk walk(search, position);
        const std::int64_t first = listing.row_splits[walk.row()];
        const auto size = static_cast<int>(listing.row_splits[walk.row() + 1] - first);
        if (size == 0) return;
        const bool in_shared = size <= kSharedCandidates;
        Tally<T> tally(
            {in_shared ? room.s : all.s + first, in_shared ? room.rows : all.rows + first},
            walk.limit());
        walk.collect_within(group, tally);
        const bool ranks = listing.sorted && size <= 2 * Group::kLanes;
        if (ranks && write_by_rank(group, room, size, listing.output, first)) return;
        write_row(group, tally.run(), listing, first);
      });
}

}  // namespace voxnear::detail::tree
