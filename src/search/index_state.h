#pragma once

#include <array>
#include <mutex>

#include "search/common/searcher.h"
#include "search/methods.h"
#include "voxnear/neighbor_index.h"

namespace voxnear::detail {

/// What the copies of a NeighborIndex share: its points, and the methods built over them so far.
class IndexState {
 public:
  /// Builds the method that the likeliest search needs. `home` is where the source data was.
  IndexState(Context& context, Cloud cloud, const IndexOptions& options, Device home);

  /// The way in for algorithms, which then search through a `Request`.
  static const IndexState& of(const NeighborIndex& index) { return *index.state_; }

  [[nodiscard]] const Cloud& cloud() const { return cloud_; }
  [[nodiscard]] const IndexOptions& options() const { return options_; }
  [[nodiscard]] Device device() const { return *options_.device; }
  [[nodiscard]] Device home() const { return home_; }

  /// Calls `search(searcher)` with the method that suits the workload.
  ///
  /// A method that is missing is built without a lock, and kept only after the search has
  /// succeeded. Threads that race build their own, and the first one stays.
  template <class Search>
  void with_searcher(Context& context, const Workload& workload, const Search& search) const {
    const SearchMethod method = choose_method(cloud_, options_, workload);
    if (const Searcher* searcher = find(method)) {
      search(*searcher);
      return;
    }
    const SearcherPointer searcher = build_apart(context, method);
    search(*searcher);
    // What a graph builds does not exist until the graph runs.
    if (!context.stream().impl()->capturing()) keep(method, searcher);
  }

 private:
  static constexpr std::size_t kMethods = static_cast<std::size_t>(SearchMethod::gemm) + 1;

  [[nodiscard]] const Searcher* find(SearchMethod method) const;
  [[nodiscard]] SearcherPointer build_apart(Context& context, SearchMethod method) const;
  void keep(SearchMethod method, const SearcherPointer& searcher) const;

  Cloud cloud_;
  IndexOptions options_;
  Device home_;
  // An entry never changes once it is set.
  mutable std::array<SearcherPointer, kMethods> searchers_;
  mutable std::mutex mutex_;
};

}  // namespace voxnear::detail
