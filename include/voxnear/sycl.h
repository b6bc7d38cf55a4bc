#pragma once

// Typed hand-over of SYCL queues and events. The only public header that needs a SYCL compiler.

#include <sycl/sycl.hpp>
#include <vector>

#include "voxnear/stream.h"

namespace voxnear {

/// Orders the stream's later calls after `events`.
inline void depend_on(const Stream& stream, std::vector<::sycl::event> events) {
  for (::sycl::event& event : events) stream.wait_native(&event);
}

/// A stream that submits to `queue`, in order or not, and allocates in the queue's context.
/// Its calls run one after another, the first after `dependencies`.
inline Stream make_stream(const ::sycl::queue& queue,
                          std::vector<::sycl::event> dependencies = {}) {
  Stream stream = Stream::sycl(&queue);
  depend_on(stream, std::move(dependencies));
  return stream;
}

/// The event that completes when every call made on the stream so far has.
inline ::sycl::event last_event(const Stream& stream) {
  const Event event = stream.record();
  const auto* native = static_cast<const ::sycl::event*>(event.native_handle());
  return native != nullptr ? *native : ::sycl::event();
}

}  // namespace voxnear
