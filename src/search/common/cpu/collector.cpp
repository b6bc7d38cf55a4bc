#include "search/common/cpu/collector.h"

#include <algorithm>
#include <new>

#include "backend/cpu/threads.h"

namespace voxnear::detail::search {
namespace {

// Up to this k, shifting a sorted list is cheaper than selecting from a pile now and then.
constexpr std::int64_t kLongestSortedList = 64;

// Waking a worker costs some microseconds, which is about this many coordinate differences.
constexpr double kWorkPerTask = 1 << 17;

}  // namespace

template <class T>
void Collector<T>::start(const Pass& pass, const SearchView<T>& search, std::int64_t q) {
  pass_ = &pass;
  query_ = search.coordinates(q);
  q_ = q;
  excluded_ = search.excluded(q);
  count_ = 0;
  bool searches = row_is_finite(query_, search.dimension);
  if (pass.goal == Goal::visit) {
    if (!visitor_) visitor_ = pass.visitor->clone();
    searches &= visitor_->start(static_cast<int>(q), q, q);
  }
  set_worst({kNoRow, searches ? search.limit(q) : -1});
  held_.clear();
  held_.reserve(pass.goal == Goal::list ? pass.row_splits[q + 1] - pass.row_splits[q]
                                        : std::min(2 * pass.k, search.splits.rows));
}

template <class T>
void Collector<T>::offer(const std::uint32_t* rows, const T* s, std::uint32_t lanes) {
  for (; lanes != 0; lanes &= lanes - 1) take({rows[lowest_bit(lanes)], s[lowest_bit(lanes)]});
}

template <class T>
void Collector<T>::offer_from(std::int64_t first_row, const T* s, std::uint32_t lanes) {
  if (pass_->goal == Goal::count && (excluded_ < first_row || excluded_ >= first_row + kWidth)) {
    count_ += popcount(lanes);
    return;
  }
  for (; lanes != 0; lanes &= lanes - 1) {
    take({static_cast<std::uint32_t>(first_row + lowest_bit(lanes)), s[lowest_bit(lanes)]});
  }
}

template <class T>
inline void Collector<T>::take(Candidate<T> candidate) {
  if (candidate.row == excluded_ || !(candidate < worst_)) return;
  if (pass_->goal == Goal::count) {
    ++count_;
  } else if (pass_->goal == Goal::nearest && pass_->k <= kLongestSortedList) {
    insert_in_order(candidate);
  } else if (pass_->goal == Goal::visit) {
    if (!visitor_->take(static_cast<int>(candidate.row), 1)) set_worst({kNoRow, -1});
  } else {
    held_.push_back(candidate);
    if (std::ssize(held_) == 2 * pass_->k) keep_best();
  }
}

template <class T>
void Collector<T>::insert_in_order(Candidate<T> candidate) {
  if (std::ssize(held_) < pass_->k) held_.emplace_back();
  Candidate<T>* place = &held_.back();
  for (; place != held_.data() && candidate < place[-1]; --place) *place = place[-1];
  *place = candidate;
  if (std::ssize(held_) == pass_->k) set_worst(held_.back());
}

template <class T>
void Collector<T>::keep_best() {
  std::nth_element(held_.begin(), held_.begin() + (pass_->k - 1), held_.end());
  held_.resize(pass_->k);
  set_worst(held_.back());
}

template <class T>
void Collector<T>::set_worst(Candidate<T> worst) {
  worst_ = worst;
  below_worst_ = worst.s > 0 ? Real<T>::step(worst.s, -1) : -1;
}

template <class T>
void Collector<T>::finish() {
  const Pass& pass = *pass_;
  if (pass.goal == Goal::visit) return visitor_->finish();
  if (pass.goal == Goal::count) {
    pass.counts[q_] = count_;
    return;
  }
  const bool nearest = pass.goal == Goal::nearest;
  if (nearest && std::ssize(held_) > pass.k) keep_best();
  if (nearest ? pass.k > kLongestSortedList : pass.sorted) std::sort(held_.begin(), held_.end());
  const std::int64_t first = nearest ? q_ * pass.k : pass.row_splits[q_];
  std::int64_t at = first;
  for (const auto& [row, s] : held_) put_neighbor(pass.output, at++, row, s);
  while (at < first + pass.k) put_neighbor(pass.output, at++, kNoRow, Real<T>::kInfinity);
  if (pass.counts != nullptr) pass.counts[q_] = std::ssize(held_);
}

template <class T>
void for_each_query_tile(const Search& search, const Pass& pass, std::int64_t most,
                         const std::function<void(const QueryTile<T>&)>& offer) {
  const SearchView<T> view(search);
  const std::int64_t queries = search.queries.rows();
  const std::int64_t threads = get_num_threads();
  const std::int64_t held =
      pass.goal == Goal::list ? pass.pairs / queries : std::min(2 * pass.k, search.splits.rows);
  const std::int64_t affordable = search.scratch_bytes / threads / (2 * sizeof(T)) / (held + 1);
  // Each thread gets the same number of equal tiles.
  const std::int64_t per_round = threads * std::clamp<std::int64_t>(affordable, 1, most);
  const std::int64_t tiles = threads * ((queries + per_round - 1) / per_round);
  const std::int64_t tile = (queries + tiles - 1) / tiles;
  const double work =
      static_cast<double>(search.splits.rows * view.dimension) / search.splits.members;
  const std::int64_t grain = tile * (1 + static_cast<std::int64_t>(kWorkPerTask / work / tile));

  const auto run_range = [&](std::int64_t q, std::int64_t end) {
    std::vector<Collector<T>> collectors(tile);
    while (q < end) {
      const std::int64_t member = view.query_splits.member_of(q);
      const auto active =
          std::span(collectors).first(std::min({tile, end - q, view.query_splits.end(member) - q}));
      for (Collector<T>& collector : active) {
        collector.start(pass, view, view.row_at(q));
        ++q;
      }
      offer({active, member, view.splits.begin(member), view.splits.end(member)});
      for (Collector<T>& collector : active) collector.finish();
    }
  };
  try {
    parallel_ranges(queries, grain, run_range);
  } catch (const std::bad_alloc&) {
    throw MemoryError(text("out of memory on cpu: cannot hold ", held, " candidates a query"));
  }
}

template class Collector<float>;
template class Collector<double>;
template void for_each_query_tile(const Search&, const Pass&, std::int64_t,
                                  const std::function<void(const QueryTile<float>&)>&);
template void for_each_query_tile(const Search&, const Pass&, std::int64_t,
                                  const std::function<void(const QueryTile<double>&)>&);

}  // namespace voxnear::detail::search
