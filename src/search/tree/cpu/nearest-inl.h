// The CPU's ways to find the nearest points of one query after another. Highway includes this once
// for each instruction set.

#if defined(VOXNEAR_TREE_NEAREST_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef VOXNEAR_TREE_NEAREST_INL_H
#undef VOXNEAR_TREE_NEAREST_INL_H
#else
#define VOXNEAR_TREE_NEAREST_INL_H
#endif

#include <algorithm>
#include <cmath>
#include <utility>

#include "search/common/cpu/candidates-inl.h"
#include "search/common/route.h"
#include "search/tree/cpu/bundle-inl.h"

HWY_BEFORE_NAMESPACE();
namespace voxnear::detail::search::tree::HWY_NAMESPACE {

template <class T>
int lowest_slot(const T* s, std::uint32_t slots) {
  int best = lowest_bit(slots);
  T lowest = s[best];
  for (slots &= slots - 1; slots != 0; slots &= slots - 1) {
    const int slot = lowest_bit(slots);
    best = s[slot] < lowest ? slot : best;
    lowest = std::min(lowest, s[slot]);
  }
  return best;
}

template <class T>
HWY_INLINE std::uint32_t slots_that_may_beat(const T* s, const std::uint32_t* rows,
                                             Candidate<T> worst) {
  const Tag<T> d;
  std::uint32_t below = 0;
  std::uint32_t tied = 0;
  for (std::size_t slot = 0; slot < kWidth; slot += hn::Lanes(d)) {
    below |= mask_bits(d, hn::Lt(hn::LoadU(d, s + slot), hn::Set(d, worst.s))) << slot;
    tied |= mask_bits(d, hn::Eq(hn::LoadU(d, s + slot), hn::Set(d, worst.s))) << slot;
  }
  if (tied == 0) return below;
  const Tag<std::uint32_t> words;
  for (std::size_t slot = 0; slot < kWidth; slot += hn::Lanes(words)) {
    const auto lower = hn::Lt(hn::LoadU(words, rows + slot), hn::Set(words, worst.row));
    below |= mask_bits(words, lower) << slot & tied;
  }
  return below;
}

/// The careful walk: calls `scan(leaf)`, which lowers `worst`, for the nearest boxes first.
template <class T, class Scan>
HWY_NOINLINE void descend(const TreeView<T>& search, Span span, const Point<T>& query,
                          const Candidate<T>& worst, const Scan& scan, int level, int item = 0) {
  const Node<T>& node = search.node(level, item);
  T s[kWidth];
  std::uint32_t left = measure(search.metric, node, query, worst.s, s) & span.slots(level, item);
  while (left != 0) {
    const int slot = lowest_slot(s, left);
    left &= ~(1U << slot);
    if (level > 0) {
      descend(search, span, query, worst, scan, level - 1, item * kWidth + slot);
    } else {
      scan(item * kWidth + slot);
    }
    left &= slots_that_may_beat(s, node.lowest_row, worst);
  }
}

/// Finds the k nearest points of one query after another.
///
/// Walking nearest first with a shrinking bound is a chain of unpredictable branches. So it first
/// guesses a radius from the queries before, collects all points inside, and ranks them. That is
/// exact whenever it finds k; the careful walk is for when it finds too few or far too many.
template <class T>
class NearestFinder {
 public:
  NearestFinder(const TreeView<T>& search, std::int64_t k)
      : search_(search),
        k_(std::min(k, search.splits.rows)),
        most_collected_(4 * k_ + kWidth),
        margin_(static_cast<T>(1 + kDeviations / std::sqrt(static_cast<double>(k_)))),
        learning_rate_(std::min(static_cast<T>(k_ + 3) / 40, T{0.5})) {}

  /// Far enough for the first two guesses of the coming queries.
  [[nodiscard]] const T& reach() const { return reach_; }

