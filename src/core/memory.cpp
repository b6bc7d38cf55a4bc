#include "voxnear/memory.h"

#include <atomic>
#include <map>
#include <utility>

#include "core/backend.h"
#include "core/fork_safe_mutex.h"

namespace voxnear {
namespace {

class BuiltInResource final : public MemoryResource {
 public:
  void* allocate(std::size_t bytes, const Stream& stream) override {
    return pool(stream).allocate(bytes, stream);
  }

  void deallocate(void* data, std::size_t bytes, const Stream& stream) noexcept override {
    pool(stream).deallocate(data, bytes, stream);
  }

 private:
  static MemoryResource& pool(const Stream& stream) {
    return (stream.impl() != nullptr ? stream : Stream::of(Device::cpu())).impl()->pool();
  }
};

struct Replacements {
  detail::ForkSafeMutex mutex;
  std::map<std::pair<DeviceKind, int>, std::shared_ptr<MemoryResource>> by_device;
  std::atomic<bool> any{false};  // lets the usual call skip the lock
};

// Never destroyed, like every global here: arrays may be dropped while the process exits.
Replacements& replacements() {
  static auto& all = *new Replacements();
  return all;
}

}  // namespace

std::shared_ptr<MemoryResource> default_memory_resource() {
  static auto& resource = *new BuiltInResource();
  return {std::shared_ptr<void>(), &resource};
}

void set_memory_resource(Device device, std::shared_ptr<MemoryResource> resource) {
  Replacements& all = replacements();
  const std::scoped_lock lock(all.mutex);
  all.by_device[{device.kind, device.index}].swap(resource);
  all.any = true;
}

void release_memory(Device device) {
  const Stream stream = Stream::of(device);
  const detail::DeviceScope scope(*stream.impl());
  stream.impl()->pool().release();
  stream.impl()->staging().release();
}

std::shared_ptr<MemoryResource> detail::resource_for(const Stream& stream) {
  if (stream.resource()) return stream.resource();
  if (Replacements& all = replacements(); all.any) {
    const std::scoped_lock lock(all.mutex);
    const auto found = all.by_device.find({stream.device().kind, stream.device().index});
    if (found != all.by_device.end() && found->second) return found->second;
  }
  return default_memory_resource();
}

}  // namespace voxnear
