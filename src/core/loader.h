#pragma once

#include "voxnear/export.h"

namespace voxnear::detail {

/// The CUDA device that is current on this thread: 0 if none is, or if CUDA is not usable.
int current_cuda_device();

}  // namespace voxnear::detail

/// Exported by the CUDA back end, where `current_cuda_device` finds it by name.
extern "C" VOXNEAR_API int voxnear_current_device();
