// .nvdb files, and atomic writes of any file. Paths and names cross as bytes, because they need not
// be UTF-8.

#include <nanobind/stl/array.h>

#include <algorithm>
#include <bit>

#include "binding.h"
#include "interrupt.h"
#include "io/file.h"
#include "voxnear/nvdb.h"

namespace voxnear::python {
namespace {

std::string from_bytes(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }
nb::bytes to_bytes(const std::string& text) { return nb::bytes(text.data(), text.size()); }

template <class Work>
auto interruptibly(const Work& work) {
  const SignalScope signals;
  const ReleasedGil released;
  return work();
}

/// NumPy has no bfloat16, and float32 holds it exactly.
AnyArray for_numpy(const AnyArray& values) {
  if (values.dtype() != DType::bfloat16) return values;
  AnyArray wide = AnyArray::uninitialized(DType::float32, values.shape(), Device::cpu());
  const auto* first = static_cast<const std::uint16_t*>(values.data());
  std::transform(first, first + values.size(), static_cast<float*>(wide.mutable_data()),
                 [](std::uint32_t bits) { return std::bit_cast<float>(bits << 16); });
  return wide;
}

void save(const nb::bytes& path, const GridBatch& grid,
          const std::vector<std::tuple<nb::bytes, AnyView>>& named, NvdbCodec codec,
          const Stream& stream) {
  const std::string file = from_bytes(path);
  std::vector<ChannelView> channels;
  channels.reserve(named.size());
  for (const auto& [name, values] : named) channels.push_back({from_bytes(name), values});
  interruptibly([&] { save_nvdb(file, grid, channels, {codec}, stream); });
}

std::tuple<GridBatch, std::vector<nb::bytes>, std::vector<AnyArray>> load(
    const nb::bytes& path, const std::optional<std::vector<nb::bytes>>& names, bool channels) {
  const std::string file = from_bytes(path);
  LoadOptions options{.channels = channels};
  if (names)
    std::ranges::transform(*names, std::back_inserter(options.names.emplace()), from_bytes);
  const NvdbContents contents = interruptibly([&] { return load_nvdb(file, options); });
  std::vector<nb::bytes> keys;
  std::vector<AnyArray> arrays;
  for (const auto& [name, values] : contents.channels) {
    keys.push_back(to_bytes(name));
    arrays.push_back(for_numpy(values));
  }
  return {contents.grid, keys, arrays};
}

auto channels_of(const NvdbGridInfo& info) {
  std::vector<std::tuple<nb::bytes, std::string, std::vector<std::int64_t>>> channels;
  channels.reserve(info.channels.size());
  for (const auto& [name, dtype, shape] : info.channels) {
    channels.emplace_back(to_bytes(name), name_of(dtype),
                          std::vector(shape.extents().begin(), shape.extents().end()));
  }
  return channels;
}

void bind_nvdb(nb::module_& module) {
  nb::enum_<NvdbCodec>(module, "NvdbCodec")
      .value("none", NvdbCodec::none)
      .value("zip", NvdbCodec::zip)
      .value("blosc", NvdbCodec::blosc)
      .value("raw", NvdbCodec::raw);

  nb::class_<NvdbGridInfo>(module, "NvdbGridInfo")
      .def_prop_ro("name", [](const NvdbGridInfo& info) { return to_bytes(info.name); })
      .def_prop_ro("channels", channels_of)
      .def_ro("type", &NvdbGridInfo::type)
      .def_ro("version", &NvdbGridInfo::version)
      .def_ro("codec", &NvdbGridInfo::codec)
      .def_ro("has_checksum", &NvdbGridInfo::has_checksum)
      .def_ro("num_voxels", &NvdbGridInfo::num_voxels)
      .def_ro("num_leaves", &NvdbGridInfo::num_leaves)
      .def_ro("num_bytes", &NvdbGridInfo::num_bytes)
      .def_ro("bounds", &NvdbGridInfo::bounds)
      .def_ro("voxel_size", &NvdbGridInfo::voxel_size)
      .def_ro("origin", &NvdbGridInfo::origin)
      .def_ro("unsupported", &NvdbGridInfo::unsupported);

  module.def("save_nvdb", save);
  module.def("load_nvdb", load, nb::arg("path"), nb::arg("names").none(), nb::arg("channels"));
  module.def("inspect_nvdb", [](const nb::bytes& path) {
    const std::string file = from_bytes(path);
    return interruptibly([&] { return inspect_nvdb(file); });
  });
}

/// The command line writes its other outputs through this.
void bind_atomic_file(nb::module_& module) {
  using detail::AtomicFile;
  nb::class_<AtomicFile>(module, "AtomicFile")
      .def("__init__",
           [](AtomicFile* self, const nb::bytes& path) {
             const std::string file = from_bytes(path);
             const ReleasedGil released;  // opening a pipe waits for its reader
             new (self) AtomicFile(file);
           })
      .def_prop_ro("descriptor", &AtomicFile::descriptor)
      .def("commit", &AtomicFile::commit, WithoutGil());
}

void bind(nb::module_& module) {
  bind_nvdb(module);
  bind_atomic_file(module);
}

const Section section(bind);

}  // namespace
}  // namespace voxnear::python
