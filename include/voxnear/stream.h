#pragma once

#include <cstdint>
#include <memory>

#include "voxnear/device.h"
#include "voxnear/export.h"

namespace voxnear {

class MemoryResource;

namespace detail {
class EventImpl;
class StreamImpl;
}  // namespace detail

/// A point in a stream's work. A default-constructed event has always passed.
class VOXNEAR_API Event {
 public:
  Event() = default;
  explicit Event(std::shared_ptr<detail::EventImpl> impl) : impl_(std::move(impl)) {}

  /// Whether the work before the event has finished. Never waits.
  [[nodiscard]] bool done() const;

  /// Blocks until it has.
  void synchronize() const;

  /// A `cudaEvent_t`, a `sycl::event*`, or null for an event that has always passed.
  [[nodiscard]] void* native_handle() const;

  [[nodiscard]] detail::EventImpl* impl() const { return impl_.get(); }

 private:
  std::shared_ptr<detail::EventImpl> impl_;
};

/// Whether a new SYCL queue may reorder its commands. voxnear's own calls keep their order on both.
enum class Ordering : std::uint8_t { in_order, out_of_order };

/// An ordered sequence of work on one device, and optionally the memory resource for that work.
/// Copies refer to the same sequence. A default-constructed stream stands for the default stream
/// of whichever device a call runs on. CPU calls finish before they return.
class VOXNEAR_API Stream {
 public:
  Stream() = default;
  explicit Stream(std::shared_ptr<detail::StreamImpl> impl) : impl_(std::move(impl)) {}

  /// The device's default stream.
  static Stream of(Device device);

  /// A new stream, destroyed with its last copy.
  static Stream create(Device device, Ordering ordering = Ordering::in_order);

  /// The caller's `cudaStream_t`. `owner`, if given, keeps the handle valid while it is held.
  /// Without one, result arrays must be dropped before the handle is destroyed, because they are
  /// freed in its order; indexes, grids and tables may outlive it.
  static Stream cuda(void* handle, int device_index = 0, std::shared_ptr<const void> owner = {});

  /// A copy of the `sycl::queue` that `queue` points to. `voxnear/sycl.h` has a typed form.
  static Stream sycl(const void* queue);

  /// The same sequence of work, taking its device memory from `resource`.
  [[nodiscard]] Stream with_resource(std::shared_ptr<MemoryResource> resource) const;

  /// The stream's device; the CPU for a default-constructed stream.
  [[nodiscard]] Device device() const;

  /// A `cudaStream_t`, a `sycl::queue*`, or null on the CPU.
  [[nodiscard]] void* native_handle() const;

  /// An event after all work so far.
  [[nodiscard]] Event record() const;

  /// Orders later work after `event`. The host waits only if the event is of another back end.
  void wait(const Event& event) const;

  /// Orders later work after the caller's `cudaEvent_t` or `sycl::event*`.
  void wait_native(void* event) const;

  /// Blocks until all work so far has finished.
  void synchronize() const;

  [[nodiscard]] const std::shared_ptr<MemoryResource>& resource() const { return resource_; }
  [[nodiscard]] detail::StreamImpl* impl() const { return impl_.get(); }

 private:
  std::shared_ptr<detail::StreamImpl> impl_;
  std::shared_ptr<MemoryResource> resource_;
};

}  // namespace voxnear
