// PyTorch's allocator as a memory resource. It goes through the C interface that PyTorch keeps
// stable for AOTInductor, so it needs neither a link to libtorch nor the GIL.

#include <dlfcn.h>

#include <array>
#include <mutex>
#include <unordered_map>

#include "binding.h"
#include "core/text.h"
#include "voxnear/error.h"
#include "voxnear/memory.h"

namespace voxnear::python {
namespace {

void* symbol_in_torch(const std::string& name) {
  static void* const library = dlopen("libtorch_cpu.so", RTLD_NOW | RTLD_NOLOAD);
  return library != nullptr ? dlsym(library, name.c_str()) : nullptr;
}

template <class Function>
Function* find_in_torch(const std::string& name) {
  void* symbol = symbol_in_torch(name);
  if (symbol == nullptr) {
    throw DeviceError(detail::text("this PyTorch lacks ", name, "; voxnear needs 2.4 or later"));
  }
  return reinterpret_cast<Function*>(symbol);
}

using Constant = std::int32_t();

/// PyTorch's number for each of our element types. Older releases name only some.
auto dtypes_in_torch() {
  std::array<std::optional<std::int32_t>, static_cast<std::size_t>(DType::float64) + 1> numbers;
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    const std::string name = detail::text("aoti_torch_dtype_", name_of(static_cast<DType>(i)));
    if (void* symbol = symbol_in_torch(name)) numbers[i] = reinterpret_cast<Constant*>(symbol)();
  }
  return numbers;
}

/// Each block is a tensor of bytes, which PyTorch allocates on its current stream. The package
/// makes sure that this is the stream of the call.
class TorchMemory final : public MemoryResource {
 public:
  /// The one resource for this kind of device. It lives until the process ends.
  static TorchMemory& of(Device device) {
    static std::array<TorchMemory*, 3> all{};  // guarded by the GIL
    constexpr std::array kNames{"cpu", "cuda", "xpu"};
    const auto kind = static_cast<std::size_t>(device.kind);
    if (all[kind] == nullptr) all[kind] = new TorchMemory(kNames[kind]);
    return *all[kind];
  }

  /// A tensor that shares the storage of the block at which `array` starts, so that PyTorch treats
  /// it as any tensor of its own. None if there is no such block.
  nb::object tensor_of(const AnyArray& array) {
    const std::optional<std::int32_t> dtype = dtypes_[static_cast<std::size_t>(array.dtype())];
    if (!dtype) return nb::none();
    const Shape& shape = array.shape();
    std::array<std::int64_t, Shape::kMaxRank> strides{};
    std::int64_t step = 1;
    for (int axis = shape.rank(); axis-- > 0;) {
      strides[axis] = step;
      step *= std::max<std::int64_t>(shape[axis], 1);
    }
    const std::int64_t* sizes = shape.extents().data();
    void* tensor = nullptr;
    if (array.empty()) {
      empty_(shape.rank(), sizes, strides.data(), *dtype, device_type_, index_of(array.device()),
             &tensor);
    } else if (void* bytes = block_at(array.data())) {
      alias_(bytes, 0, *dtype, shape.rank(), sizes, strides.data(), &tensor);
    }
    if (tensor == nullptr) return nb::none();
    const std::unique_ptr<void, Drop*> handle(tensor, drop_);
    return to_python_(nb::steal(PyCapsule_New(tensor, nullptr, nullptr)));
  }

  void* allocate(std::size_t bytes, const Stream& stream) override {
    const auto size = static_cast<std::int64_t>(bytes);
    const std::int64_t stride = 1;
    void* tensor = nullptr;
    if (empty_(1, &size, &stride, uint8_, device_type_, index_of(stream.device()), &tensor) != 0) {
      return nullptr;
    }
    void* data = nullptr;
    data_of_(tensor, &data);
    const std::scoped_lock lock(mutex_);
    blocks_.emplace(data, Block{tensor, stream});
    return data;
  }

  // PyTorch reuses a block in the order of the stream that allocated it.
  void deallocate(void* data, std::size_t /*bytes*/, const Stream& stream) noexcept override {
    std::unique_lock lock(mutex_);
    const Block block = std::move(blocks_.extract(data).mapped());
    lock.unlock();
    try {
      if (block.stream.impl() != stream.impl()) block.stream.wait(stream.record());
      drop_(block.tensor);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the device is lost.
    }
  }

 private:
  struct Block {
    void* tensor;
    Stream stream;
  };

  explicit TorchMemory(const std::string& device_type)
      : device_type_(find_in_torch<Constant>("aoti_torch_device_type_" + device_type)()) {}

  static int index_of(Device device) { return device.is_cpu() ? -1 : device.index; }

  void* block_at(const void* data) {
    const std::scoped_lock lock(mutex_);
    const auto found = blocks_.find(data);
    return found == blocks_.end() ? nullptr : found->second.tensor;
  }

  using Empty = std::int32_t(std::int64_t rank, const std::int64_t* sizes,
                             const std::int64_t* strides, std::int32_t dtype,
                             std::int32_t device_type, std::int32_t device_index, void** tensor);
  using Alias = std::int32_t(void* bytes, std::int64_t offset, std::int32_t dtype,
                             std::int64_t rank, const std::int64_t* sizes,
                             const std::int64_t* strides, void** tensor);
  using DataOf = std::int32_t(void* tensor, void** data);
  using Drop = std::int32_t(void* tensor);

  Empty* empty_ = find_in_torch<Empty>("aoti_torch_empty_strided");
  Alias* alias_ = find_in_torch<Alias>("aoti_torch__alloc_from_pool");
  DataOf* data_of_ = find_in_torch<DataOf>("aoti_torch_get_data_ptr");
  Drop* drop_ = find_in_torch<Drop>("aoti_torch_delete_tensor_object");
  std::int32_t uint8_ = find_in_torch<Constant>("aoti_torch_dtype_uint8")();
  decltype(dtypes_in_torch()) dtypes_ = dtypes_in_torch();
  std::int32_t device_type_;
  // In spite of its name, this leaves the handle with the caller.
  nb::object to_python_ = nb::module_::import_("torch").attr("_C").attr("_aoti").attr(
      "alloc_tensor_by_stealing_from_void_ptr");

  std::mutex mutex_;
  std::unordered_map<const void*, Block> blocks_;
};

void bind(nb::module_& module) {
  module.def("with_torch_memory", [](const Stream& stream) {
    // An empty owner spares every allocation the reference count of a resource that never dies.
    return stream.with_resource({std::shared_ptr<void>(), &TorchMemory::of(stream.device())});
  });
  module.def(
      "tensor_of",
      [](const AnyArray& array) { return TorchMemory::of(array.device()).tensor_of(array); },
      nb::sig("def tensor_of(array: Array, /) -> typing.Any"));
}

const Section section(bind);

}  // namespace
}  // namespace voxnear::python
