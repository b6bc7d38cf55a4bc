#include "voxnear/periodic.h"

#include <nanobind/stl/array.h>

#include "binding.h"
#include "interrupt.h"

namespace voxnear::python {
namespace {

void bind_periodic(nb::module_& module) {
  module.def(
      "periodic_pairs",
      [](const AnyView& points, double radius, const AnyView& cell, const RowSplits& row_splits,
         const std::array<bool, 3>& periodic, bool half, const std::string& index_dtype,
         Device device, const Stream& stream) {
        const PeriodicPairs result =
            periodic_pairs(points, radius, cell,
                           {row_splits, periodic, half, parse_dtype(index_dtype), device}, stream);
        return std::tuple(result.pairs, result.shifts, result.distances);
      },
      Interruptible());
}

const Section section(bind_periodic);

}  // namespace
}  // namespace voxnear::python
