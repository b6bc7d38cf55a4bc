#pragma once

// Searches that give each query a whole warp, for the tree and the grid. A `Walker` derives from
// `QueryWalk`, and offers the query's candidates to a collector.

#include <algorithm>

#include "search/common/gpu/collectors.h"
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

template <class Walker, class T = typename Walker::Number>
void nearest_many(Context& context, const typename Walker::Source& search, std::int64_t k,
                  NeighborOutput output, std::int64_t* counts, std::int64_t scratch_bytes) {
  const std::int64_t kept = std::min(k, search.splits.rows);
  const std::int64_t capacity = Pile<T>::capacity_for(kept, search.splits.rows);
  const bool in_shared = capacity <= kSharedPile;
  const std::int64_t queries = search.query_splits.rows;
  const std::int64_t bytes =
      capacity * static_cast<std::int64_t>(sizeof(T) + sizeof(std::uint32_t));
  const std::int64_t tile =
      in_shared ? queries : std::clamp<std::int64_t>(scratch_bytes / bytes, 1, queries);
  const auto s = context.allocate<T>(in_shared ? 0 : tile * capacity);
  const auto rows = context.allocate<std::uint32_t>(s.size());
  const CandidateRun<T> all{s.data(), rows.data()};
  for (std::int64_t first = 0; first < queries; first += tile) {
    Executor(context).for_each_group<Room<T, kSharedPile>, kResidentBlocks<T> - 2>(
        "nearest by warps, large k", std::min(tile, queries - first),
        [=] VOXNEAR_DEVICE(const Group& group, std::int64_t i, Room<T, kSharedPile>& room) {
          const Walker walk(search, first + i);
          const CandidateRun<T> run{in_shared ? room.s : all.s + i * capacity,
                                    in_shared ? room.rows : all.rows + i * capacity};
          Pile<T> pile(run, capacity, kept, walk.limit());
          walk.collect_nearest(group, pile);
          pile.write(group, output, walk.row(), k, counts);
        });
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
    nearest_many<Walker>(context, search, pass.k, pass.output, pass.counts, scratch_bytes);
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
