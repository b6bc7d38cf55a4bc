#pragma once

// Searches that give each query a whole warp, for the trees and the grid. A `Walker` is made from
// a search and a position, as `QueryWalk` is, and offers the query's candidates to a collector.

#include <algorithm>

#include "search/common/gpu/collectors.h"
#include "search/common/gpu/lists.h"
#include "search/common/gpu/pile.h"
#include "search/common/route.h"
#include "search/common/search_view.h"

namespace voxnear::detail::search {

// Candidates that stay in shared memory. Any more would cost resident groups.
inline constexpr int kSharedCandidates = 256;
inline constexpr int kSharedPile = 512;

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
  std::uint32_t rows[kCapacity];
};

template <class Walker, class T = typename Walker::Number>
void nearest_few(Context& context, const typename Walker::Source& search, int k,
                 NeighborOutput output, std::int64_t* counts) {
  Executor(context).for_each_group<NoShared, kResidentBlocks<T>>(
      "nearest by warps", search.query_splits.rows,
      [=] VOXNEAR_DEVICE(const Group& group, std::int64_t position) {
        const Walker walk(search, position);
        LaneList<T> list(k, walk.limit());
        walk.collect_nearest(group, list);
        list.write(group, output, walk.row(), counts);
      });
}

/// kNN with any k for the queries at the positions from `begin` up to `end`. A warp sorts a pile
/// that fits in shared memory itself. Longer lists are all sorted together afterwards.
template <class Walker, class T = typename Walker::Number>
void nearest_many(Context& context, const typename Walker::Source& search, const Pass& pass,
                  std::int64_t begin, std::int64_t end, std::int64_t scratch_bytes) {
  const std::int64_t kept = std::min(pass.k, search.splits.rows);
  const std::int64_t capacity = Pile<T>::capacity_for(kept, search.splits.rows);
  const bool in_shared = capacity <= kSharedPile;
  const std::int64_t tile =
      in_shared ? end - begin : Lists<T>::most_within(scratch_bytes, end - begin, capacity, kept);
  const auto s = context.allocate<T>(in_shared ? 0 : tile * capacity);
  const auto rows = context.allocate<std::uint32_t>(s.size());
  for (std::int64_t first = begin; first < end; first += tile) {
    const Lists<T> lists{s.data(), rows.data(), std::min(tile, end - first),
                         capacity, kept,        bits_for(search.splits.rows)};
    Executor(context).for_each_group<Room<T, kSharedPile>, kResidentBlocks<T> - 2>(
        "nearest by warps, large k", lists.count,
        [=] VOXNEAR_DEVICE(const Group& group, std::int64_t i, Room<T, kSharedPile>& room) {
          const Walker walk(search, first + i);
          Pile<T> pile(in_shared ? CandidateRun<T>{room.s, room.rows} : lists.run(i), capacity,
                       kept, walk.limit());
          walk.collect_nearest(group, pile);
          pile.settle(group);
          if (in_shared) return pile.write(group, pass, walk.row());
          for (std::int64_t at = pile.size() + group.lane(); at < kept; at += Group::kLanes) {
            lists.run(i).put(at, Lists<T>::padding());
          }
        });
    if (!in_shared) write_nearest(context, lists, pass, search.order, first);
  }
}

template <class Walker, class T = typename Walker::Number>
void nearest_by_groups(Context& context, const typename Walker::Source& search, const Pass& pass,
                       std::int64_t scratch_bytes) {
  if (pass.k <= Group::kLanes) {
    note_route("nearest by warps, in registers");
    nearest_few<Walker>(context, search, static_cast<int>(pass.k), pass.output, pass.counts);
  } else {
    note_route("nearest by warps, in memory");
    nearest_many<Walker>(context, search, pass, 0, search.query_splits.rows, scratch_bytes);
  }
}

template <class Walker, class T = typename Walker::Number>
void count_by_groups(Context& context, const typename Walker::Source& search,
                     std::int64_t* counts) {
  note_route("count by warps");
  Executor(context).for_each_group<NoShared, kResidentBlocks<T>>(
      "count by warps", search.query_splits.rows,
      [=] VOXNEAR_DEVICE(const Group& group, std::int64_t position) {
        const Walker walk(search, position);
        Tally<T> tally({}, walk.limit());
        walk.collect_within(group, tally);
        if (group.lane() == 0) counts[walk.row()] = tally.run().size;
      });
}

// Writes a row of at most two candidates a lane in order, unless two have the same s. Each lane
// counts those that go before its own, which takes a third of the steps of a sorting network.
template <class T>
VOXNEAR_DEVICE bool write_by_rank(const Group& group, Room<T, kSharedCandidates>& room, int size,
                                  const NeighborOutput& output, std::int64_t first) {
  constexpr int kAtOnce = 4;
  const int lane = group.lane();
  if (lane < kAtOnce) room.s[size + lane] = Real<T>::kInfinity;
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

template <class Walker, class T = typename Walker::Number>
void list_by_groups(Context& context, const typename Walker::Source& search, const Pass& pass) {
  note_route("list by warps");
  const PairRoom<T> pair_room(context, pass);
  const CandidateRun<T> all = pair_room.run;
  Executor(context).for_each_group<Room<T, kSharedCandidates>, kResidentBlocks<T>>(
      "list by warps", search.query_splits.rows,
      [=]
      VOXNEAR_DEVICE(const Group& group, std::int64_t position, Room<T, kSharedCandidates>& room) {
        const Walker walk(search, position);
        const std::int64_t first = pass.row_splits[walk.row()];
        const auto size = static_cast<int>(pass.row_splits[walk.row() + 1] - first);
        if (size == 0) return;
        const bool in_shared = size <= kSharedCandidates;
        Tally<T> tally(
            {in_shared ? room.s : all.s + first, in_shared ? room.rows : all.rows + first},
            walk.limit());
        walk.collect_within(group, tally);
        const bool ranks = pass.sorted && size <= 2 * Group::kLanes;
        if (ranks && write_by_rank(group, room, size, pass.output, first)) return;
        write_row(group, tally.run(), pass, first);
      });
}

}  // namespace voxnear::detail::search
