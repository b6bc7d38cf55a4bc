// Searches the k-d tree with a warp for each query, and one point or box in each lane.

#include "core/checks.h"
#include "search/common/gpu/query_groups.h"
#include "search/common/gpu/strip_distance.h"
#include "search/common/gpu/trail.h"
#include "search/kd_tree/gpu/layout.h"
#include "search/kd_tree/kd_tree.h"

namespace voxnear::detail::search::kd {
namespace {

// Queries that run together share leaves in the cache. Fewer than this do not pay for the sort.
constexpr std::int64_t kFewestToOrder = kDeviceKind == DeviceKind::cuda ? 32768 : 512;

template <class T>
struct TreeView : SearchView<T> {
  TreeView(const Search& search, const Tree<T>& tree)
      : SearchView<T>(search),
        levels(tree.levels),
        rows(tree.rows.data()),
        strips(tree.strips.data()),
        boxes(tree.boxes.data()),
        lowest_rows(tree.lowest_rows.data()) {}

  Levels levels;
  const std::uint32_t* rows;
  const T* strips;
  const T* boxes;
  const std::uint32_t* lowest_rows;
};

template <class T>
class Walker {
 public:
  using Number = T;
  using Source = TreeView<T>;

  VOXNEAR_DEVICE Walker(const Source& search, std::int64_t position)
      : search_(search),
        span_(search.span(search.query_splits.member_of(position))),
        row_(search.row_at(position)),
        query_(search.coordinates(row_)) {}

  [[nodiscard]] VOXNEAR_DEVICE std::int64_t row() const { return row_; }
  [[nodiscard]] VOXNEAR_DEVICE T limit() const { return search_.limit(row_); }

  template <class Collector>
  VOXNEAR_DEVICE void collect_nearest(const Group& group, Collector& collector) const {
    const std::uint32_t excluded = search_.excluded(row_);
    for_each_leaf(group, collector, [&](int leaf) {
      const int position = leaf * kWidth + group.lane();
      const T* column = search_.strips + leaf * search_.dimension * kWidth + group.lane();
      const std::uint32_t row = span_.holds(position) ? search_.rows[position] : excluded;
      const T s = strip_separation(search_.metric, query_, column, search_.dimension);
      collector.offer(group, s, row, row != excluded && Real<T>::is_finite(*column));
      return true;
    });
  }

  VOXNEAR_DEVICE void collect_within(const Group& group, Tally<T>& tally) const {
    collect_nearest(group, tally);
  }

  /// The first leaf that a search would read, or any of the member's if there is none.
  [[nodiscard]] VOXNEAR_DEVICE int home(const Group& group) const {
    int first = span_.begin / kWidth;
    for_each_leaf(group, Tally<T>({}, Real<T>::kInfinity), [&](int leaf) {
      first = leaf;
      return false;
    });
    return first;
  }

 private:
  /// Calls `scan(leaf)`, until it returns false, for each leaf that may hold a point before the
  /// collector's worst. It goes depth first, and takes a node's children nearest first.
  template <class Collector, class Scan>
  VOXNEAR_DEVICE void for_each_leaf(const Group& group, const Collector& collector,
                                    const Scan& scan) const {
    if (span_.begin == span_.end || !is_finite_for_all(group, query_, search_.dimension)) return;
    for (Trail trail(search_.levels, span_);;) {
      const Candidate<T> best = bound(search_.levels.start[trail.level] + trail.item, group.lane());
      // The leading bits of a number that is not negative sort as it does.
      const auto bits = bit_cast<typename Real<T>::Bits>(best.s) >> (8 * sizeof(T) - 32);
      const std::uint32_t turn = static_cast<std::uint32_t>(bits) / kWidth * kWidth + group.lane();
      for (;;) {
        trail.left &= group.ballot(best < collector.worst());
        if (trail.left == 0) {
          if (!trail.ascend(group)) return;
          break;
        }
        const auto slot = static_cast<int>(
            group.min((trail.left >> group.lane() & 1) != 0 ? turn : ~0U) % kWidth);
        trail.left &= ~(1U << slot);
        if (trail.level > 0) {
          trail.descend(group, slot);
          break;
        }
        if (!scan(trail.item * kWidth + slot)) return;
      }
    }
  }

