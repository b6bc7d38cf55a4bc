#pragma once

// Runs a visitor (search/common/visitor.h) over the neighbours of every query. For kernel files.

#include <cstdint>

#include "backend/executor.h"
#include "search/common/route.h"
#include "search/common/visitor.h"
#include "search/tree/kernels/visit.h"
#include "search/walk.h"

namespace voxnear::detail::search {

/// Brute force for GPUs, in any dimension. Each thread has a query, and those of a warp read the
/// same point at the same time.
template <class T, class V>
void visit_every_point(Context& context, const char* name, const Walk& walk, const V& visitor) {
  note_route("visit every point");
  const SearchView<T> search(walk.search);
  const T* points = walk.cloud.points.data_as<T>();
  Executor(context).for_each(name, search.query_splits.rows, [=] VOXNEAR_DEVICE(std::int64_t row) {
    const Span span = search.span(search.query_splits.member_of(row));
    const T* query = search.coordinates(row);
    const T limit = search.limit(row);
    const bool searches = row_is_finite(query, search.dimension);
    Visit<V> visit(visitor);
    visit.start(static_cast<int>(row), static_cast<std::uint32_t>(row));
    for (Span part{span.begin, span.begin}; searches && part.end < span.end && !visit.done();) {
      part = {part.end, part.end + minimum(kWidth, span.end - part.end)};
      if (!visit.wants(part)) continue;
      for (int other = part.begin; other < part.end && !visit.done(); ++other) {
        const T* point = points + other * search.dimension;
        if (separation(search.metric, query, point, search.dimension) <= limit &&
            row_is_finite(point, search.dimension)) {
          visit.take(other);
        }
      }
    }
    visit.finish();
  });
}

/// `T` is the type of the points, and `name` labels the launch. Never waits.
template <class T, class V>
void visit_neighbors(Context& context, const char* name, const Walk& walk, const V& visitor) {
  if (walk.tree != nullptr) return tree::visit_tree<T>(context, name, *walk.tree, visitor);
  if constexpr (Executor::kIsGpu) {
    visit_every_point<T>(context, name, walk, visitor);
  } else {
    const ErasedVisitor<V> erased(visitor);
    walk.searcher.run(context, walk.search, {.goal = Goal::visit, .visitor = &erased});
  }
}

}  // namespace voxnear::detail::search
