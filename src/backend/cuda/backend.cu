// CUDA's devices, streams and events.

#include <deque>
#include <mutex>
#include <optional>

#include "backend/cuda/memory.h"
#include "backend/cuda/status.h"
#include "core/backend.h"

namespace voxnear::detail {
namespace {

class CudaEvent final : public EventImpl {
 public:
  explicit CudaEvent(cudaStream_t stream) {
    check_cuda(cudaEventCreateWithFlags(&event_, cudaEventDisableTiming), "cudaEventCreate");
    const cudaError_t status = cudaEventRecord(event_, stream);
    if (status != cudaSuccess) cudaEventDestroy(event_);
    check_cuda(status, "cudaEventRecord");
  }
  CudaEvent(const CudaEvent&) = delete;
  CudaEvent& operator=(const CudaEvent&) = delete;
  ~CudaEvent() override { cudaEventDestroy(event_); }

  [[nodiscard]] DeviceKind kind() const override { return DeviceKind::cuda; }
  void* native_handle() override { return event_; }

  [[nodiscard]] bool done() const override {
    const OutsideCapture scope;
    const cudaError_t status = cudaEventQuery(event_);
    if (status == cudaErrorNotReady) return false;
    check_cuda(status, "cudaEventQuery");
    return true;
  }

  void synchronize() const override {
    const OutsideCapture scope;
    check_cuda(cudaEventSynchronize(event_), "cudaEventSynchronize");
  }

 private:
  cudaEvent_t event_ = nullptr;
};

/// What all streams of a device share. It is set up at first use, which creates the CUDA context.
struct DeviceState {
  std::once_flag once;
  std::optional<CudaMemory> memory;
  Stream default_stream;
  Stream service_stream;
};

class CudaStream final : public StreamImpl {
 public:
  CudaStream(int index, DeviceState& state, cudaStream_t handle, std::shared_ptr<const void> owner)
      : index_(index), state_(state), handle_(handle), owner_(std::move(owner)) {
    const OnDevice scope(index_);
    unsigned long long number = 0;
    if (handle_ != cudaStreamPerThread && !is_capturing()) {
      check_cuda(cudaStreamGetId(handle_, &number), "cudaStreamGetId");
      id_ = number;
    }
  }

  [[nodiscard]] Device device() const override { return Device::cuda(index_); }
  void* native_handle() override { return handle_; }

  // The per-thread handle never equals itself.
  [[nodiscard]] std::uint64_t id() const override {
    return per_thread() ? unique_stream_id() : id_;
  }

  [[nodiscard]] bool per_thread() const override { return handle_ == cudaStreamPerThread; }
  [[nodiscard]] bool durable() const override { return owner_ || is_legacy(); }
  [[nodiscard]] bool capturing() const override { return is_capturing(); }
  int enter() override { return OnDevice::enter(index_); }
  void leave(int previous) noexcept override { OnDevice::leave(index_, previous); }
  Stream service_stream() override { return state_.service_stream; }
  KeptResource& pool() override { return *state_.memory; }
  KeptResource& staging() override { return pinned_memory(); }

  void copy(void* destination, const void* source, std::size_t bytes) override {
    check_cuda(cudaMemcpyAsync(destination, source, bytes, cudaMemcpyDefault, handle_), "a copy");
  }

  void fetch(void* pinned, const void* source, std::size_t bytes) override {
    if (!fetch_by_kernel(pinned, source, bytes, handle_)) copy(pinned, source, bytes);
  }

  // A graph would replay a staged copy long after its pinned block had been reused.
  bool upload_directly(void* destination, const void* source, std::size_t bytes) override {
    if (bytes > kArgumentBytes && !is_capturing()) return false;
    upload_as_arguments(destination, source, bytes, handle_);
    return true;
  }

  void fill_bytes(void* destination, std::uint8_t value, std::size_t bytes) override {
    check_cuda(cudaMemsetAsync(destination, value, bytes, handle_), "a fill");
  }

