#pragma once

// Runs a visitor (search/common/visitor.h) on the BVH.

#include <cstdint>

#include "backend/executor.h"
#include "search/common/gpu/collectors.h"
#include "search/common/route.h"
#include "search/common/visitor.h"
#include "search/tree/gpu/packet.h"
#include "search/tree/layout.h"

namespace voxnear::detail::search::tree {

/// Each lane of a packet runs the visitor for its own query.
template <class T, class V>
VOXNEAR_DEVICE void visit_packet(const Group& group, const TreeView<T>& search,
                                 const PacketRange& range, Stage<T>& stage, const V& visitor) {
  Packet<T, Label::position> packet(group, search, range, stage);
  const Query<T>& query = packet.query;
  Visit<V> visit(visitor);
  if (query.row != kNoRow) visit.start(packet.position, query.row);
  T limit = query.searches && !visit.done() ? query.limit : -1;

  const auto wanted = [&](const Node<T>& node, int level, int child) {
    const bool near = packet.gap(node, slot_of(child)) <= limit &&
                      visit.wants(packet.span.clip(search.below(level, child)));
    if (!group.any(near)) return false;
    if (!kTallies<V> || level == 0 || !packet.span.holds(search.below(level, child))) return true;
    // The lanes descend together, so a subtree is taken whole by all that are near it or by none.
    const T farthest = to_far_corner(search.metric, node.box(slot_of(child)), query.point);
    if (group.any(near && farthest > limit)) return true;
    if (near) visit.tally(node.size[slot_of(child)]);
    if (visit.done()) limit = -1;
    return false;
  };
  if (group.any(limit >= 0)) {
    packet.for_each_within(group, limit, wanted, [&](Candidate<T> found) {
      visit.take(static_cast<int>(found.row));
      if (visit.done()) limit = -1;
    });
  }
  if (query.row != kNoRow) visit.finish();
}

/// The lanes of a warp measure one point of a leaf each, and the first lane runs the visitor.
template <class T, class V>
VOXNEAR_DEVICE void visit_single(const Group& group, const TreeView<T>& search, int position,
                                 const V& visitor) {
  const Span span = search.span(search.query_splits.member_of(position));
  const Query<T> query = search.query(position, span);
  const int lane = group.lane();
  Visit<V> visit(visitor);
  visit.start(position, query.row);

  const auto wanted = [&](const Node<T>& node, int level, int child) {
    const Span below = search.below(level, child);
    if constexpr (kStops<V> || kPrunes<V>) {
      if (!group.any(lane == 0 && !visit.done() && visit.wants(span.clip(below)))) return false;
    }
    if (!kTallies<V> || level == 0 || !span.holds(below) ||
        to_far_corner(search.metric, node.box(slot_of(child)), query.point) > query.limit) {
      return true;
    }
    if (lane == 0) visit.tally(node.size[slot_of(child)]);
    return false;
  };
  if (query.searches && !visit.done()) {
    walk_within(
        group, search, span, {query.point, query.point}, query.limit, wanted, [&](int leaf) {
          const T s = separation_from(search.metric, query.point, search.leaves[leaf], lane);
          const std::uint32_t slots =
              group.ballot(s <= query.limit && span.holds(leaf * kWidth + lane));
          if (lane == 0) visit.take(leaf * kWidth, slots);
        });
  }
  if (lane == 0) visit.finish();
}

template <class T, class V>
void visit_on_gpu(Context& context, const char* name, const Job& job, const V& visitor) {
  const TreeView<T> search(job);
  if (job.packets.empty()) {
    note_route("visit by warps");
    Executor(context).for_each_group<NoShared, kResidentBlocks<T>>(
        name, job.queries.rows(), [=] VOXNEAR_DEVICE(const Group& group, std::int64_t position) {
          visit_single(group, search, static_cast<int>(position), visitor);
        });
    return;
  }
  note_route("visit in packets");
  constexpr int kResident = sizeof(T) == 4 ? 32 : 16;  // as many as leave them enough registers
  for_each_packet<Stage<T>, kResident>(
      context, name, search,
      [=] VOXNEAR_DEVICE(const Group& group, const PacketRange& range, Stage<T>& stage) {
        visit_packet(group, search, range, stage, visitor);
      });
}

template <class T, class V>
void visit_tree(Context& context, [[maybe_unused]] const char* name, const Job& job,
                const V& visitor) {
  if constexpr (Executor::kIsGpu) {
    visit_on_gpu<T>(context, name, job, visitor);
  } else {
    const ErasedVisitor<V> erased(visitor);
    single_op(context, job, {.goal = Goal::visit, .visitor = &erased});
  }
}

}  // namespace voxnear::detail::search::tree
