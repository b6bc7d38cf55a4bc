// PyTorch's allocator as a memory resource. It goes through the C interface that PyTorch keeps
// stable for AOTInductor, so it needs neither a link to libtorch nor the GIL.

#include <dlfcn.h>

#include <mutex>
#include <unordered_map>

#include "binding.h"
#include "core/text.h"
#include "voxnear/error.h"
#include "voxnear/memory.h"

namespace voxnear::python {
namespace {

template <class Function>
Function* find_in_torch(const char* name) {
  static void* const library = dlopen("libtorch_cpu.so", RTLD_NOW | RTLD_NOLOAD);
  void* symbol = library != nullptr ? dlsym(library, name) : nullptr;
  if (symbol == nullptr) {
    throw DeviceError(detail::text("this PyTorch lacks ", name, "; voxnear needs 2.4 or later"));
  }
  return reinterpret_cast<Function*>(symbol);
}

/// Each block is a tensor of bytes, which PyTorch allocates on its current stream. The package
/// makes sure that this is the stream of the call.
class TorchMemory final : public MemoryResource {
 public:
  explicit TorchMemory(const std::string& device_type)
      : device_type_(
            find_in_torch<std::int32_t()>(("aoti_torch_device_type_" + device_type).c_str())()) {}

  void* allocate(std::size_t bytes, const Stream& stream) override {
    const auto size = static_cast<std::int64_t>(bytes);
    const std::int64_t stride = 1;
    const int index = stream.device().is_cpu() ? -1 : stream.device().index;
    void* tensor = nullptr;
    if (empty_(1, &size, &stride, uint8_, device_type_, index, &tensor) != 0) return nullptr;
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

  using Empty = std::int32_t(std::int64_t rank, const std::int64_t* sizes,
                             const std::int64_t* strides, std::int32_t dtype,
                             std::int32_t device_type, std::int32_t device_index, void** tensor);
  using DataOf = std::int32_t(void* tensor, void** data);
  using Drop = std::int32_t(void* tensor);

  Empty* empty_ = find_in_torch<Empty>("aoti_torch_empty_strided");
  DataOf* data_of_ = find_in_torch<DataOf>("aoti_torch_get_data_ptr");
  Drop* drop_ = find_in_torch<Drop>("aoti_torch_delete_tensor_object");
  std::int32_t uint8_ = find_in_torch<std::int32_t()>("aoti_torch_dtype_uint8")();
  std::int32_t device_type_;

  std::mutex mutex_;
  std::unordered_map<void*, Block> blocks_;
};

void bind(nb::module_& module) {
  module.def("with_torch_memory", [](const Stream& stream, const std::string& device_type) {
    return stream.with_resource(std::make_shared<TorchMemory>(device_type));
  });
}

const Section section(bind);

}  // namespace
}  // namespace voxnear::python
