// Arrays in and out, through DLPack and the buffer protocol.

#include <algorithm>
#include <array>

#include "binding.h"
#include "core/context.h"
#include "voxnear/error.h"
#include "voxnear/memory.h"
#include "voxnear/strided.h"

namespace nanobind::detail {

/// A tuple of integers.
template <>
struct type_caster<voxnear::Shape> {
  NB_TYPE_CASTER(voxnear::Shape, const_name("tuple[int, ...]"))

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept try {
    if (!isinstance<nanobind::tuple>(source)) return false;
    std::array<std::int64_t, voxnear::Shape::kMaxRank> extents{};
    std::size_t rank = 0;
    for (const handle extent : borrow<nanobind::tuple>(source)) {
      if (rank == extents.size() || !try_cast(extent, extents[rank])) return false;
      ++rank;
    }
    value = voxnear::Shape(std::span(extents.data(), rank));
    return true;
  } catch (const std::exception&) {
    return false;
  }
};

}  // namespace nanobind::detail

namespace voxnear::python {
namespace {

using Code = nb::dlpack::dtype_code;

// In the order of DType.
constexpr std::array kCodes{Code::Bool,   Code::Int,   Code::Int,  Code::Int,  Code::Int,
                            Code::UInt,   Code::UInt,  Code::UInt, Code::UInt, Code::Float,
                            Code::Bfloat, Code::Float, Code::Float};

nb::dlpack::dtype to_dlpack(DType dtype) {
  return {static_cast<std::uint8_t>(kCodes[static_cast<std::size_t>(dtype)]),
          static_cast<std::uint8_t>(8 * size_of(dtype)), 1};
}

std::optional<DType> from_dlpack(nb::dlpack::dtype dtype) {
  for (std::size_t i = 0; i < kCodes.size(); ++i) {
    if (to_dlpack(static_cast<DType>(i)) == dtype) return static_cast<DType>(i);
  }
  return std::nullopt;
}

int dlpack_device_type(Device device) {
  if (device.is_cpu()) return nb::device::cpu::value;
  return device.kind == DeviceKind::cuda ? nb::device::cuda::value : nb::device::oneapi::value;
}

std::optional<Device> device_of(int type, int index) {
  switch (type) {
    case nb::device::cpu::value:
    case nb::device::cuda_host::value:
      return Device::cpu();
    case nb::device::cuda::value:
    case nb::device::cuda_managed::value:
      return Device::cuda(index);
    case nb::device::oneapi::value:
      return Device::sycl(index);
    default:
      return std::nullopt;
  }
}

bool is_contiguous(const nb::ndarray<nb::ro>& array) {
  std::int64_t step = 1;
  for (std::size_t axis = array.ndim(); axis-- > 0;) {
    if (array.shape(axis) != 1 && array.stride(axis) != step) return array.size() == 0;
    step *= static_cast<std::int64_t>(array.shape(axis));
  }
  return true;
}

/// The view ignores strides. No value unless the element type and the kind of device are known.
std::optional<AnyView> view_of(const nb::ndarray<nb::ro>& array) {
  const auto dtype = from_dlpack(array.dtype());
  const auto device = device_of(array.device_type(), array.device_id());
  if (!dtype || !device || array.ndim() > Shape::kMaxRank) return std::nullopt;
  // Writable, because the package has checked that of each array that it passes as an output.
  return AnyView(array.data(), *dtype, Shape(std::span(array.shape_ptr(), array.ndim())), *device,
                 true);
}

/// Takes over a DLPack capsule, so that it can be inspected and passed more than once. Returns its
/// elements, packed on `stream` if they had gaps, and what keeps the producer's memory alive.
std::optional<std::tuple<AnyArray, nb::capsule>> adopt(nb::handle capsule, const Stream& stream) {
  auto holder = std::make_unique<nb::ndarray<nb::ro>>();
  const auto view = nb::try_cast(capsule, *holder, false) ? view_of(*holder) : std::nullopt;
  if (!view) return std::nullopt;
  AnyArray array(*view, nullptr);
  if (!is_contiguous(*holder)) {
    std::vector<std::int64_t> strides(holder->stride_ptr(), holder->stride_ptr() + holder->ndim());
    for (std::int64_t& stride : strides) stride *= static_cast<std::int64_t>(holder->itemsize());
    const ReleasedGil released;
    array = strided(*view, strides, stream);
  }
  return std::tuple(array, nb::capsule(holder.release(), [](void* held) noexcept {
                      delete static_cast<nb::ndarray<nb::ro>*>(held);
                    }));
}

/// Whether a DLPack producer gives contiguous memory that may be written.
bool can_write(nb::handle producer) {
  nb::ndarray<> array;
  return nb::try_cast(producer, array, false) && is_contiguous(nb::ndarray<nb::ro>(array));
}

template <class... Options>
nb::object export_array(const AnyArray& array) {
  std::array<std::size_t, Shape::kMaxRank> extents{};
  std::ranges::copy(array.shape().extents(), extents.begin());
  const nb::capsule owner(new AnyArray(array),
                          [](void* held) noexcept { delete static_cast<AnyArray*>(held); });
  alignas(MemoryResource::kAlignment) static char nothing;  // NumPy takes null to mean "allocate"
  void* data = array.data() == nullptr && array.device().is_cpu() ? &nothing
                                                                  : const_cast<void*>(array.data());
  return nb::ndarray<Options...>(data, array.shape().rank(), extents.data(), owner, nullptr,
                                 to_dlpack(array.dtype()), dlpack_device_type(array.device()),
                                 array.device().index)
      .cast(nb::rv_policy::reference);
}

nb::object to_numpy(const AnyArray& array) {
  if (!array.device().is_cpu())
    throw TypeError("an array on " + array.device().name() + " is not a NumPy array");
  if (array.dtype() == DType::bfloat16) throw TypeError("NumPy has no bfloat16");
  nb::object exported =
      array.writable() ? export_array<nb::numpy>(array) : export_array<nb::numpy, nb::ro>(array);
  // These arrive as `long long`, which NumPy and PyTorch hold to be other types than their own.
  if (array.dtype() == DType::int64) return exported.attr("view")("int64");
  if (array.dtype() == DType::uint64) return exported.attr("view")("uint64");
  return exported;
}

AnyArray to_host(const AnyArray& array) {
  if (array.device().is_cpu()) return array;
  AnyArray host = AnyArray::uninitialized(array.dtype(), array.shape(), Device::cpu());
  detail::read_storage(host.mutable_data(), array.data(), array.bytes(), array.storage(),
                       array.device());
  return host;
}

nb::object to_producer(const AnyArray& array) {
  return array.writable() ? export_array<nb::array_api>(array)
                          : export_array<nb::array_api, nb::ro>(array);
}

/// Orders every later use of the array after the work now on `stream`.
void record_write(const AnyArray& array, const Stream& stream) {
  detail::Context(array.device(), stream).writes(array);
}

void bind(nb::module_& module) {
  nb::class_<AnyArray>(module, "Array")
      .def_prop_ro("shape",
                   [](const AnyArray& array) {
                     const auto extents = array.shape().extents();
                     return std::vector<std::int64_t>(extents.begin(), extents.end());
                   })
      .def_prop_ro("ndim", [](const AnyArray& array) { return array.shape().rank(); })
      .def_prop_ro("is_cpu", [](const AnyArray& array) { return array.device().is_cpu(); })
      .def_prop_ro("writable", &AnyArray::writable)
      .def("reshape", &AnyArray::reshape)
      .def_prop_ro("dtype",
                   [](const AnyArray& array) { return std::string(name_of(array.dtype())); })
      .def_prop_ro("device", [](const AnyArray& array) { return array.device(); })
      .def_prop_ro(
          "address",
          [](const AnyArray& array) { return reinterpret_cast<std::uintptr_t>(array.data()); })
      .def("numpy", to_numpy, nb::sig("def numpy(self) -> typing.Any"))
      .def("producer", to_producer, nb::sig("def producer(self) -> typing.Any"))
      .def("capsule", export_array<>, nb::sig("def capsule(self) -> typing.Any"))
      .def("to_host", to_host, WithoutGil())
      .def("make_ready_on", &AnyArray::make_ready_on, WithoutGil())
      .def("record_use", &AnyArray::record_use, WithoutGil())
      .def("record_write", record_write, WithoutGil());

  module.def("copy_of", &AnyArray::copy_of, WithoutGil());
  module.def("device_of_dlpack", device_of);
  module.def("dlpack_device_type", dlpack_device_type);

  module.def(
      "adopt", adopt,
      nb::sig("def adopt(capsule: object, stream: Stream, /) -> tuple[Array, object] | None"));
  module.def("can_write", can_write);

  // Wraps memory that the caller keeps alive. `dtype` is a position in `dtype_names`.
  module.def("borrow",
             [](std::uintptr_t address, std::uint8_t dtype, const Shape& shape, Device device) {
               // NOLINTNEXTLINE(performance-no-int-to-ptr)
               const auto* data = reinterpret_cast<const void*>(address);
               return AnyArray({data, static_cast<DType>(dtype), shape, device, true}, nullptr);
             });
  module.def("dtype_names", [] {
    std::vector<std::string> names(kCodes.size());
    for (std::size_t i = 0; i < names.size(); ++i) names[i] = name_of(static_cast<DType>(i));
    return names;
  });
}

const Section section(bind);

}  // namespace

bool import_array(nb::handle source, nb::ndarray<nb::ro>& holder, AnyView& view) noexcept {
  if (nb::isinstance<AnyArray>(source)) {
    view = *nb::inst_ptr<AnyArray>(source);
    return true;
  }
  if (source.is_none() || !nb::try_cast(source, holder, /*convert=*/false)) return false;
  const std::optional<AnyView> imported = view_of(holder);
  if (imported) view = *imported;
  return imported && is_contiguous(holder);
}

}  // namespace voxnear::python
