#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>

#include "backend/sycl/pending_work.h"
#include "backend/sycl/sycl_parts.h"
#include "core/backend.h"
#include "core/text.h"
#include "voxnear/error.h"

namespace voxnear::detail {

/// Runs `call`, turning SYCL's exceptions into ours.
template <class Call>
decltype(auto) guard_sycl(const char* what, const Call& call) {
  try {
    return call();
  } catch (const ::sycl::exception& error) {
    const std::string message = text("SYCL failed in ", what, ": ", error.what());
    if (error.code() == ::sycl::errc::memory_allocation) throw MemoryError(message);
    throw DeviceError(message);
  }
}

/// The pools of one device in one context.
struct SyclMemory;

/// A queue and the last event of our work on it. Every command depends on that event and replaces
/// it, so a stream is ordered whether its queue is or not.
class SyclStream final : public StreamImpl, public std::enable_shared_from_this<SyclStream> {
 public:
  SyclStream(int index, ::sycl::queue queue);

  static SyclStream& of(const Stream& stream) { return static_cast<SyclStream&>(*stream.impl()); }

  /// From now on the caller may submit to the queue too.
  void share_with_caller() { shares_order_ = queue_.is_in_order(); }

  /// Submits the command that `build(handler)` describes.
  template <class Build>
  void submit(const char* what, const Build& build) {
    const std::scoped_lock lock(mutex_);
    guard_sycl(what, [&] { submit_to(queue_, build); });
  }

  /// Runs a oneDPL algorithm without blocking. `start(queue)` returns its future.
  ///
  /// oneDPL waits on the host for the dependencies that it is given, and dropping its future frees
  /// or waits for its scratch. So it gets an in-order queue of its own behind our last event, and
  /// the future is kept until its work is done.
  template <class Start>
  void run_library(const char* what, const Start& start) {
    const std::scoped_lock lock(mutex_);
    guard_sycl(what, [&] {
      ::sycl::queue& queue = prepare_library_queue();
      const auto future = std::make_shared<decltype(start(queue))>(start(queue));
      pending_.add(future->event(), future);
      if (shares_order_) mark(queue_);
    });
  }

  [[nodiscard]] Device device() const override { return Device::sycl(index_); }
  void* native_handle() override;
  [[nodiscard]] std::uint64_t id() const override { return id_; }
  [[nodiscard]] bool has_float64() const override { return has_float64_; }
  Stream service_stream() override { return Stream(shared_from_this()); }
  KeptResource& pool() override;
  KeptResource& staging() override;
  void copy(void* destination, const void* source, std::size_t bytes) override;
  void fill_bytes(void* destination, std::uint8_t value, std::size_t bytes) override;
  Event record() override;
  void wait(void* native_event) override;
  void synchronize() override;

 private:
  template <class Build>
  void submit_to(::sycl::queue& queue, const Build& build) {
    pending_.add(queue.submit([&](::sycl::handler& handler) {
      if (const auto last = pending_.last()) handler.depends_on(*last);
      build(handler);
    }));
  }

  void mark(::sycl::queue& queue);
  ::sycl::queue& prepare_library_queue();

  int index_;
  ::sycl::queue queue_;
  SyclMemory& memory_;
  std::uint64_t id_ = unique_stream_id();
  bool has_float64_;
  // The queue is in order and the caller holds it, so its own work there is part of the stream.
  std::atomic<bool> shares_order_{false};

  std::mutex mutex_;
  std::optional<::sycl::queue> library_queue_;
  PendingWork pending_;
};

/// The handler of our own queues: a kernel's fault reaches the next call that waits.
void rethrow_first(const ::sycl::exception_list& errors);

}  // namespace voxnear::detail
