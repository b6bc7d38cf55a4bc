#pragma once

#include <cstddef>
#include <memory>
#include <new>

#include "voxnear/memory.h"

namespace voxnear::testing {

/// A valid file may expand active tiles to any size, so large blocks are refused. The others are
/// the sanitizer's own, which a pool would hide from it.
class CappedMemory final : public MemoryResource {
 public:
  void* allocate(std::size_t bytes, const Stream& /*stream*/) override {
    return bytes > kLargest ? nullptr : ::operator new(bytes, std::align_val_t{kAlignment});
  }

  void deallocate(void* data, std::size_t /*bytes*/, const Stream& /*stream*/) noexcept override {
    ::operator delete(data, std::align_val_t{kAlignment});
  }

  static void install() {
    set_num_threads(1);
    set_memory_resource(Device::cpu(), std::make_shared<CappedMemory>());
  }

 private:
  static constexpr std::size_t kLargest = std::size_t{8} << 20;
};

}  // namespace voxnear::testing
