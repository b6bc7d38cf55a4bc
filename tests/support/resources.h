#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <mutex>

#include "voxnear/memory.h"

namespace voxnear::testing {

/// The built-in resource, watched. It fills each new block with junk, so that a read of memory that
/// nothing wrote shows in the result, and it can fail on purpose.
class WatchedResource final : public MemoryResource {
 public:
  void* allocate(std::size_t bytes, const Stream& stream) override;
  void deallocate(void* data, std::size_t bytes, const Stream& stream) noexcept override;

  /// Makes the n-th allocation from now fail, counting from 0. A negative n fails none.
  void fail_at(std::int64_t n) { failing_ = n < 0 ? -1 : allocations_ + n; }

  /// Starts a new peak from the bytes now in use.
  void reset_peak() { peak_bytes_ = live_bytes_; }

  [[nodiscard]] std::int64_t allocations() const { return allocations_; }
  [[nodiscard]] std::size_t live_bytes() const { return live_bytes_; }
  [[nodiscard]] std::size_t peak_bytes() const { return peak_bytes_; }

 private:
  std::mutex mutex_;
  std::map<void*, std::size_t> live_;
  std::int64_t allocations_ = 0;
  std::int64_t failing_ = -1;
  std::size_t live_bytes_ = 0;
  std::size_t peak_bytes_ = 0;
};

/// Refuses what a device with 1 GiB would.
class SmallResource final : public MemoryResource {
 public:
  void* allocate(std::size_t bytes, const Stream& stream) override {
    return bytes > (1U << 30) ? nullptr : default_memory_resource()->allocate(bytes, stream);
  }
  void deallocate(void* data, std::size_t bytes, const Stream& stream) noexcept override {
    default_memory_resource()->deallocate(data, bytes, stream);
  }
};

/// Runs `call` with its first allocation failing, then its second, and so on until it succeeds.
/// Expects a `MemoryError` and no leak each time, and then runs `check_unchanged`, if given.
void expect_survives_every_allocation_failure(const Stream& stream,
                                              const std::function<void(const Stream&)>& call,
                                              const std::function<void()>& check_unchanged = {});

}  // namespace voxnear::testing
