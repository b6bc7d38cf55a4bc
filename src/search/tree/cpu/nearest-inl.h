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
#include <span>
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

/// Spaces out the tries of something that may keep failing. Each failure in a row doubles the
/// number of turns that go without one.
class Backoff {
 public:
  [[nodiscard]] bool has_given_up() const { return next_rest_ == kLongestRest; }

  /// Returns whether `attempt` had its turn and returned true.
  template <class Attempt>
  HWY_INLINE bool attempt(const Attempt& attempt) {
    if (HWY_UNLIKELY(rest_ > 0)) {
      --rest_;
      return false;
    }
    if (HWY_LIKELY(attempt())) {
      next_rest_ = 0;
      return true;
    }
    rest_ = std::exchange(next_rest_, std::min(2 * next_rest_ + 1, kLongestRest));
    return false;
  }

 private:
  static constexpr int kLongestRest = 31;

  int rest_ = 0;
  int next_rest_ = 0;
};

/// Finds the k nearest points of one query after another.
///
/// Walking nearest first with a shrinking bound is a chain of unpredictable branches. So it first
/// guesses a radius from the queries before, collects all points inside, and ranks them. That is
/// exact whenever it finds k. Away from the points, a slight change of radius takes in far too few
/// or too many, so there the radius is that which just holds the last query's neighbours. The
/// careful walk is for when both fail.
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
    const Point<T> last_point = last_.point;
    const bool has_neighbors = std::exchange(knows_sources_, false) && found_.size() == k_ &&
                               bundle.span().begin == last_span_.begin;
    const T last_s = has_neighbors ? found_.s(k_ - 1) : -1;
    last_ = query;
    last_span_ = bundle.span();
    found_.clear(query.excluded);
    if (!query.searches) return found_;
    T limit = query.limit;
    const auto by_guess = [&]() HWY_ATTR __attribute__((always_inline)) {
      return find_by_guess(query, bundle, limit);
    };
    if (HWY_UNLIKELY(!guesses_.attempt(by_guess))) {
      const auto by_neighbors = [&]() HWY_ATTR {
        return find_within(query, bundle, radius_to_hold(last_point, last_s, query.point), limit);
      };
      if (!has_neighbors || !followings_.attempt(by_neighbors))
        find_carefully(query, bundle.span(), limit);
      knows_sources_ = search_.order != nullptr && sources_ < kMostSources;
      usual_s_ = Real<T>::kInfinity;
    }
    found_.keep_lowest(k_);
    const T s = found_.size() == k_ ? found_.s(k_ - 1) : query.limit;
    usual_s_ = usual_s_ == Real<T>::kInfinity ? s : usual_s_ + (s - usual_s_) * learning_rate_;
    reach_ = guesses_.has_given_up() ? -1 : usual_s_ * margin_ * (margin_ + kGrowth);
    return found_;
  }

 private:
  // The k-th s scatters by about 1 / sqrt(k) of itself; a guess allows this many times that.
  static constexpr double kDeviations = 1.7;
  static constexpr T kGrowth = 0.5;  // a further guess is the last times the margin and this
  static constexpr int kGuesses = 3;
  static constexpr int kMostSources = 256;  // enough for a k of some hundreds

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

  // The highest s from `query` of the last answer's points, which lie within `last_s` of `last`.
  [[nodiscard]] HWY_NOINLINE T radius_to_hold(const Point<T>& last, T last_s,
                                              const Point<T>& query) const {
    const Tag<T> d;
    auto highest = hn::Zero(d);
    for (const int item : std::span(source_leaves_, sources_)) {
      T before[kWidth];
      T now[kWidth];
      if (measure(search_.metric, search_.leaves[item], last, last_s, before) == 0) continue;
      measure(search_.metric, search_.leaves[item], query, last_s, now);
      for (std::size_t slot = 0; slot < kWidth; slot += hn::Lanes(d)) {
        const auto held = hn::Le(hn::LoadU(d, before + slot), hn::Set(d, last_s));
        highest = hn::Max(highest, hn::IfThenElseZero(held, hn::LoadU(d, now + slot)));
      }
    }
    return hn::GetLane(hn::MaxOfLanes(d, highest));
  }

  // Like one guess, but it notes its sources.
  HWY_NOINLINE bool find_within(const Query<T>& query, Bundle<T>& bundle, T radius, T& limit) {
    radius = std::min(radius, limit);
    found_.clear(query.excluded);
    sources_ = 0;
    const auto collect = [&](LeafSet leaves) HWY_ATTR {
      for (; leaves.bits != 0; leaves.bits &= leaves.bits - 1) {
        offer(query, bundle.span(), leaves.items[lowest_bit(leaves.bits)], radius);
      }
      return found_.offered() <= most_collected_;
    };
    if (!bundle.visit_leaves(query.point, radius, collect)) {
      limit = radius;
      return false;
    }
    found_.settle();
    if (found_.size() < k_ && radius < limit) return false;
    note_route("radius from the last neighbours");
    return true;
  }

  HWY_NOINLINE void find_carefully(const Query<T>& query, Span span, T limit) {
    found_.clear(query.excluded);
    sources_ = 0;
    worst_ = {kNoRow, limit};
    next_cut_ = k_;
    const auto scan_one = [&](int leaf) HWY_ATTR { scan(query, span, leaf); };
    descend(search_, span, query.point, worst_, scan_one, search_.levels.count - 1);
  }

  // Returns whether the leaf had a point within the limit, which makes it a source.
  HWY_INLINE bool offer(const Query<T>& query, Span span, int item, T limit) {
    const std::int64_t before = found_.offered();
    found_.offer(search_.metric, search_.leaves, span, {&item, 1}, query.point, limit);
    const bool gave = found_.offered() > before;
    source_leaves_[sources_] = item;
    sources_ += gave && sources_ < kMostSources ? 1 : 0;
    return gave;
  }

  void scan(const Query<T>& query, Span span, int item) {
    offer(query, span, item, worst_.s);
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
  Backoff guesses_;                 // which keep failing among duplicates, or far from the points
  Backoff followings_;              // of the last neighbours, which keep failing among duplicates
  Candidates<T> found_;
  Query<T> last_{Point<T>::nowhere(), 0, kNoRow, kNoRow, false};  // whose answer that is
  Span last_span_;
  // The last answer's *sources*, the leaves that gave it candidates. A guess does not spend the
  // time to note them.
  bool knows_sources_ = false;
  int sources_ = 0;
  int source_leaves_[kMostSources + 1];
  // The careful walk's k-th best so far, and the number of candidates at which it is renewed.
  Candidate<T> worst_{};
  std::int64_t next_cut_ = 0;
};

}  // namespace voxnear::detail::search::tree::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
