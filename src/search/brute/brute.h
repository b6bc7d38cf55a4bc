#pragma once

#include <algorithm>
#include <cstdint>

#include "core/op.h"
#include "search/common/searcher.h"

namespace voxnear::detail::search {

/// The brute method computes s for every pair. Any dimension, metric and k. Never waits.
VOXNEAR_API extern Op<SearcherPointer(Context&, const Cloud&)> build_brute_op;

/// On a GPU, whether brute force sorts all of a query's distances instead of choosing among them.
/// With few queries and a large k that is the fastest search there is, since it fills the device,
/// where the other methods give each query one warp.
constexpr bool sorts_every_pair(std::int64_t queries, std::int64_t points, std::int64_t k) {
  constexpr std::int64_t kSmallestK = 1024;
  constexpr std::int64_t kMostPairsForEachRank = 1024;
  const std::int64_t ranks = std::min(k, points);
  return ranks >= kSmallestK && queries * points <= kMostPairsForEachRank * ranks;
}

}  // namespace voxnear::detail::search
