// HashMap. Python's HashSet is a HashMap with no value arrays.

#include <nanobind/stl/map.h>
#include <nanobind/stl/string_view.h>

#include "binding.h"
#include "voxnear/hash_map.h"

namespace voxnear::python {
namespace {

/// Each value array's name, element type and row shape.
using Specs = std::vector<std::tuple<std::string, std::string, std::vector<std::int64_t>>>;

std::vector<ValueSpec> to_specs(const Specs& specs) {
  std::vector<ValueSpec> result;
  for (const auto& [name, dtype, shape] : specs) {
    result.push_back({name, parse_dtype(dtype), Shape(shape)});
  }
  return result;
}

void bind_table(nb::module_& module) {
  nb::class_<HashOptions>(module, "HashOptions")
      .def("__init__", [](HashOptions* self, int key_dim, const std::string& key_dtype,
                          std::int64_t capacity, Device device) {
        new (self) HashOptions{key_dim, parse_dtype(key_dtype), capacity, device};
      });

  nb::class_<HashMap>(module, "HashMap")
      .def_static(
          "create",
          [](const Specs& specs, const HashOptions& options, const Stream& stream) {
            return HashMap(to_specs(specs), options, stream);
          },
          WithoutGil())
      .def_static(
          "from_items",
          [](const AnyView& slots, const AnyView& keys, const ValueRows& values, const Specs& specs,
             const HashOptions& options, const Stream& stream) {
            return HashMap::from_items(slots, keys, values, to_specs(specs), options, stream);
          },
          WithoutGil())
      .def_prop_ro("device", &HashMap::device)
      .def_prop_ro("key_dim", &HashMap::key_dim)
      .def_prop_ro("key_dtype",
                   [](const HashMap& self) { return std::string(name_of(self.key_dtype())); })
      // These wait for a change on another thread, whose allocator may need the GIL.
      .def("size", &HashMap::size, WithoutGil())
      .def("capacity", &HashMap::capacity, WithoutGil())
      .def("nbytes", &HashMap::nbytes, WithoutGil())
      .def("keys", &HashMap::keys, WithoutGil())
      .def("values", &HashMap::values, WithoutGil())
      .def(
          "insert",
          [](HashMap& self, const AnyView& keys, const ValueRows& values, bool overwrite,
             const Stream& stream) {
            const Insertion result = self.insert(keys, values, {overwrite}, stream);
            return std::tuple(result.slots, result.inserted);
          },
          WithoutGil())
      .def(
          "find",
          [](const HashMap& self, const AnyView& keys, bool check, const Stream& stream) {
            return self.find(keys, {check}, stream);
          },
          WithoutGil())
      .def(
          "items",
          [](const HashMap& self, const Stream& stream) {
            const HashItems items = self.items(stream);
            return std::tuple(items.slots, items.keys, items.values);
          },
          WithoutGil())
      .def("erase", &HashMap::erase, WithoutGil())
      .def("active_slots", &HashMap::active_slots, WithoutGil())
      .def("reserve", &HashMap::reserve, WithoutGil())
      .def("clear", &HashMap::clear, WithoutGil())
      .def("record_use", &HashMap::record_use, WithoutGil())
      .def("to", &HashMap::to, WithoutGil());
}

const Section section(bind_table);

}  // namespace
}  // namespace voxnear::python
