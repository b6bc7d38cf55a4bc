#include "algorithms/neighborhoods/neighborhoods.h"

#include <algorithm>

#include "primitives/gather.h"
#include "primitives/member_sizes.h"
#include "search/request.h"

namespace voxnear::detail {
namespace {

/// A smaller cloud is not put in the order of the curve: it fits in a cache anyway, and its index
/// might have to build a tree just to give that order.
constexpr std::int64_t kFewestToOrder = 1 << 13;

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
  const std::int64_t most = search.most_neighbors.value_or(most_neighbors(context.device(), rows));
  request.scratch_bytes = most * std::int64_t{sizeof(std::int32_t)};
  const std::int64_t tiles = (rows * k - 1) / most + 1;
  const std::int64_t size = (rows + tiles - 1) / tiles;
  if (tiles > 1) request.splits.host = host_offsets(context, cloud.splits);
  // Along the curve, a tile is a compact region, and a point's neighbours are in the cache.
  const Array<std::uint32_t> order = rows >= kFewestToOrder && cloud.points.shape()[1] <= 3
                                         ? index.curve_order(context)
                                         : Array<std::uint32_t>();

  const auto indices = context.allocate<std::int32_t>({size, k});
  const AnyArray distances =
      context.allocate(cloud.points.dtype(), {search.distances ? size : 0, k});
  const NeighborOutput output{.indices = indices.data(),
                              .distances = search.distances ? distances.mutable_data() : nullptr,
                              .take_root = cloud.metric == Metric::l2};
  for (std::int64_t begin = 0; begin < rows; begin += size) {
    const std::int64_t end = std::min(rows, begin + size);
    const Array<std::uint32_t> tile_rows = order.empty() ? order : order.slice(begin, end);
    Request tile = tiles == 1 ? request : request.slice(context, begin, end);
    if (tiles > 1 && !order.empty()) tile.points = gather_rows(context, cloud.points, tile_rows);
    tile.nearest(context, k, output, nullptr);
    reduce({end - begin, k, indices.data(), output.distances, tile_rows.data(), begin, tiles == 1});
  }
}

}  // namespace voxnear::detail
