#include "algorithms/neighborhoods/neighborhoods.h"

#include <algorithm>

#include "core/text.h"
#include "search/request.h"

namespace voxnear::detail {
namespace {

/// How many neighbours a tile may hold. A GPU needs millions of queries to be busy, and searches
/// best when they are not much sparser than the points.
std::int64_t most_neighbors(Device device, std::int64_t points) {
  return std::max(std::int64_t{1} << (device.kind == DeviceKind::cuda ? 26 : 23), 4 * points);
}

}  // namespace

void for_each_neighborhood_tile(Context& context, const IndexState& index,
                                const NeighborhoodSearch& search,
                                const std::function<void(const Neighborhoods&)>& reduce) {
  const Cloud& cloud = index.cloud();
  Request request(context, index, {}, {}, {});
  if (search.radius) request.set_radius(context, *search.radius);
  const std::int64_t rows = request.rows();
  if (rows == 0) return;

  const std::int64_t k = std::min(search.k, cloud.largest_member);
  const std::int64_t tiles = (rows * k - 1) / most_neighbors(context.device(), rows) + 1;
  const std::int64_t size = (rows + tiles - 1) / tiles;
  if (tiles > 1 && request.splits.members > 1 && request.splits.host.empty()) {
    request.splits.host = context.download(cloud.splits.offsets.data(), cloud.splits.members + 1);
  }

  const auto indices = context.allocate<std::int32_t>({size, k});
  const AnyArray distances =
      context.allocate(cloud.points.dtype(), {search.distances ? size : 0, k});
  const NeighborOutput output{.indices = indices.data(),
                              .distances = search.distances ? distances.mutable_data() : nullptr,
                              .take_root = cloud.metric == Metric::l2};
  for (std::int64_t begin = 0; begin < rows; begin += size) {
    const std::int64_t end = std::min(rows, begin + size);
    (tiles == 1 ? request : request.slice(context, begin, end))
        .nearest(context, k, output, nullptr);
    reduce({.size = end - begin,
            .k = k,
            .indices = indices.data(),
            .distances = output.distances,
            .first_row = begin});
  }
}

void check_options_for_index(const NeighborIndex& index, const RowSplits& row_splits,
                             const std::optional<Device>& device) {
  if (row_splits) throw ValueError("row_splits cannot be given with an index, which has its own");
  if (device && *device != index.device()) {
    throw ValueError(text("device is ", *device, ", but the index is on ", index.device()));
  }
}

}  // namespace voxnear::detail
