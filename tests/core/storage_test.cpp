// Moments that a real device cannot be made to show, on a device that only takes notes.

#include <cstring>
#include <functional>
#include <utility>

#include "core/context.h"
#include "support/targets.h"

namespace voxnear::testing {
namespace {

using detail::Context;

class NotedEvent final : public detail::EventImpl {
 public:
  explicit NotedEvent(int launches) : launches_(launches) {}

  [[nodiscard]] DeviceKind kind() const override { return DeviceKind::cuda; }
  [[nodiscard]] bool done() const override { return false; }
  void synchronize() const override {}
  void* native_handle() override { return &launches_; }

 private:
  int launches_;
};

class HostMemory final : public detail::KeptResource {
 public:
  void* allocate(std::size_t bytes, const Stream& /*stream*/) override {
    return exhausted ? nullptr : operator new(bytes);
  }
  void deallocate(void* data, std::size_t /*bytes*/, const Stream& /*stream*/) noexcept override {
    operator delete(data);
  }
  void release() override {}

  bool exhausted = false;
};

class NotingStream final : public detail::StreamImpl {
 public:
  explicit NotingStream(HostMemory& memory) : memory_(memory) {}

  [[nodiscard]] Device device() const override { return Device::cuda(); }
  void* native_handle() override { return is_default ? nullptr : this; }
  [[nodiscard]] std::uint64_t id() const override { return id_; }
  Stream service_stream() override { return {}; }
  detail::KeptResource& pool() override { return memory_; }
  detail::KeptResource& staging() override { return memory_; }
  void fill_bytes(void* /*to*/, std::uint8_t /*value*/, std::size_t /*bytes*/) override {}
  void synchronize() override {}

  void copy(void* to, const void* from, std::size_t bytes) override {
    std::memcpy(to, from, bytes);
    ++launches;
  }

  Event record() override {
    ++events;
    Event event(std::make_shared<NotedEvent>(launches));
    if (after_next_record) std::exchange(after_next_record, nullptr)();
    return event;
  }

  void wait(void* event) override { awaited = std::max(awaited, *static_cast<int*>(event)); }

  bool is_default = false;
  int events = 0;
  int launches = 0;
  int awaited = 0;  ///< of another stream's launches
  std::function<void()> after_next_record;

 private:
  HostMemory& memory_;
  std::uint64_t id_ = detail::unique_stream_id();
};

TEST(SharedStorage, AWriteWaitsForTwoThreadsThatOvertookEachOtherOnOneStream) {
  HostMemory memory;
  const auto reader = std::make_shared<NotingStream>(memory);
  const auto writer = std::make_shared<NotingStream>(memory);
  const Array<int> shared = Context(Device::cuda(), Stream(writer)).allocate<int>(2);
  const auto write = [&] { Context(Device::cuda(), Stream(writer)).writes(shared); };
  const auto read = [&] {
    Context context(Device::cuda(), Stream(reader));
    context.reads(shared);
    context.copy(shared.data() + 1, shared.data(), 1);
  };
  write();
  reader->after_next_record = read;  // a whole call, as another thread may make just then
  read();
  write();
  EXPECT_EQ(writer->awaited, 2);
}

TEST(SharedStorage, ReadsOnTheDefaultStreamTakeAnEventOnlyWhenAnotherStreamWrites) {
  HostMemory memory;
  const auto home = std::make_shared<NotingStream>(memory);
  const auto writer = std::make_shared<NotingStream>(memory);
  home->is_default = true;
  const Array<int> shared = Context(Device::cuda(), Stream(home)).allocate<int>(2);
  Context(Device::cuda(), Stream(home)).writes(shared);
  for (int turn = 0; turn < 3; ++turn) {
    Context context(Device::cuda(), Stream(home));
    context.reads(shared);
    context.copy(shared.data() + 1, shared.data(), 1);
  }
  EXPECT_EQ(home->events, 1);
  Context(Device::cuda(), Stream(writer)).writes(shared);
  EXPECT_EQ(writer->awaited, 3);
}

TEST(Staging, TransfersWorkWhenNoMemoryCanBePinned) {
  HostMemory memory;
  Context context(Device::cuda(), Stream(std::make_shared<NotingStream>(memory)));
  const std::vector<int> values{3, 1, 4};
  const Array<int> on_device = context.allocate<int>(3);
  memory.exhausted = true;
  context.upload(on_device.data(), values.data(), sizeof(int) * values.size());
  EXPECT_EQ(context.download(on_device.data(), 3), values);
}

}  // namespace
}  // namespace voxnear::testing
