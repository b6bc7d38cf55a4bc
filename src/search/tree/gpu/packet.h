#pragma once

// A packet is 32 queries that are neighbours on the curve and walk the BVH together, one in each
// lane. A leaf that any of them needs is read once, and all measure its points in step, so lanes
// never diverge.

#include <cstdint>

#include "search/common/boxes.h"
#include "search/common/numbers.h"
#include "search/tree/gpu/walks.h"

namespace voxnear::detail::search::tree {

/// What stands in the `row` of the candidates that a packet finds.
enum class Label : std::uint8_t { row, position };

/// Points that a packet measures at a time.
inline constexpr int kStep = 8;

/// One load brings a float32 point to all lanes.
template <class T>
struct alignas(16) StagedPoint {
  std::uint32_t row;
  T axis[kAxes];
};

/// In shared memory, a stack of the points that wait to be measured.
template <class T>
using Stage = StagedPoint<T>[kWidth + kStep];

/// The greatest of numbers that are not negative, which sort as their bits do.
template <class T>
VOXNEAR_DEVICE T greatest(const Group& group, T value) {
  return bit_cast<T>(group.max(bit_cast<typename Real<T>::Bits>(value)));
}

/// Calls `body(group, range, shared)` for each packet. Each is a block of its own, so the compiler
/// knows that its lanes branch alike, and a slow packet holds up no other.
template <class Shared, int kResident, class T, class Body>
void for_each_packet(Context& context, const char* name, const TreeView<T>& search, Body body) {
  const PacketRange* packets = search.packets;
  Executor(context).for_each_block<Group::kLanes, Shared, kResident>(
      name, search.packet_count, [=] VOXNEAR_DEVICE(const Block& block, Shared& shared) {
        const PacketRange range = packets[block.index()];
        if (range.size > 0) body(block.group(), range, shared);
      });
}

template <class T, Label kLabel = Label::row>
class Packet {
 public:
  VOXNEAR_DEVICE Packet(const Group& group, const TreeView<T>& search, const PacketRange& range,
                        Stage<T>& stage)
      : span(search.span(range.member)), search_(search), stage_(stage) {
    if (group.lane() < range.size) {
      position = range.first + group.lane();
      query = search.query(position, span);
    }
    if (!query.searches) retire();
  }

  /// For a lane with nothing to find: from now on it passes no comparison.
  VOXNEAR_DEVICE void retire() { query = {Point<T>::nowhere(), 0, query.row, kNoRow, false}; }

  /// Makes `region` the box around the queries of the lanes that take part.
  VOXNEAR_DEVICE void enclose_lanes(const Group& group, bool takes_part) {
    region = enclose(group, takes_part ? Box<T>{query.point, query.point} : Box<T>::empty());
  }

  /// Calls `take(candidate)` in each lane for the points within its `limit`, which is -1 if the
  /// lane takes no part, and which `take` may lower. All lanes enter a child if they agree that
  /// `wanted(node, level, child)`.
  template <class Wanted, class Take>
  VOXNEAR_DEVICE void for_each_within(const Group& group, const T& limit, const Wanted& wanted,
                                      const Take& take) {
    enclose_lanes(group, limit >= 0);
    const T widest = greatest(group, limit >= 0 ? limit : 0);
    const auto take_staged = [&] {
      while (has_step()) {
        step([&](Candidate<T> entry) {
          if (entry.s <= limit) take(entry);
        });
      }
    };
    walk_within(group, search_, span, region, widest, wanted, [&](int leaf) {
      stage(group, leaf, widest);
      take_staged();
    });
    pad(group);
    take_staged();
  }

  [[nodiscard]] VOXNEAR_DEVICE T gap(const Node<T>& node, int slot) const {
    return gap_between(search_.metric, node.box(slot), {query.point, query.point});
  }

  /// Stages a leaf's points that are within `widest` of the region. One test of each, in its own
  /// lane, typically spares all lanes more than half of them.
  VOXNEAR_DEVICE void stage(const Group& group, int item, T widest) {
    const Leaf<T>& leaf = search_.leaves[item];
    const int lane = group.lane();
    const Point<T> point{{leaf.axis[0][lane], leaf.axis[1][lane], leaf.axis[2][lane]}};
    const std::uint32_t label = kLabel == Label::row ? leaf.row[lane] : item * kWidth + lane;
    const bool real = kLabel == Label::row ? label != kNoRow : Real<T>::is_finite(point.axis[0]);
    const bool near = gap_between(search_.metric, {point, point}, region) <= widest;
    const std::uint32_t kept = group.ballot(near && real && span.holds(item * kWidth + lane));
    group.sync();
    if ((kept >> lane & 1) != 0) {
      stage_[staged_ + popcount(kept & ((1U << lane) - 1))] = {
          label, {point.axis[0], point.axis[1], point.axis[2]}};
    }
    staged_ += popcount(kept);
    group.sync();
  }

  /// Fills up the last step, with points that no lane finds.
  VOXNEAR_DEVICE void pad(const Group& group) {
    const int missing = -staged_ & (kStep - 1);
    group.sync();
    if (group.lane() < missing)
      stage_[staged_ + group.lane()] = {kNoRow, {Real<T>::kNaN, Real<T>::kNaN, Real<T>::kNaN}};
    staged_ += missing;
    group.sync();
  }

  /// While this holds, no more may be staged.
  [[nodiscard]] VOXNEAR_DEVICE bool has_step() const { return staged_ >= kStep; }

  /// Calls `take(entry)` for a step of staged points.
  template <class Take>
  VOXNEAR_DEVICE void step(const Take& take) {
    staged_ -= kStep;
    if (search_.metric == Metric::l2) return measure<Metric::l2>(take);
    if (search_.metric == Metric::l1) return measure<Metric::l1>(take);
    measure<Metric::linf>(take);
  }

  Span span;
  int position = -1;
  Query<T> query{{}, 0, kNoRow, kNoRow, false};  ///< its row is kNoRow if the lane has none
  Box<T> region;

 private:
  // All loads come before the first `take`, whose stores the compiler would not move them across.
  template <Metric kMetric, class Take>
  VOXNEAR_DEVICE void measure(const Take& take) const {
    Candidate<T> entries[kStep];
    VOXNEAR_UNROLL
    for (int i = 0; i < kStep; ++i) {
      const StagedPoint<T> point = stage_[staged_ + i];
      entries[i] = {point.row, separation_of<kMetric>(query.point.axis[0] - point.axis[0],
                                                      query.point.axis[1] - point.axis[1],
                                                      query.point.axis[2] - point.axis[2])};
    }
    VOXNEAR_UNROLL
    for (int i = 0; i < kStep; ++i) take(entries[i]);
  }

  const TreeView<T>& search_;
  Stage<T>& stage_;
  int staged_ = 0;
};

}  // namespace voxnear::detail::search::tree
