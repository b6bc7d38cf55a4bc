#include "voxnear/stream.h"

#include <atomic>

#include "core/backend.h"
#include "core/counters.h"
#include "voxnear/error.h"

namespace voxnear {

std::uint64_t detail::unique_stream_id() {
  // The top bit keeps these apart from the CUDA driver's own stream numbers.
  static std::atomic<std::uint64_t> next{std::uint64_t{1} << 63};
  return next++;
}

bool Event::done() const { return !impl_ || impl_->done(); }

void Event::synchronize() const {
  if (!impl_) return;
  ++detail::counters().waits;
  impl_->synchronize();
}

void* Event::native_handle() const { return impl_ ? impl_->native_handle() : nullptr; }

Stream Stream::of(Device device) {
  return detail::backend_for(device).default_stream(device.index);
}

Stream Stream::create(Device device, Ordering ordering) {
  return detail::backend_for(device).create_stream(device.index, ordering);
}

Stream Stream::cuda(void* handle, int device_index, std::shared_ptr<const void> owner) {
  return detail::backend_for(Device::cuda(device_index))
      .wrap_stream(device_index, handle, std::move(owner));
}

Stream Stream::sycl(const void* queue) {
  if (queue == nullptr) throw ValueError("queue must point to a sycl::queue, but is null");
  return detail::backend_for(Device::sycl()).wrap_stream(0, const_cast<void*>(queue), {});
}

Stream Stream::with_resource(std::shared_ptr<MemoryResource> resource) const {
  Stream stream(impl_);
  stream.resource_ = std::move(resource);
  return stream;
}

Device Stream::device() const { return impl_ ? impl_->device() : Device::cpu(); }

void* Stream::native_handle() const { return impl_ ? impl_->native_handle() : nullptr; }

Event Stream::record() const { return impl_ ? impl_->record() : Event(); }

void Stream::wait(const Event& event) const {
  if (event.impl() == nullptr) return;
  if (event.impl()->kind() == device().kind) {
    impl_->wait(event.native_handle());
  } else {
    event.synchronize();
  }
}

void Stream::wait_native(void* event) const {
  if (device().is_cpu()) throw ValueError("a CPU stream cannot wait for a device's event");
  impl_->wait(event);
}

void Stream::synchronize() const {
  if (device().is_cpu()) return;
  ++detail::counters().waits;
  impl_->synchronize();
}

}  // namespace voxnear
