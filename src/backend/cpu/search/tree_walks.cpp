// The CPU's tree walks: one query at a time, against all 32 slots of a node or leaf at once.
// Queries come in curve order, so each finds in the cache what the one before it used.

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/checks.h"
#include "search/tree_layout.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/search/tree_walks.cpp"
#include "backend/cpu/search/exhaustive_targets.h"
// The targets must be chosen before these.
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backend/cpu/search/tree_bundle-inl.h"
#include "backend/cpu/search/tree_candidates-inl.h"

HWY_BEFORE_NAMESPACE();
namespace voxnear::detail::tree::HWY_NAMESPACE {
namespace {

// Waking a thread costs about as much as this many queries, and a run of them learns its guess.
constexpr std::int64_t kQueryGrain = 128;

/// Calls `answer(query, coming)` for a range of positions. Ordered queries read and write rows all
/// over memory, so `coming` is the row of one a bundle later, whose memory it should prefetch.
/// `reach` is read anew for each bundle.
template <class T, class Answer>
HWY_INLINE void for_each_query(const Search<T>& search, Bundle<T>& bundle, std::int64_t begin,
                               std::int64_t end, const T& reach, const Answer& answer) {
  for (; begin < end; begin += bundle.size()) {
    bundle.load(begin, end, reach);
    for (int i = 0; i < bundle.size(); ++i) {
      const std::int64_t coming =
          search.row_at(std::min(begin + i + Bundle<T>::kMostQueries, end - 1));
      __builtin_prefetch(search.queries + coming * search.dimension);
      __builtin_prefetch(search.queries + (coming + 1) * search.dimension - 1);
      if (search.limits != nullptr) __builtin_prefetch(search.limits + coming);
      answer(bundle[i], coming);
    }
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
  NearestFinder(const Search<T>& search, std::int64_t k)
      : search_(search),
        k_(std::min(k, search.splits.rows)),
        most_collected_(4 * k_ + kWidth),
        margin_(static_cast<T>(1 + kDeviations / std::sqrt(static_cast<double>(k_)))),
        learning_rate_(std::min(static_cast<T>(k_ + 3) / 40, T{0.5})) {}

  /// Far enough for the first two guesses of the coming queries.
  [[nodiscard]] const T& reach() const { return reach_; }

  HWY_INLINE const Candidates<T>& find(const Query<T>& query, Bundle<T>& bundle) {
    found_.clear(query.excluded);
    if (!query.searches) return found_;
    T limit = query.limit;
    if (HWY_LIKELY(rest_ == 0 && find_by_guess(query, bundle, limit))) {
      next_rest_ = 0;
    } else {
      rest_ = rest_ > 0 ? rest_ - 1
                        : std::exchange(next_rest_, std::min(2 * next_rest_ + 1, kLongestRest));
      found_.clear(query.excluded);
      worst_s_ = limit;
      worst_row_ = kNoPoint;
      next_cut_ = k_;
      descend(query, bundle.span(), search_.levels.count - 1, 0);
      usual_s_ = kInfinity<T>;
    }
    found_.keep_lowest(k_);
    const T s = found_.size() == k_ ? found_.s(k_ - 1) : query.limit;
    usual_s_ = usual_s_ == kInfinity<T> ? s : usual_s_ + (s - usual_s_) * learning_rate_;
    reach_ = next_rest_ < kLongestRest ? usual_s_ * margin_ * (margin_ + kGrowth) : -1;
    return found_;
  }

 private:
  // The k-th s scatters by about 1 / sqrt(k) of itself; a guess allows this many times that.
  static constexpr double kDeviations = 1.7;
  static constexpr T kGrowth = 0.5;  // a further guess is the last times the margin and this
  static constexpr int kGuesses = 3;
  static constexpr int kLongestRest = 31;

  // If it fails, it may still lower the limit to one that has k points within it.
  HWY_INLINE bool find_by_guess(const Query<T>& query, Bundle<T>& bundle, T& limit) {
    if (search_.order == nullptr || usual_s_ == kInfinity<T>) return false;
    T guess = usual_s_;
    for (int attempt = 0; attempt < kGuesses; ++attempt) {
      guess = std::min(limit, guess * (attempt == 0 ? margin_ : margin_ + kGrowth));
      found_.clear(query.excluded);
      const auto collect = [&](LeafSet leaves) HWY_ATTR __attribute__((always_inline)) {
        found_.offer(search_, bundle.span(), leaves, query.point, guess);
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

  HWY_NOINLINE void descend(const Query<T>& query, Span span, int level, int item) {
    const Node<T>& node = search_.node(level, item);
    T s[kWidth];
    std::uint32_t left =
        measure(search_.metric, node, query.point, worst_s_, s) & span.slots(level, item);
    while (left != 0) {
      const int slot = lowest_slot(s, left);
      left &= ~(1U << slot);
      if (level > 0) {
        descend(query, span, level - 1, item * kWidth + slot);
      } else {
        scan(query, span, item * kWidth + slot);
      }
      left &= slots_that_may_beat(s, node.lowest_row, worst_s_, worst_row_);
    }
  }

  void scan(const Query<T>& query, Span span, int item) {
    found_.offer(search_, span, {&item, 1}, query.point, worst_s_);
    found_.settle();
    if (found_.size() < next_cut_) return;
    found_.keep_lowest(k_);
    worst_s_ = found_.s(k_ - 1);
    worst_row_ = found_.row(k_ - 1);
    next_cut_ = k_ + k_ / 2 + 1;
  }

  static int lowest_slot(const T* s, std::uint32_t slots) {
    int best = lowest_bit(slots);
    T lowest = s[best];
    for (slots &= slots - 1; slots != 0; slots &= slots - 1) {
      const int slot = lowest_bit(slots);
      best = s[slot] < lowest ? slot : best;
      lowest = std::min(lowest, s[slot]);
    }
    return best;
  }

  static std::uint32_t slots_that_may_beat(const T* s, const std::uint32_t* rows, T worst_s,
                                           std::uint32_t worst_row) {
    const Tag<T> d;
    std::uint32_t below = 0;
    std::uint32_t tied = 0;
    for (std::size_t slot = 0; slot < kWidth; slot += hn::Lanes(d)) {
      below |= mask_bits(d, hn::Lt(hn::LoadU(d, s + slot), hn::Set(d, worst_s))) << slot;
      tied |= mask_bits(d, hn::Eq(hn::LoadU(d, s + slot), hn::Set(d, worst_s))) << slot;
    }
    if (tied == 0) return below;
    const Tag<std::uint32_t> words;
    for (std::size_t slot = 0; slot < kWidth; slot += hn::Lanes(words)) {
      const auto lower = hn::Lt(hn::LoadU(words, rows + slot), hn::Set(words, worst_row));
      below |= mask_bits(words, lower) << slot & tied;
    }
    return below;
  }

  const Search<T>& search_;
  std::int64_t k_;
  std::int64_t most_collected_;
  T margin_;
  T learning_rate_;  // a larger k scatters less, so it needs fewer queries to average
  T reach_ = kInfinity<T>;
  T usual_s_ = kInfinity<T>;  // of recent queries' k-th neighbours; infinity if unknown
  // Among duplicates, or far from the points, guesses keep failing. Each failure in a row doubles
  // the number of queries that go without one.
  int rest_ = 0;
  int next_rest_ = 0;
  Candidates<T> found_;
  // The careful walk's k-th best so far, and the number of candidates at which it is renewed.
  T worst_s_ = 0;
  std::uint32_t worst_row_ = kNoPoint;
  std::int64_t next_cut_ = 0;
};

template <class T>
HWY_NOINLINE void nearest_range(const Search<T>& search, std::int64_t begin, std::int64_t end,
                                std::int64_t k, const NeighborOutput& output,
                                std::int64_t* counts) {
  Bundle<T> bundle(search);
  NearestFinder<T> finder(search, k);
  const auto answer = [&](const Query<T>& query, std::int64_t coming) HWY_ATTR {
    prefetch_output<T>(output, coming * k, k);
    if (counts != nullptr) __builtin_prefetch(counts + coming, 1);
    const Candidates<T>& found = finder.find(query, bundle);
    found.write(output, query.row * k);
    for (std::int64_t rank = found.size(); rank < k; ++rank) {
      put_neighbor(output, query.row * k + rank, -1, kInfinity<T>);
    }
    if (counts != nullptr) counts[query.row] = found.size();
  };
  for_each_query(search, bundle, begin, end, finder.reach(), answer);
}

template <class T>
HWY_INLINE int count_in(const Search<T>& search, Span span, LeafSet leaves, const Query<T>& query) {
  int count = 0;
  for (; leaves.bits != 0; leaves.bits &= leaves.bits - 1) {
    const int item = leaves.items[lowest_bit(leaves.bits)];
    const Leaf<T>& leaf = search.leaves[item];
    T unused[kWidth];
    std::uint32_t slots = measure(search.metric, leaf, query.point, query.limit, unused);
    if (query.excluded != kNoPoint) slots &= ~slots_of_row(leaf, query.excluded);
    count += popcount(in_span(slots, span, item));
  }
  return count;
}

template <class T>
HWY_NOINLINE void count_range(const Search<T>& search, std::int64_t begin, std::int64_t end,
                              std::int64_t* counts) {
  Bundle<T> bundle(search);
  const auto answer = [&](const Query<T>& query, std::int64_t coming) HWY_ATTR {
    __builtin_prefetch(counts + coming, 1);
    std::int64_t count = 0;
    const auto tally = [&](LeafSet leaves) HWY_ATTR {
      count += count_in(search, bundle.span(), leaves, query);
      return true;
    };
    if (query.searches) bundle.visit_leaves(query.point, query.limit, tally);
    counts[query.row] = count;
  };
  for_each_query(search, bundle, begin, end, kInfinity<T>, answer);
}

template <class T>
HWY_NOINLINE void list_range(const Search<T>& search, std::int64_t begin, std::int64_t end,
                             const Listing& listing) {
  Bundle<T> bundle(search);
  Candidates<T> found;
  const auto answer = [&](const Query<T>& query, std::int64_t coming) HWY_ATTR {
    __builtin_prefetch(listing.row_splits + coming);
    const std::int64_t first = listing.row_splits[query.row];
    const std::int64_t count = listing.row_splits[query.row + 1] - first;
    if (count == 0) return;
    prefetch_output<T>(listing.output, first, count);
    found.clear(query.excluded);
    bundle.visit_leaves(query.point, query.limit, [&](LeafSet leaves) HWY_ATTR {
      found.offer(search, bundle.span(), leaves, query.point, query.limit);
      return true;
    });
    found.settle();
    if (listing.sorted) found.keep_lowest(count);
    found.write(listing.output, first);
  };
  for_each_query(search, bundle, begin, end, kInfinity<T>, answer);
}

template <class Body>
void for_each_range(const Job& job, const Body& body) {
  ++counters().launches;
  visit_dtype<float, double>(job.queries.points.dtype(), [&]<class T>(T) {
    const Search<T> search(job);
    parallel_ranges(job.queries.splits.rows, kQueryGrain,
                    [&](std::int64_t begin, std::int64_t end) { body(search, begin, end); });
  });
}

void nearest(const Job& job, std::int64_t k, const NeighborOutput& output, std::int64_t* counts) {
  for_each_range(job, [&](const auto& search, std::int64_t begin, std::int64_t end) {
    nearest_range(search, begin, end, k, output, counts);
  });
}

void count(const Job& job, std::int64_t* counts) {
  for_each_range(job, [&](const auto& search, std::int64_t begin, std::int64_t end) {
    count_range(search, begin, end, counts);
  });
}

void list(const Job& job, const Listing& listing) {
  for_each_range(job, [&](const auto& search, std::int64_t begin, std::int64_t end) {
    list_range(search, begin, end, listing);
  });
}

}  // namespace
}  // namespace voxnear::detail::tree::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace voxnear::detail::tree {
namespace {

HWY_EXPORT(nearest);
HWY_EXPORT(count);
HWY_EXPORT(list);

void dispatch_nearest(Context& /*context*/, const Job& job, std::int64_t k,
                      const NeighborOutput& output, std::int64_t* counts) {
  HWY_DYNAMIC_DISPATCH(nearest)(job, k, output, counts);
}

void dispatch_count(Context& /*context*/, const Job& job, std::int64_t* counts) {
  HWY_DYNAMIC_DISPATCH(count)(job, counts);
}

void dispatch_list(Context& /*context*/, const Job& job, const Listing& listing) {
  HWY_DYNAMIC_DISPATCH(list)(job, listing);
}

const Implements nearest_registration(nearest_op, dispatch_nearest);
const Implements count_registration(count_op, dispatch_count);
const Implements list_registration(list_op, dispatch_list);

}  // namespace
}  // namespace voxnear::detail::tree
#endif
