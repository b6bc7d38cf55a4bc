// The CPU's search for k = 1. Highway includes this once for each instruction set.

#if defined(VOXNEAR_TREE_CLOSEST_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef VOXNEAR_TREE_CLOSEST_INL_H
#undef VOXNEAR_TREE_CLOSEST_INL_H
#else
#define VOXNEAR_TREE_CLOSEST_INL_H
#endif

#include <algorithm>
#include <type_traits>

#include "search/tree/cpu/nearest-inl.h"

HWY_BEFORE_NAMESPACE();
namespace voxnear::detail::search::tree::HWY_NAMESPACE {

/// Finds the closest point to each of a few neighbouring queries, one in each vector lane. The
/// queries exclude no row.
///
/// The leaf of the last packet's last neighbour gives every lane a bound, even for queries off the
/// points' surface, as in registration. Two walks follow: over the leaves nearest to the packet,
/// which makes the bounds tight, and over the rest.
template <class T>
class ClosestPacket {
 public:
  static constexpr int kSize = kMostLanes;

  explicit ClosestPacket(const TreeView<T>& search) : search_(search) {}

  /// Its row is `kNoRow` if there is none.
  [[nodiscard]] Candidate<T> best(int lane) const {
    return {static_cast<std::uint32_t>(rows_[lane]), s_[lane]};
  }

  /// Returns false if the queries had to walk alone.
  HWY_INLINE bool find(const Query<T>* queries, int size, Span span) {
    if (!load(queries, size, span)) return true;
    const bool seeded = seed_ >= span.begin / kWidth && seed_ * kWidth < span.end;
    if (size > 1 && !seeded) {
      seed_ = span.begin / kWidth;  // in case the first walk finds no leaf
      finish_alone(queries[last_].point, last_);
    }
    if (size > 1 && find_together()) return true;
    for (int lane = 0; lane < size; ++lane) {
      if (queries[lane].searches) finish_alone(queries[lane].point, lane);
    }
    return false;
  }

 private:
  using Word = hwy::MakeUnsigned<T>;
  using Vector = hn::Vec<Tag<T>>;
  using Mask = hn::Mask<Tag<T>>;
  using Rows = hn::Vec<hn::RebindToUnsigned<Tag<T>>>;

  // Testing more boxes than this means duplicates, sparse queries or a jump of the curve, where the
  // lanes do better alone.
  static constexpr int kMostTests = 128;

  template <class Body>
  static HWY_INLINE HWY_FLATTEN void for_each_vector(const Body& body) {
    _Pragma("GCC unroll 4") for (std::size_t lane = 0; lane < kSize; lane += hn::Lanes(Tag<T>())) {
      body(lane);
    }
  }

  // Of two rows, the one whose point is not the farther, or the lower if they tie. Rows fit in 32
  // bits, and few instruction sets have a minimum of 64.
  static HWY_INLINE Rows lower_row(Rows a, Mask a_is_farther, Rows b, Mask b_is_farther) {
    using Narrow = std::conditional_t<HWY_TARGET == HWY_SCALAR, Word, std::uint32_t>;
    const hn::Repartition<Narrow, Tag<T>> d;
    const auto all_ones_where = [d](Mask mask, Rows rows) HWY_ATTR {
      return hn::Or(hn::BitCast(d, hn::VecFromMask(Tag<T>(), mask)), hn::BitCast(d, rows));
    };
    return hn::BitCast(hn::RebindToUnsigned<Tag<T>>(),
                       hn::Min(all_ones_where(a_is_farther, a), all_ones_where(b_is_farther, b)));
  }

  // A lane with nothing to find has a negative bound, which nothing passes.
  HWY_INLINE bool load(const Query<T>* queries, int size, Span span) {
    span_ = span;
    region_ = Box<T>::empty();
    last_ = -1;
    for (int lane = 0; lane < kSize; ++lane) {
      const bool searches = lane < size && queries[lane].searches;
      const Point<T> point = searches ? queries[lane].point : Point<T>{};
      for (int axis = 0; axis < kAxes; ++axis) axes_[axis][lane] = point.axis[axis];
      s_[lane] = searches ? queries[lane].limit : -1;
      rows_[lane] = kNoRow;
      if (!searches) continue;
      region_.add({point, point});
      last_ = lane;
    }
    return last_ >= 0;
  }

  HWY_INLINE bool find_together() {
    if (HWY_LIKELY(search_.metric == Metric::l2)) return walk_twice<Metric::l2>();
    if (search_.metric == Metric::l1) return walk_twice<Metric::l1>();
    return walk_twice<Metric::linf>();
  }

  template <Metric kMetric>
  HWY_NOINLINE bool walk_twice() {
    widest_ = Real<T>::kInfinity;
    tests_ = 0;
    first_leaf_ = seed_;
    scan<kMetric>(seed_);
    T least = widest_;
    for (const T s : s_) least = s >= 0 && s < least ? s : least;
    const int top = search_.levels.count - 1;
    return walk<kMetric>(top, 0, -1, least) && walk<kMetric>(top, 0, least, Real<T>::kInfinity);
  }

