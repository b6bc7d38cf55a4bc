// reduce_rows and voxel_downsample.

#include "voxnear/reduce.h"

#include <nanobind/stl/array.h>

#include "binding.h"
#include "interrupt.h"
#include "voxnear/downsample.h"

namespace voxnear::python {
namespace {

/// Each field's name, values and reduction.
using Fields = std::vector<std::tuple<std::string, AnyView, std::string>>;

auto downsample(const AnyView& points, const std::array<double, 3>& voxel_size,
                const std::array<double, 3>& origin, const RowSplits& row_splits,
                const Fields& given, const std::string& keep, bool grid_order, Device device,
                const Stream& stream) {
  std::vector<DownsampleField> fields;
  fields.reserve(given.size());
  for (const auto& [name, values, reduce] : given) {
    fields.push_back({name, values, parse_reduction(reduce)});
  }
  const DownsampleOptions options{.row_splits = row_splits,
                                  .origin = origin,
                                  .device = device,
                                  .order = grid_order ? VoxelOrder::grid : VoxelOrder::first,
                                  .keep = parse_reduction(keep)};
  const DownsampledFields result =
      voxel_downsample_fields(points, voxel_size, std::move(fields), options, stream);
  return std::tuple(result.points, result.fields, result.row_splits, result.inverse);
}

void bind(nb::module_& module) {
  module.def("voxel_downsample", downsample, Interruptible());
  module.def(
      "reduce_rows",
      [](const AnyView& features, const AnyView& rows, std::int64_t count,
         const std::string& reduce, bool for_gradient, bool check, Device device,
         const Stream& stream) {
        const ReducedRows result = reduce_rows(features, rows, count, parse_reduction(reduce),
                                               {for_gradient, check, device}, stream);
        return std::tuple(result.features, result.saved);
      },
      Interruptible());
  module.def(
      "reduce_rows_gradient",
      [](const AnyView& gradient, const AnyView& rows, const std::string& reduce,
         const std::optional<AnyView>& saved, const Stream& stream) {
        return reduce_rows_gradient(gradient, rows, parse_reduction(reduce),
                                    saved.value_or(AnyView()), stream);
      },
      Interruptible());
}

const Section section(bind);

}  // namespace
}  // namespace voxnear::python
