// A convolution and its gradients: the checks, the choice of engine, and operands that suit it.

#include "voxnear/conv.h"

#include <algorithm>
#include <utility>

#include "algorithms/conv/ops.h"
#include "core/checks.h"
#include "core/phase.h"
#include "core/text.h"

namespace voxnear::detail::conv {

constinit decltype(engine_ops) engine_ops;
constinit decltype(fastest_engine_op) fastest_engine_op;
constinit decltype(sum_parts_op) sum_parts_op;
constinit decltype(recast_op) recast_op;
constinit decltype(merge_copies_op) merge_copies_op;

namespace {

constexpr std::size_t kVectorBytes = 16;
/// Kernels count a weight's patches, and a row's bytes, in int32.
constexpr std::int64_t kMostWidth = std::int64_t{1} << 20;

void check_width(std::int64_t width, const char* name) {
  if (width >= 1 && width <= kMostWidth) return;
  throw ValueError(text(name, " must have from 1 to ", kMostWidth, " channels, but has ", width));
}

void check_device(const AnyView& array, const char* name, Device device) {
  if (array.device() == device || array.device().is_cpu()) return;
  throw ValueError(text(name, " is on ", array.device(), ", but the plan is on ", device));
}

void check_parameter_type(DType dtype, const char* name, DType of_features) {
  const bool is_half = size_of(of_features) == 2;
  if (dtype == of_features || (is_half && dtype == DType::float32)) return;
  throw TypeError(text(name, " must be ", of_features, is_half ? " or float32" : "",
                       " to suit the features, but is ", dtype));
}

/// A weight of `shape`, with its taps numbered as `map` numbers them.
WeightView view_of(const AnyView& weight, WeightLayout layout, const TapMap& map) {
  const Shape& shape = weight.shape();
  const auto extent = [&](int axis) { return static_cast<int>(shape[axis]); };
  void* data = const_cast<void*>(weight.data());
  WeightView view = layout == WeightLayout::taps_in_out
                        ? WeightView{data, weight.dtype(),   extent(0), extent(1), extent(2),
                                     0,    shape.row_size(), shape[2],  1}
                        : WeightView{data, weight.dtype(), extent(1), extent(2),       extent(0),
                                     0,    shape[2],       1,         shape.row_size()};
  if (map.mirrored) {
    view.first = (view.taps - 1) * view.tap_step;
    view.tap_step = -view.tap_step;
  }
  return view;
}

/// Throws unless `weight` suits the map and `rows`, which it reads on its "in" or its "out" axis.
void check_weight(const AnyView& weight, WeightLayout layout, const TapMap& map,
                  const AnyView& rows, const char* name, bool reads_outs) {
  const bool taps_first = layout == WeightLayout::taps_in_out;
  const Shape& shape = weight.shape();
  const auto refuse = [&](const auto&... but) {
    throw ValueError(text("weight must have shape ",
                          taps_first ? "[taps, in, out]" : "[out, taps, in]", but..., ", but has ",
                          shape));
  };
  if (shape.rank() != 3) refuse();
  const std::int64_t ins = shape[taps_first ? 1 : 2];
  const std::int64_t outs = shape[taps_first ? 2 : 0];
  if (shape[taps_first ? 0 : 1] != map.taps) refuse(" with the plan's ", map.taps, " taps");
  if ((reads_outs ? outs : ins) != rows.shape()[1]) {
    refuse(" with ", reads_outs ? "out" : "in", " = ", rows.shape()[1], ", the width of ", name);
  }
  check_width(reads_outs ? ins : outs, "weight");
  check_parameter_type(weight.dtype(), "weight", rows.dtype());
  check_device(weight, "weight", map.data.device());
}

/// An engine, and the form of its features.
struct Method {
  Engine engine = Engine::plain;
  DType dtype;
  std::int64_t width_multiple = 1;

