// The conversions behind voxnear/_arrays/points.py, which has checked their arguments.

#include "primitives/input/input.h"

#include <nanobind/stl/string_view.h>

#include "binding.h"

namespace voxnear::python {
namespace {

/// An array on the host is converted there, so that results return to the host in one step. Any
/// other is converted where the call runs.
struct Place {
  Place(const AnyView& array, Device call_device, const Stream& call_stream) {
    if (array.device().is_cpu()) return;
    device = call_device;
    stream = call_stream;
  }

  Device device;
  Stream stream;
};

void bind(nb::module_& module) {
  module.def(
      "to_floats",
      [](const AnyView& points, std::string_view dtype, const std::optional<AnyView>& lengths,
         std::optional<std::string_view> exact_name, Device device, const Stream& stream) {
        const Place place(points, device, stream);
        return detail::to_floats(points, parse_dtype(dtype), lengths, exact_name, place.device,
                                 place.stream);
      },
      WithoutGil());
  module.def(
      "count_members",
      [](const AnyView& batch, std::string_view name, Device device, const Stream& stream) {
        const Place place(batch, device, stream);
        return detail::count_members(batch, name, place.device, place.stream);
      },
      WithoutGil());
  module.def(
      "splits_of_batch",
      [](const AnyView& batch, std::int64_t members, Device device, const Stream& stream) {
        const Place place(batch, device, stream);
        return detail::splits_of_batch(batch, members, place.device, place.stream);
      },
      WithoutGil());
  module.def(
      "count_within_members",
      [](const AnyView& rows, std::int64_t width, const Stream& stream) {
        // Rows on a device that the call does not run on have arrived on its default stream.
        const bool elsewhere = rows.device() != stream.device();
        detail::count_within_members(rows, width, elsewhere ? Stream() : stream);
        if (elsewhere) Stream::of(rows.device()).synchronize();
      },
      WithoutGil());
}

const Section section(bind);

}  // namespace
}  // namespace voxnear::python
