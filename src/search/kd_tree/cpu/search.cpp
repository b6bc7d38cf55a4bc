// Searches of the k-d tree: depth first, nearest box first, one query at a time.

#include <algorithm>
#include <bit>

#include "search/common/cpu/collector.h"
#include "search/kd_tree/cpu/layout.h"
#include "search/kd_tree/kd_tree.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "search/kd_tree/cpu/search.cpp"
#include "backend/cpu/targets.h"
// The targets must be chosen before these.
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "search/common/cpu/strips-inl.h"

HWY_BEFORE_NAMESPACE();
namespace voxnear::detail::search::HWY_NAMESPACE {
namespace {

template <Metric kMetric, class T>
class KdWalk {
 public:
  KdWalk(const KdTree<T>& tree, std::int64_t member)
      : tree_(tree),
        member_(tree.members[member]),
        levels_(member_),
        dimension_(tree.strips.shape()[1]) {}

  void search(Collector<T>& collector) const {
    if (levels_.nodes[0] > 0 && collector.limit_from(0) >= 0) visit(levels_.root, 0, 0, collector);
  }

  /// The strip that the nearest boxes lead to.
  [[nodiscard]] std::int64_t home_of(const T* query) const {
    std::int64_t node = 0;
    for (int level = levels_.root - 1; level >= 0; --level) {
      HWY_ALIGN T s[kWidth];
      node = node * kWidth + nearest_lane(s, measure_children(query, level, node, s));
    }
    return member_.begin / kWidth + node;
  }

 private:
  /// Writes s to the boxes on `level` below `parent`, and returns the lanes that have one.
  std::uint32_t measure_children(const T* query, int level, std::int64_t parent, T* s) const {
    const std::int64_t at = (levels_.first_group[level] + parent) * kWidth * dimension_;
    strip_separations<kMetric>(query, BoxStrip<T>{tree_.lows.data() + at, tree_.highs.data() + at},
                               dimension_, s);
    return lanes_between(parent * kWidth, 0, levels_.nodes[level]);
  }

  static int nearest_lane(const T* s, std::uint32_t lanes) {
    int nearest = lowest_bit(lanes);
    for (T least = s[nearest]; lanes != 0; lanes &= lanes - 1) {
      const int lane = lowest_bit(lanes);
      nearest = s[lane] < least ? lane : nearest;
      least = std::min(least, s[lane]);
    }
    return nearest;
  }

  void visit(int level, std::int64_t node, std::int64_t lowest_row, Collector<T>& collector) const {
    HWY_ALIGN T s[kWidth];
    if (level == 0) {
      const std::int64_t first = (member_.begin / kWidth + node) * kWidth;
      strip_separations<kMetric>(collector.query(),
                                 PointStrip<T>{tree_.strips.data() + first * dimension_},
                                 dimension_, s);
      const std::uint32_t inside = lanes_within(s, collector.limit_from(lowest_row)) &
                                   lanes_between(first, member_.begin, member_.end);
      if (inside != 0) collector.offer(tree_.rows.data() + first, s, inside);
      return;
    }
    const std::uint32_t* lowest_rows =
        tree_.lowest_rows.data() + (levels_.first_group[level - 1] + node) * kWidth;
    std::uint32_t left = measure_children(collector.query(), level - 1, node, s);
    // The nearest few children settle the limit. Ranking the others costs more than it saves.
    constexpr int kRanked = 3;
    for (int turn = 0; left != 0; ++turn) {
      if (turn <= kRanked) left &= lanes_within(s, collector.limit_from(lowest_row));
      if (left == 0) return;
      const int lane = turn < kRanked ? nearest_lane(s, left) : lowest_bit(left);
      left &= ~(1U << lane);
      if (s[lane] > collector.limit_from(lowest_rows[lane])) continue;
      visit(level - 1, node * kWidth + lane, lowest_rows[lane], collector);
    }
  }

  const KdTree<T>& tree_;
  KdMember member_;
  KdLevels levels_;
  std::int64_t dimension_;
};

template <Metric kMetric, class T>
void search_tile(const KdTree<T>& tree, const QueryTile<T>& tile) {
  const KdWalk<kMetric, T> walk(tree, tile.member);
  for (Collector<T>& collector : tile.collectors) walk.search(collector);
}

/// Queries that run in the order of their home strips find their boxes and points in the cache.
template <class T>
Array<std::uint32_t> order_queries(Context& context, const KdTree<T>& tree, const Search& search) {
  constexpr std::int64_t kQueriesPerTask = 512;
  const std::int64_t rows = search.queries.rows();
  if (rows <= kQueriesPerTask) return {};
  auto homes = context.allocate<std::uint32_t>(rows);
  auto order = context.allocate<std::uint32_t>(rows);
  const T* points = search.queries.data_as<T>();
  parallel_ranges(rows, kQueriesPerTask, [&](std::int64_t begin, std::int64_t end) HWY_ATTR {
    for (std::int64_t q = begin; q < end; ++q) {
      const KdWalk<Metric::l2, T> walk(tree, search.query_splits.member_of(q));
      homes.data()[q] = walk.home_of(points + q * tree.strips.shape()[1]);
      order.data()[q] = q;
    }
  });
  // Members may share a strip, but the sort is stable, so they stay apart.
  const auto strips = static_cast<std::uint64_t>(tree.strips.rows());
  Executor(context).sort_pairs(homes, order, static_cast<int>(std::bit_width(strips)));
  return order;
}

template <class T>
class KdSearcher final : public Searcher {
 public:
  KdSearcher(Context& context, const Cloud& cloud) : tree_(build_kd_tree<T>(context, cloud)) {}

 private:
  void run(Context& context, const Search& search, const Pass& pass) const override {
    constexpr std::int64_t kTileQueries = 16;  // to share the cost of finding the member
    const auto walk = search.metric == Metric::l2   ? search_tile<Metric::l2, T>
                      : search.metric == Metric::l1 ? search_tile<Metric::l1, T>
                                                    : search_tile<Metric::linf, T>;
    const Array<std::uint32_t> order = order_queries(context, tree_, search);
    Search ordered = search;
    ordered.order = order.data();
    for_each_query_tile<T>(ordered, pass, kTileQueries,
                           [&](const auto& tile) { walk(tree_, tile); });
  }

  KdTree<T> tree_;
};

}  // namespace

SearcherPointer build_kd_searcher(Context& context, const Cloud& cloud) {
  if (cloud.points.dtype() == DType::float32)
    return std::make_shared<KdSearcher<float>>(context, cloud);
  return std::make_shared<KdSearcher<double>>(context, cloud);
}

}  // namespace voxnear::detail::search::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace voxnear::detail::search {

HWY_EXPORT(build_kd_searcher);

const Implements kd_registration(build_kd_tree_op, [](Context& context, const Cloud& cloud) {
  return HWY_DYNAMIC_DISPATCH(build_kd_searcher)(context, cloud);
});

}  // namespace voxnear::detail::search
#endif
