#pragma once

#include <cstddef>
#include <memory>

#include "voxnear/device.h"
#include "voxnear/export.h"
#include "voxnear/stream.h"

namespace voxnear {

/// The source of all device memory. Implementations must be thread-safe.
class VOXNEAR_API MemoryResource {
 public:
  /// Every allocation is aligned to at least this many bytes.
  static constexpr std::size_t kAlignment = 64;

  MemoryResource() = default;
  MemoryResource(const MemoryResource&) = delete;
  MemoryResource& operator=(const MemoryResource&) = delete;
  virtual ~MemoryResource() = default;

  /// Uninitialised memory on the stream's device, usable by the stream's later work. `bytes` is
  /// never 0. Failure is null, `std::bad_alloc` or `MemoryError`.
  virtual void* allocate(std::size_t bytes, const Stream& stream) = 0;

  /// Takes memory back once the stream's earlier work is done. The stream is on the same device as
  /// the one that allocated, but need not be the same.
  virtual void deallocate(void* data, std::size_t bytes, const Stream& stream) noexcept = 0;
};

/// The built-in resource: for each device, a pool that keeps freed memory for later calls.
VOXNEAR_API std::shared_ptr<MemoryResource> default_memory_resource();

/// Sets the resource for calls on `device` whose stream names none. Null restores the built-in one.
/// Memory already handed out goes back to the resource that it came from.
VOXNEAR_API void set_memory_resource(Device device, std::shared_ptr<MemoryResource> resource);

/// Returns the built-in pool's unused memory to the system.
VOXNEAR_API void release_memory(Device device);

}  // namespace voxnear
