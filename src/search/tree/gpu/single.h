#pragma once

// One query with a whole warp to itself, and one point of a leaf in each lane. It does not care
// how far it is from other queries.

#include <cstdint>

#include "search/common/gpu/query_groups.h"
#include "search/tree/gpu/walks.h"

namespace voxnear::detail::search::tree {

static_assert(kWidth == Group::kLanes);

template <class T>
class Single : public QueryWalk<T, TreeView<T>> {
  using Base = QueryWalk<T, TreeView<T>>;
  using Base::query_, Base::search_, Base::span_;

 public:
  using Base::Base;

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
        [](const Node<T>&, int, int) { return true; },
        [&](int leaf) { offer(group, leaf, tally); });
  }

 private:
  template <class Collector>
  VOXNEAR_DEVICE void offer(const Group& group, int item, Collector& collector) const {
    const Leaf<T>& leaf = search_.leaves[item];
    const int lane = group.lane();
    const T s = separation_from(search_.metric, query_.point, leaf, lane);
    const std::uint32_t row = leaf.row[lane];
    collector.offer(group, s, row, span_.holds(item * kWidth + lane) && row != query_.excluded);
  }
};

}  // namespace voxnear::detail::search::tree
