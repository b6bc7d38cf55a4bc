#pragma once

#include <cstdint>

#include "backend/executor.h"
#include "search/tree/layout.h"

namespace voxnear::detail::tree {

/// A radius search of `rows` queries in two passes, with one wait between them. For kernel files.
template <class T, class Count, class List>
Pairs count_then_list(Context& context, std::int64_t rows, const PairFormat& format,
                      const Count& count, const List& list) {
  const auto counts = context.allocate<std::int64_t>(rows);
  count(counts.data());

  Pairs pairs;
  pairs.row_splits = context.allocate<std::int64_t>(rows + 1);
  Executor(context).exclusive_scan(counts.data(), pairs.row_splits.data(), rows);
  const std::int64_t total = context.read(pairs.row_splits.data() + rows);
  pairs.indices = context.allocate(format.wide_indices ? DType::int64 : DType::int32, total);
  const auto distances = context.allocate<T>(format.distances ? total : 0);
  if (format.distances) pairs.distances = distances;
  if (total > 0) {
    const NeighborOutput output{pairs.indices.mutable_data(), distances.data(), format.wide_indices,
                                format.take_root};
    list(Listing{pairs.row_splits.data(), total, format.sorted, output});
  }
  return pairs;
}

}  // namespace voxnear::detail::tree
