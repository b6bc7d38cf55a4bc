#include <utility>

#include "algorithms/conv/plan_ops.h"
#include "core/checks.h"
#include "core/phase.h"
#include "core/text.h"
#include "grid/table/members.h"
#include "voxnear/conv.h"

namespace voxnear {

using namespace detail;
using namespace detail::conv;

constinit decltype(sites_op) detail::conv::sites_op;
constinit decltype(list_indices_op) detail::conv::list_indices_op;

namespace {

GridBatch read_sites(const AnyView& indices, std::int64_t batch_size, Device device,
                     const Stream& stream, RowOrder& order) {
  const Phase phase("Sites");
  check_dtype(indices, "indices", {DType::int32, DType::int64});
  const Shape& shape = indices.shape();
  if (shape.rank() != 2 || shape[1] < 2 || shape[1] > 4) {
    throw ValueError(text("indices must have shape [N, 2], [N, 3] or [N, 4], but has ", shape));
  }
  if (indices.rows() > INT32_MAX) {
    throw ValueError(text("indices must have at most ", INT32_MAX, " rows, but has ", shape[0]));
  }
  if (batch_size < 1 || batch_size > kMostMembers) {
    throw ValueError(text("batch_size must be from 1 to ", kMostMembers, ", but is ", batch_size));
  }
  Context context(device, stream);
  LeafTable table = sites_op(context, context.input(indices), batch_size, order);
  context.writes(order.rows, order.voxels, order.starts);
  return {std::move(table), Members(batch_size, 1.0, 0.0)};
}

}  // namespace

Sites::Sites(GridBatch grid) : grid_(std::move(grid)) {}

Sites::Sites(const AnyView& indices, std::int64_t batch_size, std::optional<Device> device,
             const Stream& stream)
    : order_(std::make_shared<RowOrder>()),
      grid_(read_sites(indices, batch_size, device.value_or(indices.device()), stream, *order_)) {}

std::int64_t Sites::rows() const { return order_ ? order_->rows.size() : grid_.num_voxels(); }

Array<std::int32_t> Sites::indices(int axes, const Stream& stream) const {
  const Phase phase("Sites::indices");
  if (axes < 1 || axes > 3) throw ValueError(text("axes must be 1, 2 or 3, but is ", axes));
  const Box& box = grid_.table().bounds();
  for (int axis = 0; axis < 3 - axes && !box.empty(); ++axis) {
    if (box.low[axis] == 0 && box.high[axis] == 0) continue;
    throw ValueError(text("axes is ", axes, ", which leaves out ", axis == 0 ? "x" : "y",
                          ", but that runs from ", box.low[axis], " to ", box.high[axis]));
  }
  Context context(grid_.device(), stream);
  const OrderView order(context, *this);
  auto out = context.allocate<std::int32_t>({rows(), 1 + axes});
  list_indices_op(context, grid_.table(), order, out);
  return out;
}

}  // namespace voxnear