  Method(Context& context, DType given, bool allow_tf32) : dtype(given) {
    if (given == DType::float64) context.require_float64("a convolution in float64");
    const bool is_half = size_of(given) == 2;
    if ((is_half || (allow_tf32 && given == DType::float32)) &&
        fastest_engine_op.exists_on(context.device())) {
      engine = std::min(fastest_engine_op(context, given), engine_control().fastest_allowed);
    }
    if (engine == Engine::plain && is_half) dtype = DType::float32;
    if (!context.device().is_cpu()) width_multiple = size_of(dtype) == 2 ? 8 : 4;
    engine_control().last_used = engine;
  }

  [[nodiscard]] std::int64_t padded(std::int64_t width) const {
    return (width + width_multiple - 1) / width_multiple * width_multiple;
  }
};

/// `rows` itself if it has this type and width and starts on a vector, and otherwise a copy.
AnyArray recast(Context& context, const AnyArray& rows, DType dtype, std::int64_t width) {
  const bool aligned = context.device().is_cpu() ||
                       reinterpret_cast<std::uintptr_t>(rows.data()) % kVectorBytes == 0;
  if (rows.dtype() == dtype && rows.shape()[1] == width && aligned) return rows;
  AnyArray out = context.allocate(dtype, {rows.rows(), width});
  recast_op(context, rows, out);
  return out;
}

/// The forward product, or with `backward` that of the weight's transpose.
AnyArray apply(const TapMap& map, const AnyView& rows, const AnyView& weight,
               const std::optional<AnyView>& bias, bool backward, const ConvOptions& options,
               const Stream& stream, const Finish& finish = {}) {
  Context context(map.data.device(), stream);
  context.reads(map.data);
  const Method method(context, rows.dtype(), options.allow_tf32);
  const AnyArray factors = context.input(weight);
  const AnyArray terms = bias ? context.input(*bias) : AnyArray();
  WeightView view = view_of(factors, options.layout, map);
  if (backward) {
    std::swap(view.ins, view.outs);
    std::swap(view.in_step, view.out_step);
  }
  const AnyArray targets =
      context.allocate(method.dtype, {map.target_rows, method.padded(view.outs)});
  if (map.target_rows > 0) {
    const AnyArray sources = as_sources(context, map, rows, method.dtype, method.padded(view.ins));
    ops_of(method.engine).multiply(context, {map.view(), sources, view, terms, targets, finish});
  }
  return context.deliver(recast(context, targets, rows.dtype(), view.outs), rows.device());
}

}  // namespace

EngineControl& engine_control() {
  thread_local EngineControl control;
  return control;
}

void check_features(const AnyView& features, const char* name, std::int64_t rows, const char* side,
                    Device device) {
  check_dtype(features, name, {DType::float16, DType::bfloat16, DType::float32, DType::float64});
  if (features.shape().rank() != 2 || features.rows() != rows) {
    throw ValueError(text(name, " must have shape [", rows,
                          ", width], a row for each of the plan's ", side, ", but has ",
                          features.shape()));
  }
  check_width(features.shape()[1], name);
  check_device(features, name, device);
}

AnyArray as_sources(Context& context, const TapMap& map, const AnyView& rows, DType dtype,
                    std::int64_t width, bool take_maximum) {
  const AnyArray given = context.input(rows);
  if (map.merged_rows == 0) return recast(context, given, dtype, width);
  AnyArray out = context.allocate(dtype, {map.source_rows + map.merged_rows, width});
  recast_op(context, given, out);
  merge_copies_op(context, map.copies(), take_maximum, out);
  return out;
}

AnyArray forward(const AnyView& features, const AnyView& weight, const PlanMaps& plan,
                 const std::optional<AnyView>& bias, const ConvOptions& options,
                 const Stream& stream, const Finish& finish) {
  const Phase phase("conv");
  const TapMap& map = plan.forward;
  check_features(features, "features", map.source_rows, "inputs", plan.device());
  check_weight(weight, options.layout, map, features, "features", /*reads_outs=*/false);
  const auto check_terms = [&](const AnyView& terms, const char* name) {
    check_shape(terms, name, {view_of(weight, options.layout, map).outs});
    check_parameter_type(terms.dtype(), name, features.dtype());
    check_device(terms, name, plan.device());
  };
  if (bias) check_terms(*bias, "bias");
  if (const std::optional<Norm>& norm = finish.norm) {
    for (const AnyView& terms : {norm->mean, norm->variance, norm->scale, norm->shift}) {
      check_terms(terms, "each tensor of the batch norm");
      if (terms.device() == plan.device()) continue;
      throw ValueError(text("the batch norm is on the CPU, but the plan is on ", plan.device()));
    }
  }
  return apply(map, features, weight, bias, /*backward=*/false, options, stream, finish);
}

AnyArray input_gradient(const AnyView& gradient, const AnyView& weight, const PlanMaps& plan,
                        const ConvOptions& options, const Stream& stream) {
  const Phase phase("conv_input_gradient");
  const TapMap& map = plan.reverse;
  check_features(gradient, "gradient", map.source_rows, "outputs", plan.device());
  check_weight(weight, options.layout, map, gradient, "gradient", /*reads_outs=*/true);
  return apply(map, gradient, weight, {}, /*backward=*/true, options, stream);
}

AnyArray weight_gradient(const AnyView& gradient, const AnyView& features, const PlanMaps& plan,
                         DType dtype, const ConvOptions& options, const Stream& stream) {
  const Phase phase("conv_weight_gradient");
  const TapMap& map = plan.forward;
  check_features(features, "features", map.source_rows, "inputs", plan.device());
  check_features(gradient, "gradient", map.target_rows, "outputs", plan.device());
  check_dtype(gradient, "gradient", {features.dtype()});
  check_parameter_type(dtype, "dtype", features.dtype());

  Context context(plan.device(), stream);
  context.reads(map.data);
  const Method method(context, features.dtype(), options.allow_tf32);
  const std::int64_t ins = features.shape()[1];
  const std::int64_t outs = gradient.shape()[1];
  const AnyArray result = context.allocate(dtype, options.layout == WeightLayout::taps_in_out
                                                      ? Shape{map.taps, ins, outs}
                                                      : Shape{outs, map.taps, ins});
  if (map.target_rows == 0) {
    context.fill_bytes(result.mutable_data(), 0, result.bytes());
  } else {
    const AnyArray sources = as_sources(context, map, features, method.dtype, method.padded(ins));
    const AnyArray targets =
        recast(context, context.input(gradient), method.dtype, method.padded(outs));
    sum_parts_op(context,
                 ops_of(method.engine).multiply_outer(context, {map.view(), sources, targets}),
                 view_of(result, options.layout, map));
  }
  return context.deliver(result, gradient.device());
}

}  // namespace voxnear::detail::conv

namespace voxnear {

AnyArray conv(const AnyView& features, const AnyView& weight, const ConvPlan& plan,
              const std::optional<AnyView>& bias, const ConvOptions& options,
              const Stream& stream) {
  return detail::conv::forward(features, weight, detail::PlanMaps::of(plan), bias, options, stream);
}

AnyArray conv_input_gradient(const AnyView& gradient, const AnyView& weight, const ConvPlan& plan,
                             const ConvOptions& options, const Stream& stream) {
  return detail::conv::input_gradient(gradient, weight, detail::PlanMaps::of(plan), options,
                                      stream);
}

AnyArray conv_weight_gradient(const AnyView& gradient, const AnyView& features,
                              const ConvPlan& plan, std::optional<DType> dtype,
                              const ConvOptions& options, const Stream& stream) {
  return detail::conv::weight_gradient(gradient, features, detail::PlanMaps::of(plan),
                                       dtype.value_or(features.dtype()), options, stream);
}

}  // namespace voxnear
