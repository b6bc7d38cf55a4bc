// Finding the leaves near a few neighbouring queries. Highway includes this once for each
// instruction set.

#if defined(VOXNEAR_TREE_BUNDLE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef VOXNEAR_TREE_BUNDLE_INL_H
#undef VOXNEAR_TREE_BUNDLE_INL_H
#else
#define VOXNEAR_TREE_BUNDLE_INL_H
#endif

#include <algorithm>
#include <cstdint>
#include <span>
#include <utility>

#include "search/tree/cpu/boxes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace voxnear::detail::search::tree::HWY_NAMESPACE {

/// A "bundle" is a few consecutive queries of one member. If they are neighbours, one walk from the
/// root lists the leaves near them all, and each then tests only that list.
template <class T>
class Bundle {
  struct Always {
    std::uint32_t operator()(int, int, std::uint32_t near) const { return near; }
  };

 public:
  static constexpr int kMostQueries = 32;

  explicit Bundle(const TreeView<T>& search) : search_(search) {}

  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] Span span() const { return span_; }
  [[nodiscard]] const Query<T>& operator[](int i) const { return queries_[i]; }

  /// Takes queries from position `begin` on, stopping at `end` at the latest, and lists the leaves
  /// for searches that go no further than `reach`.
  void load(std::int64_t begin, std::int64_t end, T reach) {
    if (begin >= member_end_) {
      const std::int64_t member = search_.query_splits.member_of(begin);
      member_end_ = search_.query_splits.end(member);
      span_ = search_.span(member);
    }
    size_ =
        static_cast<int>(std::min<std::int64_t>(kMostQueries, std::min(end, member_end_) - begin));
    for (int i = 0; i < size_; ++i) queries_[i] = search_.query(begin + i, span_);
    reach_ = -1;
    if (search_.order == nullptr || size_ < kFewestToShare || list_leaves(size_, reach)) return;
    // The curve may jump somewhere among them.
    if (size_ > kFewestToShare && list_leaves(kFewestToShare, reach)) size_ = kFewestToShare;
  }

  /// Calls `visit(leaves)` with sets of the leaves whose boxes are within the limit of one of the
  /// queries. Stops, and returns false, as soon as `visit` does. If the query must walk from the
  /// root, then of a node's slots that are `near` it enters only `enters(level, item, near)`.
  template <class Visit, class Enters = Always>
  HWY_INLINE bool visit_leaves(const Point<T>& query, T limit, const Visit& visit,
                               const Enters& enters = {}) {
    if (HWY_UNLIKELY(limit > reach_)) return visit_from_root(query, limit, visit, enters);
    T unused[kWidth];
    for (int first = 0; first < leaves_; first += 2 * kWidth) {
      std::uint64_t near = measure(search_.metric, boxes_[first / kWidth], query, limit, unused);
      if (first + kWidth < leaves_) {
        near |=
            std::uint64_t{measure(search_.metric, boxes_[first / kWidth + 1], query, limit, unused)}
            << kWidth;
      }
      near &= ~std::uint64_t{0} >> std::max(0, first + 2 * kWidth - leaves_);
      if (!visit(LeafSet{items_ + first, near})) return false;
    }
    return true;
  }

 private:
  static constexpr int kFewestToShare = 8;
  // Testing a longer list costs as much as a walk from the root.
  static constexpr int kMostLeaves = 6 * kWidth;

  // Calls `visit(node, leaf)` for each leaf near the box.
  template <class Visit, class Enters = Always>
  HWY_INLINE bool walk(const Box<T>& box, T limit, const Visit& visit,
                       const Enters& enters = {}) const {
    int items[kMostLevels * kWidth];
    int levels[kMostLevels * kWidth];
    items[0] = 0;
    levels[0] = search_.levels.count - 1;
    for (int pending = 1; pending > 0;) {
      const int level = levels[--pending];
      const int item = items[pending];
      const Node<T>& node = search_.node(level, item);
      std::uint32_t near = near_box(search_.metric, node, box, limit) & span_.slots(level, item);
      for (near = enters(level, item, near); near != 0; near &= near - 1) {
        const int child = item * kWidth + lowest_bit(near);
        if (level > 0) {
          items[pending] = child;
          levels[pending++] = level - 1;
        } else if (!visit(node, child)) {
          return false;
        }
      }
    }
    return true;
  }

  template <class Visit, class Enters>
  HWY_NOINLINE bool visit_from_root(const Point<T>& query, T limit, const Visit& visit,
                                    const Enters& enters) const {
    int items[kWidth];
    int count = 0;
    const auto flush = [&]() HWY_ATTR {
      return visit(LeafSet{items, (std::uint64_t{1} << std::exchange(count, 0)) - 1});
    };
    const auto add = [&](const Node<T>&, int leaf) HWY_ATTR {
      items[count++] = leaf;
      return count < kWidth || flush();
    };
    return walk({query, query}, limit, add, enters) && flush();
  }

  // Lists for the first few queries, unless they are near too many leaves.
  HWY_NOINLINE bool list_leaves(int queries, T reach) {
    auto region = Box<T>::empty();
    T widest = -1;
    for (const Query<T>& query : std::span(queries_, queries)) {
      if (!query.searches) continue;
      region.add({query.point, query.point});
      widest = std::max(widest, query.limit);
    }
    reach = std::min(reach, widest);
    if (widest < 0 || reach == Real<T>::kInfinity) return false;
    int count = 0;
    const auto add = [&](const Node<T>& node, int leaf) HWY_ATTR {
      if (count == kMostLeaves) return false;
      Node<T>& boxes = boxes_[count / kWidth];
      if (count == cleared_) {
        boxes = {};
        cleared_ += kWidth;
      }
      for (int axis = 0; axis < kAxes; ++axis) {
        boxes.low[axis][count % kWidth] = node.low[axis][leaf % kWidth];
        boxes.high[axis][count % kWidth] = node.high[axis][leaf % kWidth];
      }
      items_[count++] = leaf;
      return true;
    };
    if (!walk(region, reach, add)) return false;
    reach_ = reach;
    leaves_ = count;
    return true;
  }

  const TreeView<T>& search_;

  std::int64_t member_end_ = 0;
  Span span_;
  int size_ = 0;
  Query<T> queries_[kMostQueries];

  T reach_ = -1;  // the list serves limits up to this
  int leaves_ = 0;
  int cleared_ = 0;  // vectors read whole nodes, so each is zeroed before its first use
  int items_[kMostLeaves];
  alignas(64) Node<T> boxes_[kMostLeaves / kWidth];
};

}  // namespace voxnear::detail::search::tree::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