  // Scans the leaves whose gap to the region is above `done` and at most `limit`.
  template <Metric kMetric>
  bool walk(int level, int item, T done, T limit) {
    const Node<T>& node = search_.node(level, item);
    std::uint32_t left =
        near_box<kMetric>(node, region_, std::min(limit, widest_)) & span_.slots(level, item);
    if (level == 0 && done >= 0) left &= ~near_box<kMetric>(node, region_, done);
    tests_ += popcount(left);
    if (tests_ > kMostTests) return false;
    for (left = wanted<kMetric>(node, left); left != 0; left &= left - 1) {
      const int child = item * kWidth + lowest_bit(left);
      if (level > 0) {
        if (!walk<kMetric>(level - 1, child, done, limit)) return false;
      } else if (child != first_leaf_) {
        scan<kMetric>(child);
      }
    }
    return true;
  }

  // Those of the slots whose boxes are within some lane's bound.
  template <Metric kMetric>
  HWY_INLINE std::uint32_t wanted(const Node<T>& node, std::uint32_t slots) const {
    const Tag<T> d;
    std::uint32_t kept = 0;
    for (; slots != 0; slots &= slots - 1) {
      const int slot = lowest_bit(slots);
      std::uint32_t near = 0;
      for (std::size_t lane = 0; lane < kSize; lane += hn::Lanes(d)) {
        const auto gap = [&](int axis) HWY_ATTR {
          const Vector query = hn::LoadU(d, axes_[axis] + lane);
          const Vector not_above = hn::Min(query, hn::Set(d, node.high[axis][slot]));
          return hn::Sub(query, hn::Max(not_above, hn::Set(d, node.low[axis][slot])));
        };
        const Vector s = separations<kMetric>(d, gap(0), gap(1), gap(2));
        near |= mask_bits(d, hn::Le(s, hn::LoadU(d, s_ + lane)));
      }
      kept |= std::uint32_t{near != 0} << slot;
    }
    return kept;
  }

  template <Metric kMetric>
  HWY_INLINE void scan(int item) {
    const Tag<T> d;
    const hn::RebindToUnsigned<Tag<T>> words;
    const Leaf<T>& leaf = search_.leaves[item];
    const std::uint32_t slots = in_span(near_box<kMetric>(leaf, region_, widest_), span_, item);
    const Word before = rows_[last_];
    // Copies that the compiler can keep in registers.
    alignas(64) T best_s[kSize];
    alignas(64) Word best_rows[kSize];
    for_each_vector([&](std::size_t lane) HWY_ATTR {
      hn::Store(hn::Load(d, s_ + lane), d, best_s + lane);
      hn::Store(hn::Load(words, rows_ + lane), words, best_rows + lane);
    });
    for (std::uint32_t left = slots; left != 0; left &= left - 1) {
      const int slot = lowest_bit(left);
      for_each_vector([&](std::size_t lane) HWY_ATTR {
        const auto offset = [&](int axis) HWY_ATTR {
          return hn::Sub(hn::LoadU(d, axes_[axis] + lane), hn::Set(d, leaf.axis[axis][slot]));
        };
        const Vector s = separations<kMetric>(d, offset(0), offset(1), offset(2));
        const Vector best = hn::Load(d, best_s + lane);
        const Rows rows = lower_row(hn::Load(words, best_rows + lane), hn::Lt(s, best),
                                    hn::Set(words, leaf.row[slot]), hn::Gt(s, best));
        hn::Store(rows, words, best_rows + lane);
        hn::Store(hn::Min(best, s), d, best_s + lane);
      });
    }
    Vector widest = hn::Zero(d);
    for_each_vector([&](std::size_t lane) HWY_ATTR {
      const Vector best = hn::Load(d, best_s + lane);
      hn::Store(best, d, s_ + lane);
      hn::Store(hn::Load(words, best_rows + lane), words, rows_ + lane);
      widest = hn::Max(widest, best);
    });
    widest_ = hn::GetLane(hn::MaxOfLanes(d, widest));
    seed_ = rows_[last_] != before ? item : seed_;
  }

  HWY_NOINLINE void finish_alone(const Point<T>& query, int lane) {
    Candidate<T> found = best(lane);
    const auto scan_one = [&](int item) HWY_ATTR {
      const Leaf<T>& leaf = search_.leaves[item];
      T s[kWidth];
      std::uint32_t slots = in_span(measure(search_.metric, leaf, query, found.s, s), span_, item);
      for (; slots != 0; slots &= slots - 1) {
        const int slot = lowest_bit(slots);
        const std::uint32_t row = leaf.row[slot];
        const bool better = (s[slot] < found.s) | ((s[slot] == found.s) & (row < found.row));
        found = {better ? row : found.row, better ? s[slot] : found.s};
      }
      seed_ = item;
    };
    descend(search_, span_, query, found, scan_one, search_.levels.count - 1);
    s_[lane] = found.s;
    rows_[lane] = found.row;
  }

  const TreeView<T>& search_;
  int seed_ = -1;  // a leaf near the last query

  Span span_;
  Box<T> region_;
  int last_ = -1;  // the last lane that searches
  int first_leaf_ = -1;
  int tests_ = 0;
  T widest_ = 0;  // of the lanes' bounds
  alignas(64) T axes_[kAxes][kSize];
  alignas(64) T s_[kSize];
  alignas(64) Word rows_[kSize];
};

}  // namespace voxnear::detail::search::tree::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
