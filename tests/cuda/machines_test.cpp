// The back end on machines that we do not have. This program is linked with the back end's own
// sources, and defines the runtime's functions that they call, after CUDA's documents: it needs no
// GPU, and shows which calls are made, not that a real driver accepts them.

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <cstring>
#include <set>

#include "core/context.h"
#include "core/loader.h"
#include "support/targets.h"

namespace {

constexpr int kNoDevice = -1;

struct Machine {
  int major = 99;
  int minor = 0;
  bool has_pools = true;
  bool capturing = false;
  int current = kNoDevice;  ///< whose context this thread has
  std::set<int> contexts;
  int blocks = 0;
  int allocations = 0;
} machine;

/// Like nearly all of the runtime's functions, falls back on device 0 and makes its context.
cudaError_t use_context() {
  if (machine.current == kNoDevice) machine.current = 0;
  machine.contexts.insert(machine.current);
  return cudaSuccess;
}

template <class Handle>
cudaError_t create(Handle* handle) {
  *handle = reinterpret_cast<Handle>(&machine);
  return use_context();
}

CUresult get_context(CUcontext* context) {
  *context = machine.current == kNoDevice ? nullptr : reinterpret_cast<CUcontext>(&machine);
  return CUDA_SUCCESS;
}

CUresult set_context(CUcontext context) {
  if (context == nullptr) machine.current = kNoDevice;
  return CUDA_SUCCESS;
}

cudaError_t find_function(const char* name, void** function) {
  *function = std::strcmp(name, "cuCtxGetCurrent") == 0 ? reinterpret_cast<void*>(get_context)
                                                        : reinterpret_cast<void*>(set_context);
  return cudaSuccess;
}

}  // namespace

#if CUDART_VERSION >= 12050
cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned,
                                             unsigned long long, cudaDriverEntryPointQueryResult*) {
#else
cudaError_t cudaGetDriverEntryPoint(const char* name, void** function, unsigned long long,
                                    cudaDriverEntryPointQueryResult*) {
#endif
  return find_function(name, function);
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = 2;
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* index) {
  *index = std::max(machine.current, 0);
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int index) {
  machine.current = index;
  return use_context();
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int) {
  std::strcpy(properties->name, "Test GPU");
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
  *value = attribute == cudaDevAttrComputeCapabilityMajor   ? machine.major
           : attribute == cudaDevAttrComputeCapabilityMinor ? machine.minor
                                                            : static_cast<int>(machine.has_pools);
  return cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t, cudaStreamCaptureStatus* status) {
  *status = machine.capturing ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
  return use_context();
}

cudaError_t cudaStreamGetId(cudaStream_t, unsigned long long* id) {
  static unsigned long long next = 0;
  *id = ++next;
  return use_context();
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps*) {
  return machine.has_pools ? create(pool) : cudaErrorNotSupported;
}

cudaError_t cudaMalloc(void** data, std::size_t bytes) {
  if (bytes >> 40 != 0) return cudaErrorMemoryAllocation;
  ++machine.blocks;
  ++machine.allocations;
  return create(data);
}

cudaError_t cudaFree(void*) {
  --machine.blocks;
  return use_context();
}

cudaError_t cudaMallocFromPoolAsync(void** data, std::size_t, cudaMemPool_t, cudaStream_t) {
  return create(data);
}

cudaError_t cudaFreeAsync(void*, cudaStream_t) { return use_context(); }
cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t, cudaMemPoolAttr, void*) { return use_context(); }
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) { return create(stream); }
cudaError_t cudaStreamDestroy(cudaStream_t) { return use_context(); }
cudaError_t cudaStreamSynchronize(cudaStream_t) { return use_context(); }
cudaError_t cudaStreamWaitEvent(cudaStream_t, cudaEvent_t, unsigned) { return use_context(); }
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) { return create(event); }
cudaError_t cudaEventRecord(cudaEvent_t, cudaStream_t) { return use_context(); }
cudaError_t cudaEventQuery(cudaEvent_t) { return use_context(); }
cudaError_t cudaEventSynchronize(cudaEvent_t) { return use_context(); }
cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode*) { return use_context(); }
cudaError_t cudaGetLastError() { return cudaSuccess; }

namespace voxnear::testing {
namespace {

using detail::Context;
using ::testing::ElementsAre;

class Machines : public ::testing::Test {
 protected:
  Machines() { machine = {}; }

  /// The back end that is linked into this program, not the library's.
  detail::Backend& backend() const { return *backend_; }

  /// An object's life on two streams.
  void work_on(int index) const {
    const Device device = Device::cuda(index);
    const Stream first = backend().default_stream(index);
    const Stream second = backend().create_stream(index, Ordering::in_order);
    const Array<int> shared = Context(device, second).allocate<int>(10);
    Context(device, second).writes(shared);
    Context(device, first).reads(shared);
    EXPECT_TRUE(second.record().done());
    second.record().synchronize();
    second.synchronize();
  }

 private:
  detail::Backend* backend_ = voxnear_open_backend();
};

TEST_F(Machines, WorkOnTheSecondGpuMakesNoContextOnTheFirst) {
  work_on(1);
  EXPECT_THAT(machine.contexts, ElementsAre(1));
  EXPECT_EQ(voxnear_current_device(), 0);
}

TEST_F(Machines, TheCallersDeviceIsCurrentBeforeAndAfterWorkOnAnother) {
  cudaSetDevice(1);
  EXPECT_EQ(voxnear_current_device(), 1);
  work_on(0);
  EXPECT_EQ(machine.current, 1);
}

TEST_F(Machines, AGpuWithoutPoolsKeepsItsBlocksItself) {
  machine.has_pools = false;
  const Stream stream = backend().create_stream(0, Ordering::in_order);
  Context context(Device::cuda(0), stream);
  for (int call = 0; call < 3; ++call) static_cast<void>(context.allocate<int>(1000));
  EXPECT_EQ(machine.allocations, 1);
  stream.impl()->pool().release();
  EXPECT_EQ(machine.blocks, 0);
  EXPECT_ERROR(context.allocate<int>(std::int64_t{1} << 40), MemoryError, "out of memory");
  machine.capturing = true;
  EXPECT_ERROR(context.allocate<int>(1), DeviceError, "cuda:0 has no memory pools");
}

TEST_F(Machines, AGpuThatIsTooOldIsRefusedByName) {
  machine.major = 6;
  machine.minor = 1;
  const char* words = "cuda:1 is not usable: the Test GPU is sm_61, and voxnear needs sm_75";
  EXPECT_ERROR(backend().describe(1), DeviceError, words);
  EXPECT_ERROR(backend().default_stream(1), DeviceError, words);
  EXPECT_TRUE(machine.contexts.empty());
}

}  // namespace
}  // namespace voxnear::testing
