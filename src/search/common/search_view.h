#pragma once

// A search as the kernels of every method see it.

#include <cstdint>

#include "search/common/geometry.h"
#include "search/common/searcher.h"

namespace voxnear::detail::search {

/// One query of up to three axes, in registers.
template <class T>
struct Query {
  Point<T> point;
  T limit;                 ///< of s
  std::uint32_t row;       ///< where its results go
  std::uint32_t excluded;  ///< the row that it must not find, or kNoRow
  bool searches;           ///< false if it can have no neighbours
};

template <class T>
struct SearchView {
  explicit SearchView(const Search& search)
      : queries(search.queries.data_as<T>()),
        dimension(search.queries.shape()[1]),
        query_splits(search.query_splits),
        splits(search.splits),
        exclude_offset(search.exclude_offset),
        limits(static_cast<const T*>(search.limits)),
        order(search.order),
        one_limit(static_cast<T>(search.limit)),
        metric(search.metric) {}

  /// The points of a member.
  [[nodiscard]] VOXNEAR_HOST_DEVICE Span span(std::int64_t member) const {
    return {static_cast<int>(splits.begin(member)), static_cast<int>(splits.end(member))};
  }

  /// The row of the query at a position.
  [[nodiscard]] VOXNEAR_HOST_DEVICE std::uint32_t row_at(std::int64_t position) const {
    return order != nullptr ? order[position] : static_cast<std::uint32_t>(position);
  }

  [[nodiscard]] VOXNEAR_HOST_DEVICE const T* coordinates(std::int64_t row) const {
    return queries + row * dimension;
  }

  [[nodiscard]] VOXNEAR_HOST_DEVICE Point<T> point(std::int64_t row) const {
    return Point<T>::load(queries, static_cast<int>(dimension), row);
  }

  /// Never -0, so that limits sort as their bits do.
  [[nodiscard]] VOXNEAR_HOST_DEVICE T limit(std::int64_t row) const {
    return (limits != nullptr ? limits[row] : one_limit) + T{0};
  }

  /// The row that a query must not find, or kNoRow.
  [[nodiscard]] VOXNEAR_HOST_DEVICE std::uint32_t excluded(std::int64_t row) const {
    return exclude_offset < 0 ? kNoRow : static_cast<std::uint32_t>(row + exclude_offset);
  }

  /// The query at a position, whose member's points are `span`.
  [[nodiscard]] VOXNEAR_HOST_DEVICE Query<T> query(std::int64_t position, Span span) const {
    const std::uint32_t row = row_at(position);
    const Point<T> at = point(row);
    const T own_limit = limit(row);
    return {at, own_limit, row, excluded(row),
            at.finite() && own_limit >= 0 && span.begin < span.end};
  }

  const T* queries;
  std::int64_t dimension;
  SplitsView query_splits;
  SplitsView splits;
  std::int64_t exclude_offset;
  const T* limits;
  const std::uint32_t* order;
  T one_limit;
  Metric metric;
};

}  // namespace voxnear::detail::search
