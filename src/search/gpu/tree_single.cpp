// Tree searches that give each query a whole group, with one point of a leaf in each lane. They do
// not care how far apart the queries are, and write long rows in order.

#include <algorithm>

#include "core/checks.h"
#include "search/gpu/collectors.h"
#include "search/gpu/tree_walks.h"
#include "search/numbers.h"

namespace voxnear::detail::tree {
namespace {

using exhaustive::CandidateRun;
using exhaustive::LaneList;
using exhaustive::Pile;
using exhaustive::Tally;

// Candidates that stay in shared memory. Any more would cost resident groups.
constexpr int kSharedCandidates = 256;
constexpr int kSharedPile = 512;

// Blocks to a multiprocessor. These walks wait on memory, and need many groups to hide it.
template <class T>
constexpr int kResidentBlocks = sizeof(T) == 4 ? 10 : 6;

template <class T, int kCapacity>
struct Room {
  alignas(16) T s[kCapacity];
  std::int32_t rows[kCapacity];
};

template <class T>
class Single {
 public:
  VOXNEAR_DEVICE Single(const Search<T>& search, std::int64_t position)
      : search_(search),
        span_(search.span(search.query_splits.member_of(position))),
        query_(search.query(position, span_)) {}

  [[nodiscard]] VOXNEAR_DEVICE std::int64_t row() const { return query_.row; }
  [[nodiscard]] VOXNEAR_DEVICE T limit() const { return query_.limit; }

  template <class Collector>
  VOXNEAR_DEVICE void collect_nearest(const Group& group, Collector& collector) const {
    if (!query_.searches) return;
    NearestFirst<T> walk(search_, span_, {query_.point, query_.point});
    for (;;) {
      const int leaf = walk.next(group, collector.worst().s, collector.worst().row,
                                 [](const Node<T>&, int, int) { return true; });
      if (leaf < 0) return;
      offer(group, leaf, collector);
    }
  }

  VOXNEAR_DEVICE void collect_within(const Group& group, Tally<T>& tally) const {
    if (!query_.searches) return;
    walk_within(
        group, search_, span_, {query_.point, query_.point}, query_.limit,
        [](const Node<T>&, int) { return true; }, [&](int leaf) { offer(group, leaf, tally); });
  }

 private:
  template <class Collector>
  VOXNEAR_DEVICE void offer(const Group& group, int item, Collector& collector) const {
    const Leaf<T>& leaf = search_.leaves[item];
    const int lane = group.lane();
    const T s = separation_of(search_.metric, query_.point.axis[0] - leaf.axis[0][lane],
                              query_.point.axis[1] - leaf.axis[1][lane],
                              query_.point.axis[2] - leaf.axis[2][lane]);
    const std::uint32_t row = leaf.row[lane];
    collector.offer(group, s, static_cast<std::int32_t>(row),
                    span_.holds(item * kWidth + lane) && row != query_.excluded);
  }

  const Search<T>& search_;
  Span span_;
  Query<T> query_;
};

template <class T>
void nearest_few(Context& context, const Search<T>& search, int k, NeighborOutput output,
                 std::int64_t* counts) {
  Executor(context).for_each_group<NoShared, kResidentBlocks<T>>(
      "tree nearest", search.query_splits.rows,
      [=] VOXNEAR_DEVICE(const Group& group, std::int64_t position) {
        const Single<T> single(search, position);
        LaneList<T> list(k, single.limit());
        single.collect_nearest(group, list);
        list.write(group, output, single.row(), counts);
      });
}

template <class T>
void nearest_many(Context& context, const Search<T>& search, std::int64_t k, NeighborOutput output,
                  std::int64_t* counts, std::int64_t scratch_bytes) {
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
        "tree nearest, large k", std::min(tile, queries - first),
        [=] VOXNEAR_DEVICE(const Group& group, std::int64_t i, Room<T, kSharedPile>& room) {
          const Single<T> single(search, first + i);
          const CandidateRun<T> run{in_shared ? room.s : all.s + i * capacity,
                                    in_shared ? room.rows : all.rows + i * capacity};
          Pile<T> pile(run, capacity, kept, single.limit());
          single.collect_nearest(group, pile);
          pile.write(group, output, single.row(), k, counts);
        });
  }
}

void nearest(Context& context, const Job& job, std::int64_t k, const NeighborOutput& output,
             std::int64_t* counts) {
  visit_dtype<float, double>(job.queries.points.dtype(), [&]<class T>(T) {
    if (k <= Group::kLanes) {
      nearest_few(context, Search<T>(job), static_cast<int>(k), output, counts);
    } else {
      nearest_many(context, Search<T>(job), k, output, counts, job.queries.scratch_bytes);
    }
  });
}

template <class T>
void count_singly(Context& context, const Search<T>& search, std::int64_t* counts) {
  Executor(context).for_each_group<NoShared, kResidentBlocks<T>>(
      "tree count", search.query_splits.rows,
      [=] VOXNEAR_DEVICE(const Group& group, std::int64_t position) {
        const Single<T> single(search, position);
        Tally<T> tally({}, single.limit());
        single.collect_within(group, tally);
        if (group.lane() == 0) counts[single.row()] = tally.run().size;
      });
}

void count(Context& context, const Job& job, std::int64_t* counts) {
  visit_dtype<float, double>(job.queries.points.dtype(),
                             [&]<class T>(T) { count_singly(context, Search<T>(job), counts); });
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

template <class T>
void list_singly(Context& context, const Search<T>& search, const Listing& listing) {
  const NeighborOutput output = listing.output;
  const std::int64_t* row_splits = listing.row_splits;
  const bool sorted = listing.sorted;
  // Long rows are gathered and sorted in the output itself, where that has the right types.
  const auto s = context.allocate<T>(output.distances == nullptr ? listing.pairs : 0);
  const auto rows = context.allocate<std::int32_t>(output.wide_indices ? listing.pairs : 0);
  const CandidateRun<T> all{
      s.empty() ? static_cast<T*>(output.distances) : s.data(),
      rows.empty() ? static_cast<std::int32_t*>(output.indices) : rows.data()};
  Executor(context).for_each_group<Room<T, kSharedCandidates>, kResidentBlocks<T>>(
      "tree list", search.query_splits.rows,
      [=]
      VOXNEAR_DEVICE(const Group& group, std::int64_t position, Room<T, kSharedCandidates>& room) {
        const Single<T> single(search, position);
        const std::int64_t first = row_splits[single.row()];
        const auto size = static_cast<int>(row_splits[single.row() + 1] - first);
        if (size == 0) return;
        const bool in_shared = size <= kSharedCandidates;
        Tally<T> tally(
            {in_shared ? room.s : all.s + first, in_shared ? room.rows : all.rows + first},
            single.limit());
        single.collect_within(group, tally);
        if (sorted) {
          if (size <= 2 * Group::kLanes && write_by_rank(group, room, size, output, first)) return;
          tally.run().sort(group);
        }
        group.sync();
        for (std::int64_t rank = group.lane(); rank < size; rank += Group::kLanes) {
          put_neighbor(output, first + rank, tally.run().rows[rank], tally.run().s[rank]);
        }
      });
}

void list(Context& context, const Job& job, const Listing& listing) {
  visit_dtype<float, double>(job.queries.points.dtype(),
                             [&]<class T>(T) { list_singly(context, Search<T>(job), listing); });
}

const Implements nearest_registration(nearest_op, nearest);
const Implements count_registration(count_op, count);
const Implements list_registration(list_op, list);

}  // namespace
}  // namespace voxnear::detail::tree
