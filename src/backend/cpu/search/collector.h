#pragma once

// What the CPU's brute and gemm methods share: one query's candidates, and tiles of queries.

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "search/exhaustive.h"

namespace voxnear::detail::exhaustive {

/// Takes one query's candidates in ascending order of rows, and writes what the pass asks for.
template <class T>
class Collector {
 public:
  /// Begins query q. A query that is not finite gets a negative limit.
  void start(const Pass& pass, const Probes<T>& probes, std::int64_t q);

  [[nodiscard]] const T* query() const { return query_; }

  /// No candidate with a larger s matters.
  [[nodiscard]] T limit() const { return limit_; }

  /// Offers row `first_row + i` with `s[i]` for each bit i of `lanes`. All are within the limit.
  void offer(std::int64_t first_row, const T* s, std::uint32_t lanes);

  void finish();

 private:
  struct Candidate {
    T s;
    std::int32_t row;

    bool operator<(const Candidate& other) const {
      return s < other.s || (s == other.s && row < other.row);
    }
  };

  void insert_in_order(Candidate candidate);
  void keep_best();
  void exclude_from(T s);

  const Pass* pass_ = nullptr;
  const T* query_ = nullptr;
  std::int64_t q_ = 0;
  std::int64_t excluded_ = -1;
  std::int64_t count_ = 0;
  T limit_ = 0;
  std::vector<Candidate> held_;
};

/// Consecutive queries of one member.
template <class T>
struct QueryTile {
  std::span<Collector<T>> collectors;
  std::int64_t member;
  std::int64_t begin;  ///< the member's first row of points
  std::int64_t end;
};

/// Runs a pass on several threads: `search` offers the candidates of at most `most` queries.
template <class T>
void for_each_query_tile(const Cloud& cloud, const Pass& pass, std::int64_t most,
                         const std::function<void(const QueryTile<T>&)>& search);

}  // namespace voxnear::detail::exhaustive
