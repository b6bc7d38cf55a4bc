#pragma once

#include <array>
#include <atomic>

#include "search/common/route.h"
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

  /// Calls `use(searcher, method)` with the method that suits the workload.
  ///
  /// A method that is missing is built first, and kept only after the search has
  /// succeeded. Threads that race build their own, and the first one stays.
  template <class Use>
  void with_searcher(Context& context, const Workload& workload, const Use& use) const {
    with_method(context, choose_method(cloud_, options_, workload, suits_kd_tree_), use);
  }

  /// The rows in the order of the BVH's curve, member after member, with those that are not finite
  /// near the end of each. The cloud has points, of at most three axes. Never waits.
  [[nodiscard]] Array<std::uint32_t> curve_order(Context& context) const;

 private:
  template <class Use>
  void with_method(Context& context, SearchMethod method, const Use& use) const {
    search::note_route(route_of(method, cloud_));
    if (const search::Searcher* searcher = find(method)) {
      use(*searcher, method);
      return;
    }
    const search::SearcherPointer searcher = build_apart(context, method);
    use(*searcher, method);
    // What a graph builds does not exist until the graph runs.
    if (!context.stream().impl()->capturing()) keep(method, searcher);
  }

  static constexpr std::size_t kMethods = static_cast<std::size_t>(SearchMethod::gemm) + 1;

  [[nodiscard]] const search::Searcher* find(SearchMethod method) const;
  [[nodiscard]] search::SearcherPointer build_apart(Context& context, SearchMethod method) const;
  void keep(SearchMethod method, const search::SearcherPointer& searcher) const;

  Cloud cloud_;
  IndexOptions options_;
  Device home_;
  bool suits_kd_tree_ = false;
  // An entry is set once, by the thread that then fills in its owner. There is no lock, which a
  // forked process could inherit while it is held.
  mutable std::array<std::atomic<const search::Searcher*>, kMethods> searchers_{};
  mutable std::array<search::SearcherPointer, kMethods> owners_;
};

}  // namespace voxnear::detail
