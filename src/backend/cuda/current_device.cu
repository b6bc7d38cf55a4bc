#include <cuda.h>

#include <algorithm>

#include "backend/cuda/current_device.h"
#include "backend/cuda/status.h"
#include "core/loader.h"

namespace voxnear::detail {
namespace {

constexpr int kNone = -1;

/// Through the runtime, since a link to the driver would keep this library from loading without
/// one.
template <class Function>
Function* find_in_driver(const char* name) {
  void* function = nullptr;
#if CUDART_VERSION >= 12050
  check_cuda(cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault), name);
#else
  check_cuda(cudaGetDriverEntryPoint(name, &function, cudaEnableDefault), name);
#endif
  if (function == nullptr) throw DeviceError(text("the NVIDIA driver lacks ", name));
  return reinterpret_cast<Function*>(function);
}

struct Driver {
  decltype(&cuCtxGetCurrent) get = find_in_driver<decltype(cuCtxGetCurrent)>("cuCtxGetCurrent");
  decltype(&cuCtxSetCurrent) set = find_in_driver<decltype(cuCtxSetCurrent)>("cuCtxSetCurrent");
};

const Driver& driver() {
  static const Driver functions;
  return functions;
}

int device_of_thread() {
  CUcontext context = nullptr;
  if (driver().get(&context) != CUDA_SUCCESS || context == nullptr) return kNone;
  int index = 0;
  check_cuda(cudaGetDevice(&index), "cudaGetDevice");
  return index;
}

}  // namespace

int CurrentDevice::enter(int index) {
  const int previous = device_of_thread();
  if (previous != index) check_cuda(cudaSetDevice(index), "cudaSetDevice");
  return previous;
}

// NOLINTNEXTLINE(bugprone-exception-escape): `enter` has found the driver's functions.
void CurrentDevice::leave(int index, int previous) noexcept {
  // To the runtime, no context means device 0, so that one may stay.
  if (std::max(previous, 0) == index) return;
  if (previous == kNone) {
    driver().set(nullptr);
  } else {
    cudaSetDevice(previous);
  }
}

}  // namespace voxnear::detail

int voxnear_current_device() { return std::max(voxnear::detail::device_of_thread(), 0); }
