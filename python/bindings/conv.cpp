// Sites, plans, convolution and pooling.

#include "algorithms/conv/ops.h"
#include "algorithms/pool/ops.h"
#include "binding.h"
#include "core/checks.h"
#include "grid/arguments.h"
#include "interrupt.h"
#include "per_axis.h"

namespace voxnear::python {
namespace {

using detail::PlanMaps;
using detail::conv::TapMap;

/// The shapes of a plan's maps: rows in and out, taps, and each direction's merged rows and mirror.
using Numbers = std::array<std::int64_t, 7>;

Numbers numbers_of(const PlanMaps& maps) {
  const auto& [forward, reverse] = maps;
  return {forward.source_rows, forward.target_rows, forward.taps,    forward.merged_rows,
          reverse.merged_rows, forward.mirrored,    reverse.mirrored};
}

/// A plan's maps in memory that the caller keeps alive.
PlanMaps borrow_maps(const AnyView& forward, const AnyView& reverse, const Numbers& numbers) {
  const auto over = [](const AnyView& data, const detail::conv::MapShape& shape) {
    detail::check_shape(data, "a plan's map", {shape.size()});
    return TapMap{shape, AnyArray(data, nullptr).as<std::int32_t>()};
  };
  const auto [inputs, outputs, taps, merged_in, merged_out, mirrored, mirrored_back] = numbers;
  return {over(forward, {outputs, inputs, taps, merged_in, mirrored != 0}),
          over(reverse, {inputs, outputs, taps, merged_out, mirrored_back != 0})};
}

ConvOptions options_of(bool out_first, bool allow_tf32) {
  return {out_first ? WeightLayout::out_taps_in : WeightLayout::taps_in_out, allow_tf32};
}

/// A weight that has its outputs first may have an axis of taps for each axis of space.
AnyView with_flat_taps(const AnyView& weight, bool out_first) {
  const Shape& shape = weight.shape();
  if (!out_first || shape.rank() <= 3 || weight.empty()) return weight;
  const std::int64_t ins = shape[shape.rank() - 1];
  return {weight.data(), weight.dtype(), {shape[0], shape.row_size() / ins, ins}, weight.device()};
}

void bind_plans(nb::module_& module) {
  nb::class_<PlanMaps>(module, "PlanMaps")
      .def_static("borrow", borrow_maps)
      .def_prop_ro("numbers", numbers_of)
      .def_prop_ro("device", &PlanMaps::device)
      .def_prop_ro("forward", [](const PlanMaps& maps) { return maps.forward.data; })
      .def_prop_ro("reverse", [](const PlanMaps& maps) { return maps.reverse.data; })
      .def("transposed", [](const PlanMaps& maps) { return PlanMaps{maps.reverse, maps.forward}; });

  nb::class_<Sites>(module, "Sites")
      .def(nb::init<GridBatch>())
      .def_static(
          "from_indices",
          [](const AnyView& indices, std::int64_t batch_size, Device device, const Stream& stream) {
            return Sites(indices, batch_size, device, stream);
          },
          WithoutGil())
      .def_prop_ro("grid", [](const Sites& sites) { return sites.grid(); })
      .def_prop_ro("rows", &Sites::rows)
      .def("indices", &Sites::indices, WithoutGil())
      .def(
          "conv_plan",
          [](const Sites& sites, const Triple& kernel_size, const Triple& stride,
             const std::optional<Triple>& padding, const Triple& dilation,
             const std::optional<Triple>& shape, const Sites* output, const Stream& stream) {
            const PlanOptions<Sites> options{.stride = per_axis(stride),
                                             .padding = per_axis(padding),
                                             .dilation = per_axis(dilation),
                                             .shape = per_axis(shape),
                                             .output = output};
            const ConvPlan plan = sites.conv_plan(per_axis(kernel_size), options, stream);
            return std::tuple(PlanMaps::of(plan), plan.output());
          },
          nb::arg("kernel_size"), nb::arg("stride"), nb::arg("padding").none(), nb::arg("dilation"),
          nb::arg("shape").none(), nb::arg("output").none(), nb::arg("stream"), WithoutGil());

  module.def("check_inside", [](const GridBatch& grid, const Triple& shape) {
    detail::check_inside(grid, per_axis(shape));
  });
}

void bind_arithmetic(nb::module_& module) {
  module.def(
      "conv",
      [](const AnyView& features, const AnyView& weight, const PlanMaps& plan,
         const std::optional<AnyView>& bias, const Stream& stream, bool out_first, bool allow_tf32,
         const std::optional<std::tuple<AnyView, AnyView, AnyView, AnyView, double>>& norm,
         bool rectify) {
        detail::conv::Finish finish{{}, rectify};
        if (norm) finish.norm = std::make_from_tuple<detail::conv::Norm>(*norm);
        return detail::conv::forward(features, with_flat_taps(weight, out_first), plan, bias,
                                     options_of(out_first, allow_tf32), stream, finish);
      },
      nb::arg("features"), nb::arg("weight"), nb::arg("plan"), nb::arg("bias").none(),
      nb::arg("stream"), nb::kw_only(), nb::arg("out_first"), nb::arg("allow_tf32"),
      nb::arg("norm") = nb::none(), nb::arg("rectify") = false, Interruptible());
  module.def(
      "conv_input_gradient",
      [](const AnyView& gradient, const AnyView& weight, const PlanMaps& plan, const Stream& stream,
         bool out_first, bool allow_tf32) {
        return detail::conv::input_gradient(gradient, with_flat_taps(weight, out_first), plan,
                                            options_of(out_first, allow_tf32), stream);
      },
      nb::arg("gradient"), nb::arg("weight"), nb::arg("plan"), nb::arg("stream"), nb::kw_only(),
      nb::arg("out_first"), nb::arg("allow_tf32"), Interruptible());
  module.def(
      "conv_weight_gradient",
      [](const AnyView& gradient, const AnyView& features, const AnyView& like,
         const PlanMaps& plan, const Stream& stream, bool out_first, bool allow_tf32) {
        return detail::conv::weight_gradient(gradient, features, plan, like.dtype(),
                                             options_of(out_first, allow_tf32), stream)
            .reshape(like.shape());
      },
      nb::arg("gradient"), nb::arg("features"), nb::arg("like"), nb::arg("plan"), nb::arg("stream"),
      nb::kw_only(), nb::arg("out_first"), nb::arg("allow_tf32"), Interruptible());
  module.def(
      "pool",
      [](const AnyView& features, const PlanMaps& plan, const std::string& reduce,
         const Stream& stream) {
        return detail::pool::forward(features, plan, parse_reduction(reduce), stream);
      },
      Interruptible());
  module.def(
      "pool_gradient",
      [](const AnyView& gradient, const std::optional<AnyView>& features,
         const std::optional<AnyView>& result, const PlanMaps& plan, const std::string& reduce,
         const Stream& stream) {
        return detail::pool::backward(gradient, features.value_or(AnyView()),
                                      result.value_or(AnyView()), plan, parse_reduction(reduce),
                                      stream);
      },
      Interruptible());
}

void bind(nb::module_& module) {
  bind_plans(module);
  bind_arithmetic(module);
}

const Section section(bind);

}  // namespace
}  // namespace voxnear::python
