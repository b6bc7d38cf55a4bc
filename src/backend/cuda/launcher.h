#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <cstdint>

#include "backend/cuda/intrinsics.h"
#include "backend/cuda/status.h"
#include "core/context.h"
#include "core/phase.h"

namespace voxnear::detail {

inline constexpr int kEachThreads = 256;
inline constexpr std::size_t kStaticSharedLimit = std::size_t{48} << 10;

template <class Body>
__global__ void __launch_bounds__(kEachThreads)
    each_kernel(const __grid_constant__ Body body, std::int64_t count) {
  const std::int64_t i = std::int64_t{blockIdx.x} * kEachThreads + threadIdx.x;
  if (i < count) body(i);
}

/// `wanted` blocks, or as many as a multiprocessor of the architecture being compiled can hold.
constexpr int resident_blocks(int threads, int wanted) {
#if __CUDA_ARCH__ == 750
  return std::min({wanted, 16, 1024 / threads});
#elif __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ == 1000 || __CUDA_ARCH__ == 1030
  return std::min({wanted, 32, 2048 / threads});
#else
  return std::min({wanted, 16, 1536 / threads});
#endif
}

template <int Threads, class Shared, int MinBlocks, class Body>
__global__ void __launch_bounds__(Threads, resident_blocks(Threads, MinBlocks))
    block_kernel(const __grid_constant__ Body body) {
  if constexpr (sizeof(Shared) <= kStaticSharedLimit) {
    alignas(Shared) alignas(16) __shared__ std::byte fixed[sizeof(Shared)];
    body(Block(blockIdx.x, Threads), *reinterpret_cast<Shared*>(fixed));
  } else {
    extern __shared__ __align__(128) std::byte dynamic[];
    body(Block(blockIdx.x, Threads), *reinterpret_cast<Shared*>(dynamic));
  }
}

class Launcher {
 public:
  [[nodiscard]] cudaStream_t stream() const { return stream_; }

 protected:
  explicit Launcher(Context& context)
      : stream_(static_cast<cudaStream_t>(context.stream().native_handle())) {}

  template <class Body>
  void launch_each(const char* name, std::int64_t count, const Body& body) {
    const Phase phase(name);
    const unsigned blocks = grid_size(name, (count + kEachThreads - 1) / kEachThreads);
    each_kernel<<<blocks, kEachThreads, 0, stream_>>>(body, count);
    check_cuda(cudaGetLastError(), name);
  }

  template <int Threads, class Shared, int MinBlocks, class Body>
  void launch_blocks(const char* name, std::int64_t count, const Body& body) {
    const Phase phase(name);
    constexpr int kDynamic = sizeof(Shared) <= kStaticSharedLimit ? 0 : sizeof(Shared);
    const auto kernel = block_kernel<Threads, Shared, MinBlocks, Body>;
    if constexpr (kDynamic > 0) {
      check_cuda(
          cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, kDynamic),
          name);
    }
    kernel<<<grid_size(name, count), Threads, kDynamic, stream_>>>(body);
    check_cuda(cudaGetLastError(), name);
  }

 private:
  static unsigned grid_size(const char* name, std::int64_t blocks) {
    if (blocks > INT32_MAX) {
      throw ValueError(text("the input is too large: '", name, "' needs ", blocks,
                            " blocks, and CUDA allows ", INT32_MAX));
    }
    return static_cast<unsigned>(blocks);
  }

  cudaStream_t stream_;
};

}  // namespace voxnear::detail
