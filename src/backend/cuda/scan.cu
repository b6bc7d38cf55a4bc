#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>

#include <cub/device/device_scan.cuh>

#include "backend/cuda/cub_call.h"

namespace voxnear::detail {
namespace {

// The input widened and followed by a zero, so that one pass also writes the total.
template <class In, class Out>
struct Padded {
  __host__ __device__ Out operator()(std::int64_t i) const { return i < count ? Out{in[i]} : 0; }

  const In* in;
  std::int64_t count;
};

}  // namespace

template <class In, class Out>
void Executor::exclusive_scan(const In* in, Out* out, std::int64_t count) {
  const auto padded = thrust::make_transform_iterator(thrust::counting_iterator<std::int64_t>(0),
                                                      Padded<In, Out>{in, count});
  call_cub(context_, "scan", [&](void* scratch, std::size_t& bytes) {
    return cub::DeviceScan::ExclusiveSum(scratch, bytes, padded, out, count + 1, stream());
  });
}

VOXNEAR_INSTANTIATE_SCANS

}  // namespace voxnear::detail
