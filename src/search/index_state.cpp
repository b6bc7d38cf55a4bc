#include "search/index_state.h"

#include "primitives/member_sizes.h"
#include "search/tree/tree.h"

namespace voxnear::detail {

using search::Searcher;
using search::SearcherPointer;

IndexState::IndexState(Context& context, Cloud cloud, const IndexOptions& options, Device home)
    : cloud_(std::move(cloud)), options_(options), home_(home) {
  cloud_.largest_member = largest_member(cloud_.splits);
  options_.device = context.device();
  context.writes(cloud_.points, cloud_.splits.offsets);
  if (cloud_.points.empty()) return;
  suits_kd_tree_ = suits_kd_tree_anyway(cloud_, options_);
  // The likeliest search has a query for each point, and the radius if one was named.
  const Workload likely{cloud_.points.rows(), options.radius ? 0 : 1, options.radius};
  const SearchMethod method = choose_method(cloud_, options_, likely, suits_kd_tree_);
  keep(method, build_searcher(context, method, cloud_, options_));
}

Array<std::uint32_t> IndexState::curve_order(Context& context) const {
  Array<std::uint32_t> order;
  with_method(context, SearchMethod::tree, [&](const Searcher& searcher, SearchMethod) {
    order = static_cast<const search::tree::TreeSearcher&>(searcher).order(context);
  });
  return order;
}

const Searcher* IndexState::find(SearchMethod method) const {
  return searchers_[static_cast<std::size_t>(method)];
}

SearcherPointer IndexState::build_apart(Context& context, SearchMethod method) const {
  // A context records its writes when it ends, which must be before another stream sees them.
  Context own(context.device(), context.stream());
  return build_searcher(own, method, cloud_, options_);
}

void IndexState::keep(SearchMethod method, const SearcherPointer& searcher) const {
  const auto entry = static_cast<std::size_t>(method);
  const Searcher* none = nullptr;
  if (searchers_[entry].compare_exchange_strong(none, searcher.get())) owners_[entry] = searcher;
}

}  // namespace voxnear::detail
