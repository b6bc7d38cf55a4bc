#pragma once

#include <cstdint>

#include "backend/cpu/intrinsics.h"
#include "backend/cpu/threads.h"
#include "core/context.h"

namespace voxnear::detail {

class Launcher {
 protected:
  explicit Launcher(Context& /*context*/) {}

  template <class Body>
  void launch_each(const char* /*name*/, std::int64_t count, const Body& body) {
    parallel_ranges(count, kItemGrain, [&](std::int64_t begin, std::int64_t end) {
      const Body own = body;  // a local copy lets the captures stay in registers across stores
      for (std::int64_t i = begin; i < end; ++i) own(i);
    });
  }

  template <int Threads, class Shared, int MinBlocks, class Body>
  void launch_blocks(const char* /*name*/, std::int64_t count, const Body& body) {
    parallel_ranges(count, kBlockGrain, [&](std::int64_t begin, std::int64_t end) {
      const Body own = body;
      Shared shared;
      for (std::int64_t i = begin; i < end; ++i) own(Block(i), shared);
    });
  }

 private:
  // Waking a worker costs some microseconds, which is about this much light work.
  static constexpr std::int64_t kItemGrain = 2048;
  static constexpr std::int64_t kBlockGrain = 8;
};

}  // namespace voxnear::detail
