#include "support/resources.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>

#include "core/backend.h"
#include "voxnear/error.h"

namespace voxnear::testing {

void* WatchedResource::allocate(std::size_t bytes, const Stream& stream) {
  const std::scoped_lock lock(mutex_);
  if (allocations_++ == failing_) return nullptr;
  void* data = default_memory_resource()->allocate(bytes, stream);
  if (data == nullptr) return nullptr;
  if (std::getenv("VOXNEAR_TEST_NO_JUNK") == nullptr) {
    stream.impl()->fill_bytes(data, static_cast<std::uint8_t>(0xA5 + 61 * allocations_), bytes);
  }
  live_[data] = bytes;
  live_bytes_ += bytes;
  peak_bytes_ = std::max(peak_bytes_, live_bytes_);
  return data;
}

void WatchedResource::deallocate(void* data, std::size_t bytes, const Stream& stream) noexcept {
  const std::scoped_lock lock(mutex_);
  const auto found = live_.find(data);
  ASSERT_TRUE(found != live_.end() && found->second == bytes)
      << "freed a block that was not allocated so";
  live_.erase(found);
  live_bytes_ -= bytes;
  default_memory_resource()->deallocate(data, bytes, stream);
}

void expect_survives_every_allocation_failure(const Stream& stream,
                                              const std::function<void(const Stream&)>& call,
                                              const std::function<void()>& check_unchanged) {
  for (std::int64_t n = 0;; ++n) {
    const auto resource = std::make_shared<WatchedResource>();
    resource->fail_at(n);
    try {
      call(stream.with_resource(resource));
      EXPECT_GT(n, 0) << "the call never allocated";
      EXPECT_EQ(resource->allocations(), n) << "the call hid a failed allocation";
      return;
    } catch (const MemoryError&) {
      EXPECT_EQ(resource->live_bytes(), 0) << "leaked when allocation " << n << " failed";
      if (check_unchanged) check_unchanged();
    }
  }
}

}  // namespace voxnear::testing
