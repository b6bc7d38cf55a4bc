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

}  // namespace

CudaMemory::CudaMemory(int device_index) {
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location = {cudaMemLocationTypeDevice, device_index};
  check_cuda(cudaMemPoolCreate(&pool_, &properties), "cudaMemPoolCreate");
  std::uint64_t keep_all = UINT64_MAX;
  check_cuda(cudaMemPoolSetAttribute(pool_, cudaMemPoolAttrReleaseThreshold, &keep_all),
             "cudaMemPoolSetAttribute");
}

void* CudaMemory::allocate(std::size_t bytes, const Stream& stream) {
  const OutsideCapture scope;
  void* data = nullptr;
  const cudaError_t status = cudaMallocFromPoolAsync(
      &data, bytes, pool_, static_cast<cudaStream_t>(stream.native_handle()));
  if (status == cudaErrorMemoryAllocation) {
    static_cast<void>(cudaGetLastError());
    return nullptr;
  }
  check_cuda(status, "cudaMallocFromPoolAsync");
  return data;
}

void CudaMemory::deallocate(void* data, std::size_t /*bytes*/, const Stream& stream) noexcept {
  const OutsideCapture scope;
  // It fails only if the device is lost or the process is ending.
  if (cudaFreeAsync(data, static_cast<cudaStream_t>(stream.native_handle())) != cudaSuccess) {
    static_cast<void>(cudaGetLastError());
  }
}

void CudaMemory::release() { check_cuda(cudaMemPoolTrimTo(pool_, 0), "cudaMemPoolTrimTo"); }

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
