#include "search/methods.h"

#include <algorithm>

#include "search/brute/brute.h"
#include "search/cells/cell_grid.h"
#include "search/gemm/gemm.h"
#include "search/intrinsic_dimension.h"
#include "search/kd_tree/kd_tree.h"
#include "search/tree/tree.h"

namespace voxnear::detail {

using namespace search;

constinit decltype(build_brute_op) search::build_brute_op;
constinit decltype(build_gemm_op) search::build_gemm_op;
constinit decltype(build_kd_tree_op) search::build_kd_tree_op;

namespace {

// Crossovers; docs/search.md gives the figures. Sizes are points in the largest member.

// Among Gaussian points, its worst case, the k-d tree keeps level with the other methods up to
// here.
constexpr std::int64_t kMostAxesForKdTree = 12;
// Among more axes it still wins where the points fill at most this many dimensions.
constexpr double kMostFilledForKdTree = 6;
constexpr std::int64_t kCpuPointsForTree = 48;
constexpr std::int64_t kCpuPointsForGemm = 2048;

// On a GPU, brute force wins small searches by its few launches.
constexpr std::int64_t kGpuQueriesForTree = 32768;
constexpr std::int64_t kGpuPairsForTree = 16'000'000;
constexpr std::int64_t kGpuPointsForGemm = 2048;
// A GPU's k-d tree takes several sorts to build. Above eight axes, it needs about three times the
// points for each further one to draw level with gemm.
constexpr std::int64_t gpu_points_for_kd_tree(std::int64_t dimension) {
  std::int64_t points = dimension <= 6 ? 32768 : 65536;
  for (std::int64_t axis = 8; axis < dimension; ++axis) points *= 3;
  return points;
}
// The grid has no radix sort to launch, but lists rows more slowly. These are all members' points.
constexpr std::int64_t kMostGpuPointsForGrid = 500'000;

/// The tree for this many axes, if the device has one.
const decltype(tree::build_op)* tree_for(Device device, std::int64_t dimension) {
  const auto& op = dimension <= kAxes ? tree::build_op : build_kd_tree_op;
  return dimension <= kMostKdAxes && op.exists_on(device) ? &op : nullptr;
}

/// Whether the index was given a radius, and the search has one that is not far above it.
bool grid_applies(const Cloud& cloud, const IndexOptions& options, const Workload& workload) {
  return cells::build_op.exists_on(*options.device) && cloud.points.shape()[1] <= kAxes &&
         options.radius && workload.radius &&
         *workload.radius <= cells::kWidestSearch * *options.radius;
}

bool grid_is_fastest(const Cloud& cloud, const IndexOptions& options, const Workload& workload) {
  return !options.device->is_cpu() && workload.k == 0 && workload.radius == options.radius &&
         grid_applies(cloud, options, workload) && cloud.points.rows() <= kMostGpuPointsForGrid;
}

}  // namespace

bool suits_kd_tree_anyway(const Cloud& cloud, const IndexOptions& options) {
  const std::int64_t dimension = cloud.points.shape()[1];
  return options.method == SearchMethod::automatic && dimension > kMostAxesForKdTree &&
         options.device->is_cpu() && tree_for(*options.device, dimension) != nullptr &&
         cloud.largest_member >= kCpuPointsForGemm &&
         intrinsic_dimension(cloud) <= kMostFilledForKdTree;
}

SearchMethod choose_method(const Cloud& cloud, const IndexOptions& options,
                           const Workload& workload, bool suits_kd_tree) {
  using enum SearchMethod;
  const Device device = *options.device;
  const std::int64_t dimension = cloud.points.shape()[1];
  const bool has_tree = tree_for(device, dimension) != nullptr;
  const bool has_gemm = gemm_handles(device, cloud.metric, dimension);
  if (options.method == brute) return brute;
  if (options.method == tree && has_tree) return tree;
  if (options.method == gemm && has_gemm) return gemm;
  if (options.method == grid && grid_applies(cloud, options, workload)) return grid;

  const std::int64_t points = cloud.largest_member;
  if (!device.is_cpu() && sorts_every_pair(workload.queries, points, workload.k)) return brute;
  const bool prunes = dimension <= kAxes || suits_kd_tree ||
                      (dimension <= kMostAxesForKdTree &&
                       (device.is_cpu() || points >= gpu_points_for_kd_tree(dimension)));
  if (has_tree && prunes) {
    const bool small = device.is_cpu()
                           ? points < kCpuPointsForTree
                           : workload.queries < kGpuQueriesForTree &&
                                 points * std::max(workload.queries, points) < kGpuPairsForTree;
    if (small) return brute;
    return grid_is_fastest(cloud, options, workload) ? grid : tree;
  }
  return has_gemm && points >= (device.is_cpu() ? kCpuPointsForGemm : kGpuPointsForGemm) ? gemm
                                                                                         : brute;
}

const char* route_of(SearchMethod method, const Cloud& cloud) {
  if (method == SearchMethod::tree) return cloud.points.shape()[1] <= kAxes ? "bvh" : "k-d tree";
  if (method == SearchMethod::grid) return "grid";
  return method == SearchMethod::gemm ? "gemm" : "brute";
}

SearcherPointer build_searcher(Context& context, SearchMethod method, const Cloud& cloud,
                               const IndexOptions& options) {
  switch (method) {
    case SearchMethod::tree:
      return (*tree_for(context.device(), cloud.points.shape()[1]))(context, cloud);
    case SearchMethod::grid:
      return cells::build_op(context, cloud, *options.radius);
    case SearchMethod::gemm:
      return build_gemm_op(context, cloud);
    default:
      return build_brute_op(context, cloud);
  }
}

}  // namespace voxnear::detail
