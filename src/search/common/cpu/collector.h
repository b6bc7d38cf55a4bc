#pragma once

// What the CPU's methods for any dimension share: one query's candidates, and tiles of queries.

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "search/common/strips.h"
#include "search/common/visitor.h"

namespace voxnear::detail::search {

/// The lanes that hold rows `begin` up to `end`, when lane 0 holds row `first`.
inline std::uint32_t lanes_between(std::int64_t first, std::int64_t begin, std::int64_t end) {
  const auto from = [first](std::int64_t row) {
    return ~std::uint64_t{0} << std::clamp<std::int64_t>(row - first, 0, kWidth);
  };
  return static_cast<std::uint32_t>(from(begin) & ~from(end));
}

/// Takes one query's candidates in any order, and writes what the pass asks for.
template <class T>
class Collector {
 public:
  /// Begins query q. A query that is not finite gets a negative limit.
  void start(const Pass& pass, const SearchView<T>& search, std::int64_t q);

  [[nodiscard]] const T* query() const { return query_; }

  /// Among `row` and the rows after it, no candidate with a larger s matters. Later rows lose ties,
  /// which is what keeps duplicates from being looked at one by one.
  [[nodiscard]] T limit_from(std::int64_t row) const {
    return row > worst_.row ? below_worst_ : worst_.s;
  }

  /// Offers `rows[i]` with `s[i]` for each bit i of `lanes`. All are within the limit.
  void offer(const std::uint32_t* rows, const T* s, std::uint32_t lanes);

  /// The same for consecutive rows.
  void offer_from(std::int64_t first_row, const T* s, std::uint32_t lanes);

  void finish();

 private:
  void take(Candidate<T> candidate);
  void insert_in_order(Candidate<T> candidate);
  void keep_best();
  void set_worst(Candidate<T> worst);

  const Pass* pass_ = nullptr;
  const T* query_ = nullptr;
  std::int64_t q_ = 0;
  std::uint32_t excluded_ = kNoRow;
  std::int64_t count_ = 0;
  Candidate<T> worst_{};  // only a candidate before this one matters
  T below_worst_ = 0;
  std::vector<Candidate<T>> held_;
  std::unique_ptr<AnyVisitor> visitor_;
};

/// Queries of one member.
template <class T>
struct QueryTile {
  std::span<Collector<T>> collectors;
  std::int64_t member;
  std::int64_t begin;  ///< the member's first row of points
  std::int64_t end;
};

/// Runs a pass on several threads: `offer` offers the candidates of at most `most` queries.
template <class T>
void for_each_query_tile(const Search& search, const Pass& pass, std::int64_t most,
                         const std::function<void(const QueryTile<T>&)>& offer);

}  // namespace voxnear::detail::search
