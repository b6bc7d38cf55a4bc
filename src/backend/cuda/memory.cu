#include <algorithm>
#include <cstring>

#include "backend/cuda/memory.h"
#include "backend/cuda/status.h"

namespace voxnear::detail {
namespace {

template <std::size_t Bytes>
struct Arguments {
  unsigned char bytes[Bytes];
};

template <std::size_t Bytes>
__global__ void write_arguments(const __grid_constant__ Arguments<Bytes> source,
                                unsigned char* destination, unsigned bytes) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < bytes) destination[i] = source.bytes[i];
}

template <std::size_t Bytes>
void launch_arguments(unsigned char* destination, const unsigned char* source, unsigned bytes,
                      cudaStream_t stream) {
  Arguments<Bytes> arguments{};
  std::memcpy(arguments.bytes, source, bytes);
  // Small blocks: lanes that read different arguments take turns, so spread them out.
  constexpr unsigned kThreads = 64;
  write_arguments<<<(bytes + kThreads - 1) / kThreads, kThreads, 0, stream>>>(arguments,
                                                                              destination, bytes);
  check_cuda(cudaGetLastError(), "upload");
}

__global__ void copy_words(unsigned* destination, const unsigned* source, unsigned words) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < words) destination[i] = source[i];
}

cudaStream_t handle_of(const Stream& stream) {
  return static_cast<cudaStream_t>(stream.native_handle());
}

/// `data`, or null if the allocation that ended with `status` found no room.
void* if_allocated(cudaError_t status, void* data, const char* what) {
  if (status == cudaErrorMemoryAllocation) {
    static_cast<void>(cudaGetLastError());
    return nullptr;
  }
  check_cuda(status, what);
  return data;
}

class DriverPool final : public KeptResource {
 public:
  explicit DriverPool(int device_index) {
    cudaMemPoolProps properties{};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location = {cudaMemLocationTypeDevice, device_index};
    check_cuda(cudaMemPoolCreate(&pool_, &properties), "cudaMemPoolCreate");
    std::uint64_t keep_all = UINT64_MAX;
    check_cuda(cudaMemPoolSetAttribute(pool_, cudaMemPoolAttrReleaseThreshold, &keep_all),
               "cudaMemPoolSetAttribute");
  }

  void* allocate(std::size_t bytes, const Stream& stream) override {
    const OutsideCapture scope;
    void* data = nullptr;
    const cudaError_t status = cudaMallocFromPoolAsync(&data, bytes, pool_, handle_of(stream));
    return if_allocated(status, data, "cudaMallocFromPoolAsync");
  }

  void deallocate(void* data, std::size_t /*bytes*/, const Stream& stream) noexcept override {
    const OutsideCapture scope;
    // It fails only if the device is lost or the process is ending.
    if (cudaFreeAsync(data, handle_of(stream)) != cudaSuccess) {
      static_cast<void>(cudaGetLastError());
    }
  }

  void release() override { check_cuda(cudaMemPoolTrimTo(pool_, 0), "cudaMemPoolTrimTo"); }

 private:
  cudaMemPool_t pool_ = nullptr;
};

class OwnPool final : public KeptResource {
 public:
  // A graph would use its blocks at every replay, long after the pool had handed them on.
  void* allocate(std::size_t bytes, const Stream& stream) override {
    if (!stream.impl()->capturing()) return pool_.allocate(bytes, stream);
    throw DeviceError(text(stream.device(), " has no memory pools, so a call can be captured in a ",
                           "graph only with PyTorch's allocator or a memory resource of your own"));
  }

  void deallocate(void* data, std::size_t bytes, const Stream& stream) noexcept override {
    pool_.deallocate(data, bytes, stream);
  }

  void release() override { pool_.release(); }

 private:
  static void* acquire(std::size_t bytes) {
    const OutsideCapture scope;
    void* data = nullptr;
    const cudaError_t status = cudaMalloc(&data, bytes);
    return if_allocated(status, data, "cudaMalloc");
  }

  static void give_back(void* data) {
    const OutsideCapture scope;
    cudaFree(data);
  }

  Pool pool_{acquire, give_back, Pool::FirstUser::stream};
};

}  // namespace

std::unique_ptr<KeptResource> device_memory(int device_index) {
  int has_pools = 0;
  check_cuda(cudaDeviceGetAttribute(&has_pools, cudaDevAttrMemoryPoolsSupported, device_index),
             "a query");
  if (has_pools != 0) return std::make_unique<DriverPool>(device_index);
  return std::make_unique<OwnPool>();
}

Pool& pinned_memory() {
  const auto acquire = [](std::size_t bytes) -> void* {
    const OutsideCapture scope;
    void* data = nullptr;
    if (cudaHostAlloc(&data, bytes, cudaHostAllocPortable) == cudaSuccess) return data;
    static_cast<void>(cudaGetLastError());
    return nullptr;
  };
  const auto give_back = [](void* data) {
    const OutsideCapture scope;
    cudaFreeHost(data);
  };
  static auto& pool = *new Pool(acquire, give_back, Pool::FirstUser::host);
  return pool;
}

void upload_as_arguments(void* destination, const void* source, std::size_t bytes,
                         cudaStream_t stream) {
  constexpr std::size_t kFew = 256;  // a launch costs more the more arguments it has
  for (std::size_t done = 0; done < bytes; done += kArgumentBytes) {
    const auto piece = static_cast<unsigned>(std::min(kArgumentBytes, bytes - done));
    const auto launch = piece <= kFew ? launch_arguments<kFew> : launch_arguments<kArgumentBytes>;
    launch(static_cast<unsigned char*>(destination) + done,
           static_cast<const unsigned char*>(source) + done, piece, stream);
  }
}

bool fetch_by_kernel(void* pinned, const void* source, std::size_t bytes, cudaStream_t stream) {
  constexpr std::size_t kMostBytes = std::size_t{64} << 10;
  constexpr unsigned kThreads = 256;
  const bool aligned = (reinterpret_cast<std::uintptr_t>(source) | bytes) % sizeof(unsigned) == 0;
  if (bytes > kMostBytes || !aligned) return false;
  const auto words = static_cast<unsigned>(bytes / sizeof(unsigned));
  copy_words<<<(words + kThreads - 1) / kThreads, kThreads, 0, stream>>>(
      static_cast<unsigned*>(pinned), static_cast<const unsigned*>(source), words);
  check_cuda(cudaGetLastError(), "download");
  return true;
}

}  // namespace voxnear::detail
