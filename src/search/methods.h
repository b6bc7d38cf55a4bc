#pragma once

// Which method answers which search.

#include <cstdint>
#include <optional>

#include "search/common/searcher.h"
#include "voxnear/neighbor_index.h"

namespace voxnear::detail {

/// What the choice of method may know about a search.
struct Workload {
  std::int64_t queries = 0;
  std::int64_t k = 0;            ///< 0 for radius and count
  std::optional<double> radius;  ///< if there is one for all queries
};

/// Whether a k-d tree is fastest for these points although they have many axes, because they fill
/// few dimensions. `options.device` is set.
bool suits_kd_tree_anyway(const Cloud& cloud, const IndexOptions& options);

/// A method other than `automatic` that applies to this search. `options.device` is set.
SearchMethod choose_method(const Cloud& cloud, const IndexOptions& options,
                           const Workload& workload, bool suits_kd_tree);

/// The name under which tests see that a method ran (search/common/route.h).
const char* route_of(SearchMethod method, const Cloud& cloud);

/// Builds the structure of a method that `choose_method` gave. Never waits.
search::SearcherPointer build_searcher(Context& context, SearchMethod method, const Cloud& cloud,
                                       const IndexOptions& options);

}  // namespace voxnear::detail