  // An event inside a graph means nothing outside it. Objects must outlive the graphs that use
  // them.
  Event record() override {
    const OnDevice scope(index_);
    return is_capturing() ? Event() : Event(std::make_shared<CudaEvent>(handle_));
  }

  void wait(void* native_event) override {
    const OnDevice scope(index_);
    auto* event = static_cast<cudaEvent_t>(native_event);
    if (is_capturing()) {  // a graph cannot depend on earlier work, so that is finished now
      const OutsideCapture outside;
      check_cuda(cudaEventSynchronize(event), "cudaEventSynchronize");
    } else {
      check_cuda(cudaStreamWaitEvent(handle_, event), "cudaStreamWaitEvent");
    }
  }

  void synchronize() override {
    const OnDevice scope(index_);
    const OutsideCapture outside;
    check_cuda(cudaStreamSynchronize(handle_), "cudaStreamSynchronize");
  }

 private:
  [[nodiscard]] bool is_legacy() const { return handle_ == nullptr || handle_ == cudaStreamLegacy; }

  [[nodiscard]] bool is_capturing() const {
    if (is_legacy()) return false;
    cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
    check_cuda(cudaStreamIsCapturing(handle_, &status), "cudaStreamIsCapturing");
    return status != cudaStreamCaptureStatusNone;
  }

  int index_;
  DeviceState& state_;
  cudaStream_t handle_;
  std::shared_ptr<const void> owner_;
  std::uint64_t id_ = unique_stream_id();
};

int count_devices() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorInsufficientDriver) {
    throw DeviceError(
        text("there is no NVIDIA driver, or it is too old for CUDA ", CUDART_VERSION / 1000));
  }
  if (status == cudaErrorNoDevice || (status == cudaSuccess && count == 0)) {
    throw DeviceError("the NVIDIA driver found no GPU; check CUDA_VISIBLE_DEVICES");
  }
  check_cuda(status, "cudaGetDeviceCount");
  return count;
}

class CudaBackend final : public Backend {
 public:
  CudaBackend() : states_(count_devices()) {}

  [[nodiscard]] int device_count() const override { return static_cast<int>(states_.size()); }

  [[nodiscard]] std::string describe(int index) const override {
    cudaDeviceProp properties{};
    check_cuda(cudaGetDeviceProperties(&properties, index), "cudaGetDeviceProperties");
    return properties.name;
  }

  Stream default_stream(int index) override { return state(index).default_stream; }

  Stream create_stream(int index, Ordering /*ordering*/) override {
    return new_stream(index, state(index));
  }

  Stream wrap_stream(int index, void* handle, std::shared_ptr<const void> owner) override {
    if (handle == nullptr || handle == cudaStreamLegacy) return default_stream(index);
    return Stream(std::make_shared<CudaStream>(
        index, state(index), static_cast<cudaStream_t>(handle), std::move(owner)));
  }

 private:
  static Stream new_stream(int index, DeviceState& state) {
    const OnDevice scope(index);
    cudaStream_t handle = nullptr;
    check_cuda(cudaStreamCreateWithFlags(&handle, cudaStreamNonBlocking), "cudaStreamCreate");
    const std::shared_ptr<CUstream_st> owner(handle, cudaStreamDestroy);
    return Stream(std::make_shared<CudaStream>(index, state, handle, owner));
  }

  DeviceState& state(int index) {
    DeviceState& state = states_[index];
    std::call_once(state.once, [&] {
      const OnDevice scope(index);
      const OutsideCapture outside;
      state.memory.emplace(index);
      state.default_stream = Stream(std::make_shared<CudaStream>(index, state, nullptr, nullptr));
      state.service_stream = new_stream(index, state);
    });
    return state;
  }

  std::deque<DeviceState> states_;
};

}  // namespace
}  // namespace voxnear::detail

voxnear::detail::Backend* voxnear_open_backend() { return new voxnear::detail::CudaBackend(); }
