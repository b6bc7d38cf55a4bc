#pragma once

#include <algorithm>
#include <cstddef>

#include "voxnear/memory.h"

namespace voxnear::benchmarks {

/// The built-in resource, with a count of the bytes in use.
struct MeasuredResource final : MemoryResource {
  void* allocate(std::size_t bytes, const Stream& stream) override {
    peak = std::max(peak, live += bytes);
    return default_memory_resource()->allocate(bytes, stream);
  }
  void deallocate(void* data, std::size_t bytes, const Stream& stream) noexcept override {
    live -= bytes;
    default_memory_resource()->deallocate(data, bytes, stream);
  }

  std::size_t live = 0;
  std::size_t peak = 0;
};

}  // namespace voxnear::benchmarks
