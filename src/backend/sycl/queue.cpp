#include "backend/sycl/queue.h"

#include <algorithm>
#include <list>

#include "core/pool.h"

namespace voxnear::detail {

struct SyclMemory {
  SyclMemory(const ::sycl::context& context, const ::sycl::device& device)
      : context(context),
        device(device),
        on_device(acquire(::sycl::usm::alloc::device), give_back(), Pool::FirstUser::stream),
        pinned(acquire(::sycl::usm::alloc::host), give_back(), Pool::FirstUser::host) {}

  [[nodiscard]] std::function<void*(std::size_t)> acquire(::sycl::usm::alloc kind) const {
    return [this, kind](std::size_t bytes) {
      return ::sycl::aligned_alloc(MemoryResource::kAlignment, bytes, device, context, kind);
    };
  }

  [[nodiscard]] std::function<void(void*)> give_back() const {
    return [this](void* data) { ::sycl::free(data, context); };
  }

  ::sycl::context context;
  ::sycl::device device;
  Pool on_device;
  Pool pinned;
};

namespace {

class SyclEvent final : public EventImpl {
 public:
  explicit SyclEvent(::sycl::event event) : event_(std::move(event)) {}

  [[nodiscard]] DeviceKind kind() const override { return DeviceKind::sycl; }
  void* native_handle() override { return &event_; }

  [[nodiscard]] bool done() const override {
    return guard_sycl("an event query", [&] { return is_done(event_); });
  }

  void synchronize() const override {
    guard_sycl("a wait", [&] { ::sycl::event(event_).wait_and_throw(); });
  }

 private:
  ::sycl::event event_;
};

// Never destroyed: the SYCL runtime may be gone by the time that static objects are.
SyclMemory& memory_of(const ::sycl::queue& queue) {
  static auto& mutex = *new std::mutex();
  static auto& all = *new std::list<SyclMemory>();
  const std::scoped_lock lock(mutex);
  const auto found = std::ranges::find_if(all, [&](const SyclMemory& memory) {
    return memory.context == queue.get_context() && memory.device == queue.get_device();
  });
  return found != all.end() ? *found : all.emplace_back(queue.get_context(), queue.get_device());
}

}  // namespace

void rethrow_first(const ::sycl::exception_list& errors) {
  if (errors.size() > 0) std::rethrow_exception(*errors.begin());
}

SyclStream::SyclStream(int index, ::sycl::queue queue)
    : index_(index),
      queue_(std::move(queue)),
      memory_(memory_of(queue_)),
      has_float64_(queue_.get_device().has(::sycl::aspect::fp64)) {}

// Makes the last event one of `queue`, through a command that does nothing. DPC++'s barriers would
// do the same, but block the host while a host task is among the dependencies.
void SyclStream::mark(::sycl::queue& queue) {
  if (PendingWork::exiting()) {
    queue.wait();
    return;
  }
  submit_to(queue, [](::sycl::handler& handler) { handler.single_task([] {}); });
}

::sycl::queue& SyclStream::prepare_library_queue() {
  pending_.forget_finished();
  if (!library_queue_) {
    library_queue_.emplace(queue_.get_context(), queue_.get_device(), rethrow_first,
                           ::sycl::property::queue::in_order());
  }
  if (shares_order_) mark(queue_);
  mark(*library_queue_);
  return *library_queue_;
}

void* SyclStream::native_handle() {
  share_with_caller();
  return &queue_;
}

KeptResource& SyclStream::pool() { return memory_.on_device; }
KeptResource& SyclStream::staging() { return memory_.pinned; }

void SyclStream::copy(void* destination, const void* source, std::size_t bytes) {
  submit("a copy", [&](::sycl::handler& handler) { handler.memcpy(destination, source, bytes); });
}

void SyclStream::fill_bytes(void* destination, std::uint8_t value, std::size_t bytes) {
  submit("a fill", [&](::sycl::handler& handler) { handler.memset(destination, value, bytes); });
}

Event SyclStream::record() {
  const std::scoped_lock lock(mutex_);
  if (shares_order_) guard_sycl("an event", [&] { mark(queue_); });
  const auto last = pending_.last();
  return last ? Event(std::make_shared<SyclEvent>(*last)) : Event();
}

void SyclStream::wait(void* native_event) {
  auto& event = *static_cast<::sycl::event*>(native_event);
  if (PendingWork::exiting()) {
    guard_sycl("a wait", [&] { event.wait(); });
    return;
  }
  submit("a dependency", [&](::sycl::handler& handler) {
    handler.depends_on(event);
    handler.single_task([] {});
  });
}

void SyclStream::synchronize() {
  if (const Event last = record(); last.impl() != nullptr) last.impl()->synchronize();
  guard_sycl("a wait", [&] { pending_.forget_finished(); });
}

}  // namespace voxnear::detail