  /// No point below a node's child goes before this.
  [[nodiscard]] VOXNEAR_DEVICE Candidate<T> bound(std::int64_t node, int slot) const {
    const T* box = search_.boxes + node * search_.dimension * 2 * kWidth + slot;
    const T gap = sum_axes<T>(search_.metric, search_.dimension, [&](std::int64_t axis) {
      const T* sides = box + axis * 2 * kWidth;
      return maximum(maximum(sides[0] - query_[axis], T{0}), query_[axis] - sides[kWidth]);
    });
    return {search_.lowest_rows[node * kWidth + slot], gap};
  }

  const Source& search_;
  Span span_;
  std::uint32_t row_;
  const T* query_;
};

/// The rows of the queries by member and home leaf.
template <class T>
Array<std::uint32_t> order_queries(Context& context, const TreeView<T>& search) {
  note_route("ordered queries");
  Array<std::uint32_t> sorted = context.allocate<std::uint32_t>(search.query_splits.rows);
  Array<std::uint32_t> order = context.allocate<std::uint32_t>(sorted.size());
  std::uint32_t* keys = sorted.data();
  std::uint32_t* rows = order.data();
  Executor executor(context);
  executor.for_each_group<NoShared, kResidentBlocks<T>>(
      "k-d homes", order.size(), [=] VOXNEAR_DEVICE(const Group& group, std::int64_t row) {
        const int home = Walker<T>(search, row).home(group);
        if (group.lane() != 0) return;
        keys[row] = static_cast<std::uint32_t>(search.query_splits.member_of(row) + home);
        rows[row] = static_cast<std::uint32_t>(row);
      });
  executor.sort_pairs(sorted, order,
                      bits_for(search.splits.members + strips_for(search.splits.rows)));
  return order;
}

template <class T>
class KdSearcher final : public Searcher {
 public:
  KdSearcher(Context& context, const Cloud& cloud) : tree_(build_tree<T>(context, cloud)) {
    context.writes(tree_.rows, tree_.strips, tree_.boxes, tree_.lowest_rows);
  }

  void run(Context& context, const Search& search, const Pass& pass) const override {
    const Array<std::uint32_t> order = order_of(context, search);
    walk(context, search, order, pass);
  }

  [[nodiscard]] Pairs within(Context& context, const Search& search,
                             const PairFormat& format) const override {
    const Array<std::uint32_t> order = order_of(context, search);
    return count_then_list(context, search, format,
                           [&](const Pass& pass) { walk(context, search, order, pass); });
  }

 private:
  /// Empty if the queries are taken as they come.
  [[nodiscard]] Array<std::uint32_t> order_of(Context& context, const Search& search) const {
    context.reads(tree_.rows, tree_.strips, tree_.boxes, tree_.lowest_rows);
    if (search.self) return tree_.rows;
    if (search.queries.rows() < kFewestToOrder) return {};
    return order_queries(context, TreeView<T>(search, tree_));
  }

  void walk(Context& context, const Search& search, const Array<std::uint32_t>& order,
            const Pass& pass) const {
    TreeView<T> view(search, tree_);
    view.order = order.data();
    if (pass.goal == Goal::count) return count_by_groups<Walker<T>>(context, view, pass.counts);
    if (pass.goal == Goal::list) return list_by_groups<Walker<T>>(context, view, pass);
    nearest_by_groups<Walker<T>>(context, view, pass, search.scratch_bytes);
  }

  Tree<T> tree_;
};

SearcherPointer build_searcher(Context& context, const Cloud& cloud) {
  if (cloud.points.dtype() == DType::float32) {
    return std::make_shared<KdSearcher<float>>(context, cloud);
  }
  return std::make_shared<KdSearcher<double>>(context, cloud);
}

const Implements registration(build_kd_tree_op, build_searcher);

}  // namespace
}  // namespace voxnear::detail::search::kd
