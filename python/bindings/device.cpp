// Devices, streams and counters.

#include "binding.h"
#include "core/counters.h"
#include "voxnear/memory.h"

namespace voxnear::python {
namespace {

void* to_pointer(std::uintptr_t address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

// Holds a Python object from C++. The last holder may be on a thread without the GIL, and may be
// inside a lock that a thread with the GIL is waiting for, so the interpreter drops it later.
std::shared_ptr<const void> hold(nb::object owner) {
  return {owner.release().ptr(), [](PyObject* object) {
            const auto drop = [](void* held) {
              Py_DECREF(static_cast<PyObject*>(held));
              return 0;
            };
            if (nb::is_alive()) Py_AddPendingCall(drop, object);
          }};
}

void bind(nb::module_& module) {
  nb::class_<Device>(module, "Device")
      .def_static("parse", [](const std::string& name) { return Device::parse(name); })
      .def_prop_ro("name", &Device::name)
      .def_prop_ro("is_cpu", &Device::is_cpu)
      .def_prop_ro("is_cuda", [](Device device) { return device.kind == DeviceKind::cuda; })
      .def_ro("index", &Device::index)
      .def("__eq__",
           [](Device a, nb::handle b) {
             return nb::isinstance<Device>(b) && a == nb::cast<Device>(b);
           })
      .def("__hash__",
           [](Device device) { return 3 * device.index + static_cast<int>(device.kind); });

  nb::class_<Event>(module, "Event").def("done", &Event::done);

  nb::class_<Stream>(module, "Stream")
      .def(nb::init<>())
      .def_static("of", &Stream::of, WithoutGil())
      .def_static(
          "create",
          [](Device device, bool in_order) {
            return Stream::create(device, in_order ? Ordering::in_order : Ordering::out_of_order);
          },
          WithoutGil())
      .def_static(
          "cuda",
          [](std::uintptr_t handle, int index, nb::object owner) {
            return Stream::cuda(to_pointer(handle), index,
                                owner.is_none() ? nullptr : hold(std::move(owner)));
          },
          nb::arg("handle"), nb::arg("index"), nb::arg("owner").none())
      .def_static("sycl", [](std::uintptr_t queue) { return Stream::sycl(to_pointer(queue)); })
      .def_prop_ro("device", &Stream::device)
      .def_prop_ro("handle",
                   [](const Stream& stream) {
                     return reinterpret_cast<std::uintptr_t>(stream.native_handle());
                   })
      .def("record", &Stream::record)
      .def("wait", &Stream::wait, WithoutGil())
      .def("synchronize", &Stream::synchronize, WithoutGil());

  module.def("devices", devices, WithoutGil());
  module.def("describe", describe, WithoutGil());
  module.def("set_num_threads", set_num_threads);
  module.def("get_num_threads", get_num_threads);
  module.def("release_memory", release_memory, WithoutGil());
  module.def("counters",
             [] { return std::tuple(detail::counters().launches, detail::counters().waits); });
}

const Section section(bind);

}  // namespace
}  // namespace voxnear::python
