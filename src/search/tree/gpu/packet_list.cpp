// Writes the rows of a radius search in packets. Their lengths are known, so the lanes divide a
// pool in shared memory among them, fill their parts without a check, and write it out together.

#include "core/checks.h"
#include "search/tree/gpu/packet.h"
#include "search/tree/gpu/shortlist.h"
#include "search/tree/gpu/single.h"

namespace voxnear::detail::search::tree {
namespace {

// Holds a whole packet's rows of about 30. Packets with more take several rounds.
constexpr int kPoolSize = 1152;

template <class T>
struct Shared {
  Stage<T> stage;
  Candidate<T> pool[kPoolSize];
};

// Where one lane's row lies.
struct Row {
  std::int64_t first;  // in the output
  int size;
  int end;  // in the pool; it never falls from lane to lane
};

// Puts the points within reach of each lane that has a row into that row.
template <class T>
VOXNEAR_DEVICE void gather(const Group& group, Packet<T>& packet, const Row& row,
                           Candidate<T>* pool) {
  Candidate<T>* next = pool + row.end - row.size;
  const T limit = row.size > 0 ? packet.query.limit : -1;
  const auto wanted = [&](const Node<T>& node, int /*level*/, int child) {
    return group.any(packet.gap(node, slot_of(child)) <= limit);
  };
  packet.for_each_within(group, limit, wanted, [&](Candidate<T> entry) {
    if (entry.row != packet.query.excluded) *next++ = entry;
  });
}

// Lanes take consecutive entries of the pool, whoever found them. An entry's place in a sorted row
// is the number of those that go before it.
template <class T>
VOXNEAR_DEVICE void write_pool(const Group& group, const Row& row, const Candidate<T>* pool,
                               const Pass& pass) {
  const int total = group.shuffle(row.end, Group::kLanes - 1);
  group.sync();
  for (int at = group.lane(); at - group.lane() < total; at += Group::kLanes) {
    int owner = 0;
    VOXNEAR_UNROLL
    for (int step = Group::kLanes / 2; step > 0; step /= 2) {
      if (group.shuffle(row.end, owner + step - 1) <= at) owner += step;
    }
    const std::int64_t first = group.shuffle(row.first, owner);
    const int end = group.shuffle(row.end, owner);
    const int begin = end - group.shuffle(row.size, owner);
    if (at < total) {
      const Candidate<T> entry = pool[at];
      int rank = at - begin;
      if (pass.sorted) {
        rank = 0;
        for (int other = begin; other < end; ++other) {
          if (precedes(pool[other], entry)) ++rank;
        }
      }
      put_neighbor(pass.output, first + rank, entry.row, entry.s);
    }
  }
  group.sync();
}

template <class T>
void list_in_packets(Context& context, const TreeView<T>& search, const Pass& pass) {
  note_route("list in packets");
  const PairRoom<T> pair_room(context, pass);
  const CandidateRun<T> all = pair_room.run;
  constexpr int kResident = sizeof(T) == 4 ? 20 : 10;  // as many as shared memory holds
  for_each_packet<Shared<T>, kResident>(
      context, "tree list in packets", search,
      [=] VOXNEAR_DEVICE(const Group& group, const PacketRange& range, Shared<T>& shared) {
        Packet<T> packet(group, search, range, shared.stage);
        std::int64_t first = 0;
        int size = 0;
        if (packet.query.searches) {
          first = pass.row_splits[packet.query.row];
          size = static_cast<int>(pass.row_splits[packet.query.row + 1] - first);
        }
        std::uint32_t long_rows = group.ballot(size > kLongestPacketRow);
        for (int left = size > kLongestPacketRow ? 0 : size; group.any(left > 0);) {
          const int end = group.inclusive_sum(left);
          const bool fits = end <= kPoolSize;
          const int total = group.max(fits ? end : 0);
          const Row row{first, fits ? left : 0, fits ? end : total};
          gather(group, packet, row, shared.pool);
          write_pool(group, row, shared.pool, pass);
          left -= row.size;
        }
        for (; long_rows != 0; long_rows &= long_rows - 1) {
          const Single<T> single(search, group.shuffle(packet.position, lowest_bit(long_rows)));
          const std::int64_t at = pass.row_splits[single.row()];
          Tally<T> tally({all.s + at, all.rows + at}, single.limit());
          single.collect_within(group, tally);
          write_row(group, tally.run(), pass, at);
        }
      });
}

void list(Context& context, const Job& job, const Pass& pass) {
  visit_dtype<float, double>(job.queries.dtype(),
                             [&]<class T>(T) { list_in_packets(context, TreeView<T>(job), pass); });
}

const Implements registration(packet_list_op, list);

}  // namespace
}  // namespace voxnear::detail::search::tree
