#pragma once

// What a back end gives the core: devices, streams, events and copies. Kernels reach the core
// through `Op` instead (core/op.h).

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "voxnear/memory.h"
#include "voxnear/stream.h"

namespace voxnear::detail {

class VOXNEAR_API EventImpl {
 public:
  virtual ~EventImpl() = default;
  [[nodiscard]] virtual DeviceKind kind() const = 0;
  [[nodiscard]] virtual bool done() const = 0;
  virtual void synchronize() const = 0;
  [[nodiscard]] virtual void* native_handle() = 0;
};

/// A memory resource that keeps freed memory.
class VOXNEAR_API KeptResource : public MemoryResource {
 public:
  /// Returns the unused part to the system.
  virtual void release() = 0;
};

class VOXNEAR_API StreamImpl {
 public:
  virtual ~StreamImpl() = default;

  [[nodiscard]] virtual Device device() const = 0;
  [[nodiscard]] virtual void* native_handle() = 0;

  /// Equal for two streams only if work on one is ordered with work on the other.
  [[nodiscard]] virtual std::uint64_t id() const = 0;

  /// Whether the handle is certain to be valid for as long as this object lives.
  [[nodiscard]] virtual bool durable() const { return true; }

  /// Whether the handle means another stream on each thread.
  [[nodiscard]] virtual bool per_thread() const { return false; }

  /// Whether work is being recorded into a graph rather than run.
  [[nodiscard]] virtual bool capturing() const { return false; }

  [[nodiscard]] virtual bool has_float64() const { return true; }

  /// Makes the stream's device current on this thread, and returns what `leave` needs to undo that.
  virtual int enter() { return 0; }
  virtual void leave(int /*previous*/) noexcept {}

  /// A durable stream on the same memory that is never captured and runs none of the caller's work.
  /// Memory whose own stream may be gone is freed and read there.
  [[nodiscard]] virtual Stream service_stream() = 0;

  /// The built-in pool of device memory. Two streams can use each other's memory only if they have
  /// the same one.
  [[nodiscard]] virtual KeptResource& pool() = 0;

  /// Pinned host memory. The host may write to a block as soon as it is allocated.
  [[nodiscard]] virtual KeptResource& staging() = 0;

  /// Copies between device or pinned memory, in stream order.
  virtual void copy(void* destination, const void* source, std::size_t bytes) = 0;

  /// The same from the device to pinned memory.
  virtual void fetch(void* pinned, const void* source, std::size_t bytes) {
    copy(pinned, source, bytes);
  }

  /// Copies pageable host memory to the device if that is possible without staging it.
  virtual bool upload_directly(void* /*destination*/, const void* /*source*/,
                               std::size_t /*bytes*/) {
    return false;
  }

  virtual void fill_bytes(void* destination, std::uint8_t value, std::size_t bytes) = 0;
  [[nodiscard]] virtual Event record() = 0;
  virtual void wait(void* native_event) = 0;
  virtual void synchronize() = 0;
};

class VOXNEAR_API Backend {
 public:
  virtual ~Backend() = default;

  /// At least 1: a back end with no device throws a `DeviceError` when it is opened.
  [[nodiscard]] virtual int device_count() const = 0;
  [[nodiscard]] virtual std::string describe(int index) const = 0;
  [[nodiscard]] virtual Stream default_stream(int index) = 0;
  [[nodiscard]] virtual Stream create_stream(int index, Ordering ordering) = 0;
  [[nodiscard]] virtual Stream wrap_stream(int index, void* handle,
                                           std::shared_ptr<const void> owner) = 0;
};

/// The back end of `device`, loaded at first use. Throws a `DeviceError` that says why if it cannot
/// load or has no such device.
VOXNEAR_API Backend& backend_for(Device device);

/// The built-in back end.
Backend& cpu_backend();

/// A number for `StreamImpl::id` that no other stream has.
VOXNEAR_API std::uint64_t unique_stream_id();

/// The resource that calls on this stream allocate from.
std::shared_ptr<MemoryResource> resource_for(const Stream& stream);

/// Keeps a stream's device current for a scope.
class DeviceScope {
 public:
  explicit DeviceScope(StreamImpl& stream) : stream_(stream), previous_(stream.enter()) {}
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope() { stream_.leave(previous_); }

 private:
  StreamImpl& stream_;
  int previous_;
};

}  // namespace voxnear::detail

/// The entry point of a back end's shared library. The back end lives until the process ends.
extern "C" VOXNEAR_API voxnear::detail::Backend* voxnear_open_backend();
