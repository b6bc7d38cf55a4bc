// Writes the rows of a radius search in packets. Their lengths are known, so the lanes divide a
// pool in shared memory among them, fill their parts without a check, and write it out together.

#include "core/checks.h"
#include "search/tree/gpu/packet.h"
#include "search/tree/gpu/single.h"

namespace voxnear::detail::tree {
namespace {

// Holds a whole packet's rows of about 30. Packets with more take several rounds.
constexpr int kPoolSize = 1152;

template <class T>
struct Shared {
  Stage<T> stage;
  Entry<T> pool[kPoolSize];
};

// Where one lane's row lies.
struct Row {
  std::int64_t first;  // in the output
  int size;
  int end;  // in the pool; it never falls from lane to lane
};

// Puts the points within reach of each lane that has a row into that row.
template <class T>
VOXNEAR_DEVICE void gather(const Group& group, Packet<T>& packet, const Row& row, Entry<T>* pool) {
  Entry<T>* next = pool + row.end - row.size;
  packet.for_each_within(group, row.size > 0, [&](Entry<T> entry) { *next++ = entry; });
}

// Lanes take consecutive entries of the pool, whoever found them. An entry's place in a sorted row
// is the number of those that go before it.
template <class T>
VOXNEAR_DEVICE void write_pool(const Group& group, const Row& row, const Entry<T>* pool,
                               const Listing& listing) {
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
      const Entry<T> entry = pool[at];
      int rank = at - begin;
      if (listing.sorted) {
        rank = 0;
        for (int other = begin; other < end; ++other) {
          if (pool[other] < entry) ++rank;
        }
      }
      put_neighbor(listing.output, first + rank, static_cast<std::int32_t>(entry.row), entry.s);
    }
  }
  group.sync();
}

template <class T>
void list_in_packets(Context& context, const Search<T>& search, const Listing& listing) {
  const PairRoom<T> pair_room(context, listing);
  const CandidateRun<T> all = pair_room.run;
  constexpr int kResident = sizeof(T) == 4 ? 20 : 10;  // as many as shared memory holds
  for_each_packet<Shared<T>, kResident>(
      context, "tree list in packets", search,
      [=] VOXNEAR_DEVICE(const Group& group, const PacketRange& range, Shared<T>& shared) {
        Packet<T> packet(group, search, range, shared.stage);
        std::int64_t first = 0;
        int size = 0;
        if (packet.query.searches) {
          first = listing.row_splits[packet.query.row];
          size = static_cast<int>(listing.row_splits[packet.query.row + 1] - first);
        }
        std::uint32_t long_rows = group.ballot(size > kLongestPacketRow);
        for (int left = size > kLongestPacketRow ? 0 : size; group.any(left > 0);) {
          const int end = group.inclusive_sum(left);
          const bool fits = end <= kPoolSize;
          const int total = group.max(fits ? end : 0);
          const Row row{first, fits ? left : 0, fits ? end : total};
          gather(group, packet, row, shared.pool);
          write_pool(group, row, shared.pool, listing);
          left -= row.size;
        }
        for (; long_rows != 0; long_rows &= long_rows - 1) {
          const Single<T> single(search, group.shuffle(packet.position, lowest_bit(long_rows)));
          const std::int64_t at = listing.row_splits[single.row()];
          Tally<T> tally({all.s + at, all.rows + at}, single.limit());
          single.collect_within(group, tally);
          write_row(group, tally.run(), listing, at);
        }
      });
}

void list(Context& context, const Job& job, const Listing& listing) {
  visit_dtype<float, double>(job.queries.points.dtype(), [&]<class T>(T) {
    list_in_packets(context, Search<T>(job), listing);
  });
}

const Implements registration(packet_list_op, list);

}  // namespace
}  // namespace voxnear::detail::tree
