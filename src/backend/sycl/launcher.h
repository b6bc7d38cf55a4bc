#pragma once

#include <algorithm>
#include <cstdint>

#include "backend/sycl/intrinsics.h"
#include "backend/sycl/queue.h"
#include "core/context.h"

namespace voxnear::detail {

class Launcher {
 public:
  [[nodiscard]] SyclStream& stream() const { return stream_; }

 protected:
  explicit Launcher(Context& context) : stream_(SyclStream::of(context.stream())) {}

  template <class Body>
  void launch_each(const char* name, std::int64_t count, const Body& body) {
    for (std::int64_t first = 0; first < count; first += kMostItems) {
      const std::int64_t blocks =
          (std::min(kMostItems, count - first) + kEachThreads - 1) / kEachThreads;
      stream_.submit(name, [&](::sycl::handler& handler) {
        handler.parallel_for(range_of(blocks, kEachThreads), [=](::sycl::nd_item<1> item) {
          const std::int64_t i = first + static_cast<std::int64_t>(item.get_global_linear_id());
          if (i < count) body(i);
        });
      });
    }
  }

  template <int Threads, class Shared, int MinBlocks, class Body>
  void launch_blocks(const char* name, std::int64_t count, const Body& body) {
    struct alignas(std::max<std::size_t>(16, alignof(Shared))) Memory {
      std::byte bytes[sizeof(Shared)];
    };
    constexpr std::int64_t kMostBlocks = kMostItems / Threads;
    for (std::int64_t first = 0; first < count; first += kMostBlocks) {
      stream_.submit(name, [&](::sycl::handler& handler) {
        const ::sycl::local_accessor<Memory> memory(1, handler);
        handler.parallel_for(range_of(std::min(kMostBlocks, count - first), Threads),
                             [=](::sycl::nd_item<1> item) [[sycl::reqd_sub_group_size(32)]] {
                               body(Block(item, first, Threads),
                                    *reinterpret_cast<Shared*>(&memory[0]));
                             });
      });
    }
  }

 private:
  static constexpr int kEachThreads = 128;
  // DPC++ assumes that work-item ids fit in an int.
  static constexpr std::int64_t kMostItems = std::int64_t{1} << 30;

  static ::sycl::nd_range<1> range_of(std::int64_t blocks, int threads) {
    return {static_cast<std::size_t>(blocks * threads), static_cast<std::size_t>(threads)};
  }

  SyclStream& stream_;
};

}  // namespace voxnear::detail
