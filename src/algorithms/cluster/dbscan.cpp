#include "voxnear/dbscan.h"

#include "algorithms/cluster/ops.h"
#include "core/checks.h"
#include "core/phase.h"
#include "search/request.h"

namespace voxnear {

constinit decltype(detail::dbscan_op) detail::dbscan_op;

namespace {

void check_arguments(double radius, std::int64_t min_points) {
  detail::check_radius(radius);
  detail::check_positive(min_points, "min_points");
}

Array<std::int32_t> labels_of(const NeighborIndex& index, double radius, std::int64_t min_points,
                              const Stream& stream) {
  detail::Context context(index.device(), stream);
  detail::Request request(context, detail::IndexState::of(index), {}, {}, {});
  request.set_radius(context, radius);
  const auto labels = context.allocate<std::int32_t>(request.rows());
  request.with_walk(context, [&](const detail::search::Walk& walk) {
    detail::dbscan_op(context, walk, min_points, labels.data());
  });
  return context.deliver(labels, request.destination).as<std::int32_t>();
}

}  // namespace

Array<std::int32_t> dbscan(const AnyView& points, double radius, std::int64_t min_points,
                           const DbscanOptions& options, const Stream& stream) {
  const detail::Phase phase("dbscan");
  check_arguments(radius, min_points);
  const NeighborIndex index(points, options.row_splits,
                            {.device = options.device, .check = options.check}, stream);
  return labels_of(index, radius, min_points, stream);
}

Array<std::int32_t> dbscan(const NeighborIndex& index, double radius, std::int64_t min_points,
                           const DbscanOptions& options, const Stream& stream) {
  const detail::Phase phase("dbscan");
  detail::check_options_for_index(index, options.row_splits, options.device);
  check_arguments(radius, min_points);
  return labels_of(index, radius, min_points, stream);
}

}  // namespace voxnear
