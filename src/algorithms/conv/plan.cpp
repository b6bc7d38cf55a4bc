// Plans: a kernel map between two grids, sorted into tiles for each direction.

#include <algorithm>
#include <utility>

#include "algorithms/conv/plan_ops.h"
#include "core/phase.h"
#include "core/text.h"
#include "grid/arguments.h"
#include "voxnear/conv.h"

namespace voxnear {

using namespace detail;
using namespace detail::conv;

constinit decltype(reverse_map_op) detail::conv::reverse_map_op;
constinit decltype(tile_map_op) detail::conv::tile_map_op;

namespace {

/// The voxels of sites that repeat some, and otherwise 0.
std::int64_t merged_rows(const Sites& sites) {
  return sites.rows() > sites.grid().num_voxels() ? sites.grid().num_voxels() : 0;
}

void check_rows(const Sites& sites, const char* name) {
  const std::int64_t rows = sites.rows() + merged_rows(sites);
  if (rows <= INT32_MAX) return;
  throw ValueError(
      text("a plan's ", name, " must have at most ", INT32_MAX, " rows, but has ", rows));
}

TapMap tile(Context& context, const Array<std::int32_t>& kernel_map, const Relation& relation,
            const Sites& targets, const Sites& sources, Copies copies) {
  const std::int64_t merged = copies == Copies::first_read ? 0 : merged_rows(sources);
  TapMap map{{targets.rows(), sources.rows(), kernel_map.shape()[1], merged}, {}};
  map.data = context.allocate<std::int32_t>(map.size());
  context.writes(map.data);
  const OrderView read(context, sources);
  if (merged > 0) {
    context.copy(map.copies().starts, read.starts, map.merged_rows + 1);
    context.copy(map.copies().rows, read.rows, map.source_rows);
  }
  tile_map_op(context, kernel_map, relation, OrderView(context, targets), read, copies, map);
  return map;
}

PlanMaps make_maps(const Sites& input, const Sites& output, const Relation& relation,
                   const Stream& stream) {
  check_paired(input.grid(), output.grid(), "output");
  check_rows(input, "input");
  check_rows(output, "output");
  Context context(input.grid().device(), stream);
  const LeafTable& fine = input.grid().table();
  const LeafTable& coarse = output.grid().table();
  context.reads(fine.bytes(), coarse.bytes());
  const auto forward =
      kernel_map_op(context, fine, coarse, relation, DType::int32).as<std::int32_t>();

  const bool is_submanifold =
      &fine == &coarse && RowOrder::of(input) == RowOrder::of(output) &&
      std::ranges::all_of(relation.axes, [](const AxisRelation& axis) {
        return axis.stride == 1 && axis.size % 2 == 1 && 2 * axis.pad + 1 == axis.span();
      });
  if (!is_submanifold) {
    return {tile(context, forward, relation, output, input, Copies::summed),
            tile(context, reverse_map_op(context, forward, fine.voxels()), relation, input, output,
                 Copies::summed)};
  }
  PlanMaps maps;
  maps.forward = tile(context, forward, relation, input, input, Copies::first_read);
  maps.reverse = merged_rows(input) > 0
                     ? tile(context, forward, relation, input, input, Copies::first_reads)
                     : maps.forward;
  maps.reverse.mirrored = true;
  return maps;
}

}  // namespace

ConvPlan Sites::conv_plan(const PerAxis& kernel_size, const PlanOptions<Sites>& options,
                          const Stream& stream) const {
  const Phase phase("conv_plan");
  const WindowOptions window{.stride = options.stride,
                             .padding = options.padding,
                             .dilation = options.dilation,
                             .shape = options.shape};
  const Relation relation = convolution(kernel_size, window);
  check_taps(relation);
  if (window.shape) check_inside(grid_, *window.shape);
  const Sites reached = options.output != nullptr
                            ? *options.output
                            : Sites(grid_.conv_grid(kernel_size, window, stream));
  return {*this, reached, make_maps(*this, reached, relation, stream)};
}

ConvPlan GridBatch::conv_plan(const PerAxis& kernel_size, const PlanOptions<GridBatch>& options,
                              const Stream& stream) const {
  const Sites given(options.output != nullptr ? *options.output : *this);
  const PlanOptions<Sites> for_sites{.stride = options.stride,
                                     .padding = options.padding,
                                     .dilation = options.dilation,
                                     .shape = options.shape,
                                     .output = options.output != nullptr ? &given : nullptr};
  return Sites(*this).conv_plan(kernel_size, for_sites, stream);
}

ConvPlan::ConvPlan(Sites input, Sites output, const PlanMaps& maps)
    : input_(std::move(input)),
      output_(std::move(output)),
      maps_(std::make_shared<PlanMaps>(maps)) {}

std::int64_t ConvPlan::taps() const { return maps_->forward.taps; }

ConvPlan ConvPlan::transposed() const {
  return {output_, input_, {maps_->reverse, maps_->forward}};
}

}  // namespace voxnear
