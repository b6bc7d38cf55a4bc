// Cuts the ordered queries into packets, and decides which start first.
//
// Where the curve jumps, or runs along a sliver of the cloud, a packet's queries share few leaves
// and it takes up to ten times as long as its neighbours. One such packet that starts late leaves
// the GPU idle for a quarter of the search. They are known by their width: wide packets start
// first, and the widest are split.

#include "core/checks.h"
#include "primitives/partition_point.h"
#include "search/tree/gpu/walks.h"

namespace voxnear::detail::search::tree {
namespace {

constexpr int kParts = 4;
constexpr int kMostSplit = 4;  // of a group's packets
constexpr int kSlotsPerGroup = Group::kLanes + kMostSplit * (kParts - 1);

// Widths are the leading bits of a float, which are nearly its logarithm.
constexpr int kWidthShift = 16;
constexpr int kDoubling = 1 << (23 - kWidthShift);

// Packets never span members. Member m's are numbered from `begin(m) / 32 + m`, which needs no scan
// and leaves at most one empty.
VOXNEAR_HOST_DEVICE std::int64_t packets_for(const SplitsView& queries) {
  return queries.rows / kWidth + queries.members;
}

VOXNEAR_DEVICE PacketRange range_of(const SplitsView& splits, std::int64_t packet) {
  const auto has_begun = [&](std::int64_t g) { return splits.begin(g) / kWidth + g <= packet; };
  const std::int64_t member = partition_point(1, splits.members, has_begun) - 1;
  const std::int64_t begin = splits.begin(member);
  const std::int64_t first = begin + (packet - member - begin / kWidth) * kWidth;
  if (first >= splits.end(member)) return {};
  return {static_cast<int>(first),
          static_cast<int>(minimum<std::int64_t>(splits.end(member) - first, kWidth)),
          static_cast<int>(member)};
}

/// The width of the box around some of the packet's queries, or 0 for an empty packet.
template <class T>
VOXNEAR_DEVICE int width_of(const TreeView<T>& search, const PacketRange& range) {
  if (range.size == 0) return 0;
  auto box = Box<T>::empty();
  VOXNEAR_UNROLL
  for (int i = 0; i <= kWidth; i += kWidth / 8) {
    const std::uint32_t row = search.row_at(range.first + minimum(i, range.size - 1));
    const auto point = search.point(row);
    box.add({point, point});
  }
  T width = 0;
  VOXNEAR_UNROLL
  for (int axis = 0; axis < kAxes; ++axis) {
    width = maximum(width, box.high.axis[axis] - box.low.axis[axis]);
  }
  return bit_cast<std::int32_t>(absolute(static_cast<float>(width))) >> kWidthShift;
}

/// Whether this lane has one of the largest widths above `least`.
VOXNEAR_DEVICE bool is_among_widest(const Group& group, int width, int least) {
  bool chosen = false;
  const int bid = width * Group::kLanes + group.lane();
  for (int turn = 0; turn < kMostSplit; ++turn) {
    const int highest = group.max(chosen ? -1 : bid);
    chosen = chosen || bid == highest;
  }
  return chosen && width > least;
}

/// Takes `count` slots for each lane from a shared cursor, and returns this lane's first.
VOXNEAR_DEVICE int take_slots(const Group& group, int* cursor, int count) {
  constexpr int kLast = Group::kLanes - 1;
  const int end = group.inclusive_sum(count);
  const int start = group.lane() == kLast && end > 0 ? atomic_add(cursor, end) : 0;
  return group.shuffle(start, kLast) + end - count;
}

// Wide packets fill the slots from the front. The others fill them from the back, so that outliers,
// which come last on the curve and are all slow, start early too. Slots in between stay empty.
template <class T>
Array<PacketRange> schedule_packets(Context& context, const TreeView<T>& search) {
  const std::int64_t groups = (packets_for(search.query_splits) - 1) / Group::kLanes + 1;
  const std::int64_t count = groups * kSlotsPerGroup;
  // The cursors lie in a further slot, so that one fill clears all.
  const auto all = context.allocate<PacketRange>(count + 1);
  context.zero(all);
  PacketRange* slots = all.data();
  Executor(context).for_each_group(
      "tree schedule", groups, [=] VOXNEAR_DEVICE(const Group& group, std::int64_t i) {
        const PacketRange range = range_of(search.query_splits, i * Group::kLanes + group.lane());
        const int width = width_of(search, range);
        const int usual = group.sum(width) / maximum(popcount(group.ballot(width > 0)), 1);
        const bool wide = width > usual + kDoubling / 2;
        const int parts = is_among_widest(group, width, usual + 3 * kDoubling / 2) ? kParts : 1;

        const int front = take_slots(group, &slots[count].first, wide ? parts : 0);
        const int back = take_slots(group, &slots[count].member, wide ? 0 : 1);
        for (int part = 0; part < parts; ++part) {
          const int begin = range.size * part / parts;
          slots[wide ? front + part : count - 1 - back] = {
              range.first + begin, range.size * (part + 1) / parts - begin, range.member};
        }
      });
  return all;
}

Array<PacketRange> schedule(Context& context, const Job& job) {
  return visit_dtype<float, double>(
      job.queries.dtype(), [&]<class T>(T) { return schedule_packets(context, TreeView<T>(job)); });
}

const Implements registration(schedule_op, schedule);

}  // namespace
}  // namespace voxnear::detail::search::tree
