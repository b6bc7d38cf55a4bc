#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "search/index_state.h"

namespace voxnear::detail {

namespace search {
struct Walk;
}

/// Throws if any output is given to a search whose size is not known beforehand.
void check_no_outputs(const SearchOutputs& out);

/// Throws if an algorithm is given an index together with options that only points take.
void check_options_for_index(const NeighborIndex& index, const RowSplits& row_splits,
                             const std::optional<Device>& device);

/// One search's arguments, checked and on the index's device.
struct VOXNEAR_API Request {
  Request(Context& context, const IndexState& index, const QueryPoints& queries,
          const RowSplits& row_splits, const SearchOptions& options);

  /// Limits the search to a radius.
  void set_radius(Context& context, const Radius& given);

  /// Queries `begin` up to `end` alone. The splits must have been checked.
  [[nodiscard]] Request slice(Context& context, std::int64_t begin, std::int64_t end) const;

  [[nodiscard]] std::int64_t rows() const { return points.rows(); }

  // These do what a Searcher does, with no points or no queries too. With a radius, `nearest` is a
  // hybrid search.
  void nearest(Context& context, std::int64_t k, const NeighborOutput& output,
               std::int64_t* counts) const;
  void count(Context& context, std::int64_t* counts) const;
  /// Its results are in the memory of `destination`.
  [[nodiscard]] RadiusResult within(Context& context) const;

  /// Prepares the search for visitors, and calls `use` with it, unless there are no points or no
  /// queries. Visitors take no account of `exclude_self`.
  void with_walk(Context& context, const std::function<void(const search::Walk&)>& use) const;

  const IndexState* index;
  AnyArray points;
  Splits splits;
  bool self;
  std::int64_t exclude_offset;
  std::optional<std::int64_t> scratch_bytes;
  bool check;
  PairFormat format;
  Device destination;

  std::optional<double> radius;    ///< if there is one for all queries
  std::optional<AnyArray> limits;  ///< if there is one for each

 private:
  [[nodiscard]] bool has_no_pairs() const;
  [[nodiscard]] search::Search as_search() const;
};

}  // namespace voxnear::detail
