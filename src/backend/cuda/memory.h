#pragma once

#include <cuda_runtime_api.h>

#include "core/backend.h"
#include "core/pool.h"

namespace voxnear::detail {

/// The built-in memory of a device, which must be current. It is a CUDA pool of our own that never
/// shrinks by itself, orders reuse across streams, and turns into graph nodes during a capture.
/// Many virtual GPUs have no such pools. There it is a `Pool`, which cannot serve a capture.
std::unique_ptr<KeptResource> device_memory(int device_index);

/// Pinned host memory that every device can reach.
Pool& pinned_memory();

/// Writes host bytes to the device as a kernel's arguments. That is quicker than a copy for a few
/// bytes, and a graph keeps them by value.
void upload_as_arguments(void* destination, const void* source, std::size_t bytes,
                         cudaStream_t stream);

/// The most bytes that one such launch carries.
inline constexpr std::size_t kArgumentBytes = 4000;

/// Writes a few words straight into pinned memory, which arrives about 4 us sooner than a copy
/// does. Returns false, and does nothing, for anything else.
bool fetch_by_kernel(void* pinned, const void* source, std::size_t bytes, cudaStream_t stream);

}  // namespace voxnear::detail
