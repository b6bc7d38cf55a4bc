#pragma once

#include <cuda_runtime_api.h>

#include "core/text.h"
#include "voxnear/error.h"

namespace voxnear::detail {

/// Throws the error that fits a failed CUDA call, and clears it so that later calls can succeed.
inline void check_cuda(cudaError_t status, const char* what) {
  if (status == cudaSuccess) return;
  static_cast<void>(cudaGetLastError());
  const std::string message = text("CUDA failed in ", what, ": ", cudaGetErrorString(status));
  if (status == cudaErrorMemoryAllocation) throw MemoryError(message);
  throw DeviceError(message);
}

/// Lets this thread make calls that are not part of any graph while some stream is being captured.
/// In the default mode they would fail, and spoil the capture.
class OutsideCapture {
 public:
  OutsideCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }
  OutsideCapture(const OutsideCapture&) = delete;
  OutsideCapture& operator=(const OutsideCapture&) = delete;
  ~OutsideCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

}  // namespace voxnear::detail