  HWY_INLINE const Candidates<T>& find(const Query<T>& query, Bundle<T>& bundle) {
    if (HWY_UNLIKELY(repeats_last(query, bundle.span()))) {
      note_route("repeated query");
      return found_;
    }
    last_ = query;
    last_span_ = bundle.span();
    found_.clear(query.excluded);
    if (!query.searches) return found_;
    T limit = query.limit;
    if (HWY_LIKELY(rest_ == 0 && find_by_guess(query, bundle, limit))) {
      next_rest_ = 0;
    } else {
      rest_ = rest_ > 0 ? rest_ - 1
                        : std::exchange(next_rest_, std::min(2 * next_rest_ + 1, kLongestRest));
      found_.clear(query.excluded);
      worst_ = {kNoRow, limit};
      next_cut_ = k_;
      const auto scan_one = [&](int leaf) HWY_ATTR { scan(query, bundle.span(), leaf); };
      descend(search_, bundle.span(), query.point, worst_, scan_one, search_.levels.count - 1);
      usual_s_ = Real<T>::kInfinity;
    }
    found_.keep_lowest(k_);
    const T s = found_.size() == k_ ? found_.s(k_ - 1) : query.limit;
    usual_s_ = usual_s_ == Real<T>::kInfinity ? s : usual_s_ + (s - usual_s_) * learning_rate_;
    reach_ = next_rest_ < kLongestRest ? usual_s_ * margin_ * (margin_ + kGrowth) : -1;
    return found_;
  }

 private:
  // The k-th s scatters by about 1 / sqrt(k) of itself; a guess allows this many times that.
  static constexpr double kDeviations = 1.7;
  static constexpr T kGrowth = 0.5;  // a further guess is the last times the margin and this
  static constexpr int kGuesses = 3;
  static constexpr int kLongestRest = 31;

  // Equal queries follow each other on the curve, and have the same answer. Those that leave out
  // their own rows do too, once k lower rows lie at the same place.
  [[nodiscard]] HWY_INLINE bool repeats_last(const Query<T>& query, Span span) const {
    if (!std::ranges::equal(query.point.axis, last_.point.axis) || query.limit != last_.limit ||
        span.begin != last_span_.begin || span.end != last_span_.end) {
      return false;
    }
    return query.excluded == kNoRow ||
           (found_.size() == k_ && found_.s(k_ - 1) == 0 &&
            found_.row(k_ - 1) < std::min(query.excluded, last_.excluded));
  }

  // If it fails, it may still lower the limit to one that has k points within it.
  HWY_INLINE bool find_by_guess(const Query<T>& query, Bundle<T>& bundle, T& limit) {
    if (search_.order == nullptr || usual_s_ == Real<T>::kInfinity) return false;
    T guess = usual_s_;
    for (int attempt = 0; attempt < kGuesses; ++attempt) {
      guess = std::min(limit, guess * (attempt == 0 ? margin_ : margin_ + kGrowth));
      found_.clear(query.excluded);
      const auto collect = [&](LeafSet leaves) HWY_ATTR __attribute__((always_inline)) {
        found_.offer(search_.metric, search_.leaves, bundle.span(), leaves, query.point, guess);
        return found_.offered() <= most_collected_;
      };
      if (!bundle.visit_leaves(query.point, guess, collect)) {
        limit = guess;
        return false;
      }
      found_.settle();
      if (found_.size() >= k_ || guess == limit) return true;
    }
    return false;
  }

  void scan(const Query<T>& query, Span span, int item) {
    found_.offer(search_.metric, search_.leaves, span, {&item, 1}, query.point, worst_.s);
    found_.settle();
    if (found_.size() < next_cut_) return;
    found_.keep_lowest(k_);
    worst_ = {found_.row(k_ - 1), found_.s(k_ - 1)};
    next_cut_ = k_ + k_ / 2 + 1;
  }

  const TreeView<T>& search_;
  std::int64_t k_;
  std::int64_t most_collected_;
  T margin_;
  T learning_rate_;  // a larger k scatters less, so it needs fewer queries to average
  T reach_ = Real<T>::kInfinity;
  T usual_s_ = Real<T>::kInfinity;  // of recent queries' k-th neighbours; infinity if unknown
  // Among duplicates, or far from the points, guesses keep failing. Each failure in a row doubles
  // the number of queries that go without one.
  int rest_ = 0;
  int next_rest_ = 0;
  Candidates<T> found_;
  Query<T> last_{Point<T>::nowhere(), 0, kNoRow, kNoRow, false};  // whose answer that is
  Span last_span_;
  // The careful walk's k-th best so far, and the number of candidates at which it is renewed.
  Candidate<T> worst_{};
  std::int64_t next_cut_ = 0;
};

}  // namespace voxnear::detail::search::tree::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
