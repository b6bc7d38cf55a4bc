#include "voxnear/periodic.h"

#include "algorithms/periodic/ops.h"
#include "core/checks.h"
#include "core/phase.h"
#include "voxnear/neighbor_index.h"

namespace voxnear {

using namespace detail;

constinit decltype(periodic::make_images_op) periodic::make_images_op;
constinit decltype(periodic::make_pairs_op) periodic::make_pairs_op;

namespace {

PeriodicPairs find_pairs(Context& context, const periodic::System& system) {
  const periodic::Images images = periodic::make_images_op(context, system);
  const RadiusResult candidates =
      NeighborIndex(images.points, images.row_splits, {}, context.stream())
          .radius(images.queries, AnyView(images.radii), system.splits.host,
                  {.squared = true, .sort = false, .check = false}, context.stream());
  return periodic::make_pairs_op(context, system, images, candidates);
}

}  // namespace

PeriodicPairs periodic_pairs(const AnyView& points, double radius, const AnyView& cell,
                             const PeriodicOptions& options, const Stream& stream) {
  const Phase phase("periodic_pairs");
  check_shape(points, "points", {kAnyExtent, 3});
  check_points(points);
  check_radius(radius);
  check_index_dtype(options.index_dtype);
  Context context(options.device.value_or(points.device()), stream);
  context.require_float64("periodic_pairs");
  if (points.dtype() == DType::float32) radius = static_cast<float>(radius);
  const Splits splits = prepare_splits(context, options.row_splits, points.rows(), "row_splits");
  const std::vector<periodic::Lattice> host_lattices =
      periodic::lattices_of(context.on_host(cell), options.periodic, radius, splits);

  PeriodicPairs result;
  if (points.empty()) {
    result = {context.allocate(options.index_dtype, {0, 2}), context.allocate<std::int32_t>({0, 3}),
              context.allocate(points.dtype(), 0)};
  } else {
    const AnyArray own = context.input(points);
    const auto lattices = context.upload<periodic::Lattice>(host_lattices);
    result = find_pairs(context,
                        {own, splits, lattices.data(), radius, options.half, options.index_dtype});
  }
  return {context.deliver(result.pairs, points.device()),
          context.deliver(result.shifts, points.device()).as<std::int32_t>(),
          context.deliver(result.distances, points.device())};
}

}  // namespace voxnear
