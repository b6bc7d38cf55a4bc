#include "voxnear/pool.h"

#include "algorithms/pool/ops.h"
#include "core/checks.h"
#include "core/phase.h"

namespace voxnear::detail::pool {

constinit decltype(pool_op) pool_op;
constinit decltype(gradient_op) gradient_op;

namespace {

void check_pooling(const PlanMaps& plan, Reduction reduce) {
  if (reduce != Reduction::max && reduce != Reduction::mean) {
    throw ValueError("reduce must be 'max' or 'mean' for pooling");
  }
  if (plan.reverse.merged_rows > 0) {
    throw ValueError(text("pooling needs a plan whose output repeats no voxel, but this one has ",
                          plan.forward.target_rows, " rows for ", plan.reverse.merged_rows));
  }
}

}  // namespace

AnyArray forward(const AnyView& features, const PlanMaps& plan, Reduction reduce,
                 const Stream& stream) {
  const Phase phase("pool");
  check_pooling(plan, reduce);
  conv::check_features(features, "features", plan.forward.source_rows, "inputs", plan.device());
  const conv::TapMap& map = plan.forward;
  Context context(plan.device(), stream);
  if (features.dtype() == DType::float64) context.require_float64("pooling in float64");
  context.reads(map.data);
  const std::int64_t width = features.shape()[1];
  const AnyArray sources =
      conv::as_sources(context, map, features, features.dtype(), width, reduce == Reduction::max);
  const AnyArray out = context.allocate(features.dtype(), {map.target_rows, width});
  pool_op(context, map.view(), reduce, sources, out);
  return context.deliver(out, features.device());
}

AnyArray backward(const AnyView& gradient, const AnyView& features, const AnyView& result,
                  const PlanMaps& plan, Reduction reduce, const Stream& stream) {
  const Phase phase("pool_gradient");
  check_pooling(plan, reduce);
  conv::check_features(gradient, "gradient", plan.forward.target_rows, "outputs", plan.device());
  Context context(plan.device(), stream);
  if (gradient.dtype() == DType::float64) context.require_float64("pooling in float64");
  context.reads(plan.forward.data, plan.reverse.data);
  const AnyArray out =
      context.allocate(gradient.dtype(), {plan.forward.source_rows, gradient.shape()[1]});
  const auto for_maximum = [&](const AnyView& array, const char* name,
                               const AnyView& like) -> AnyView {
    if (reduce != Reduction::max) return like;  // which is not read
    check_dtype(array, name, {like.dtype()});
    check_shape(array, name, {like.rows(), like.shape()[1]});
    return array;
  };
  const AnyArray from_above = context.input(gradient);
  gradient_op(context, {plan.forward.view(), plan.reverse.view(), reduce, from_above,
                        context.input(for_maximum(features, "features", out)),
                        context.input(for_maximum(result, "result", from_above)), out});
  return context.deliver(out, gradient.device());
}

}  // namespace voxnear::detail::pool

namespace voxnear {

AnyArray pool(const AnyView& features, const ConvPlan& plan, Reduction reduce,
              const Stream& stream) {
  return detail::pool::forward(features, detail::PlanMaps::of(plan), reduce, stream);
}

AnyArray pool_gradient(const AnyView& gradient, const AnyView& features, const AnyView& result,
                       const ConvPlan& plan, Reduction reduce, const Stream& stream) {
  return detail::pool::backward(gradient, features, result, detail::PlanMaps::of(plan), reduce,
                                stream);
}

}  // namespace voxnear
