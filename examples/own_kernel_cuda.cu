// Looks voxels and keys up from a CUDA kernel of your own, on a stream of your own.

#include <cuda_runtime.h>

#include "own_kernel.h"

__global__ void for_each_cell(LookUp body, int count) {
  const int x = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
  if (x < count) body(x);
}

int main() try {
  cudaStream_t handle = nullptr;
  if (const cudaError_t status = cudaStreamCreate(&handle); status != cudaSuccess) {
    std::cout << "skipped: " << cudaGetErrorString(status) << '\n';
    return 77;
  }
  const bool right =
      look_up_in_own_kernel(voxnear::Stream::cuda(handle), [&](LookUp body, int count) {
        for_each_cell<<<(count + 127) / 128, 128, 0, handle>>>(body, count);
      });
  cudaStreamDestroy(handle);
  return right ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
