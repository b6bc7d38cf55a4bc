#pragma once

/// Marks a function that both host code and kernels may call.
#ifdef __CUDACC__
#define VOXNEAR_HOST_DEVICE __host__ __device__
#else
#define VOXNEAR_HOST_DEVICE
#endif
