// CUDA's devices, streams and events.

#include <algorithm>
#include <deque>
#include <mutex>
#include <vector>

#include "backend/cuda/current_device.h"
#include "backend/cuda/memory.h"
#include "backend/cuda/status.h"
#include "core/backend.h"

namespace voxnear::detail {
namespace {

/// A device's events that are not in use. Making and destroying one costs as much as recording it.
class SpareEvents {
 public:
  cudaEvent_t take() {
    cudaEvent_t event = nullptr;
    if (const std::scoped_lock lock(mutex_); !events_.empty()) {
      event = events_.back();
      events_.pop_back();
      return event;
    }
    check_cuda(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "cudaEventCreate");
    return event;
  }

  /// A stream that waits for the event keeps waiting for the same work, whatever is recorded later.
  void give_back(cudaEvent_t event) {
    const std::scoped_lock lock(mutex_);
    events_.push_back(event);
  }

 private:
  std::mutex mutex_;
  std::vector<cudaEvent_t> events_;
};

/// What all streams of a device share. It is set up at first use, which creates the CUDA context.
struct DeviceState {
  std::once_flag once;
  std::unique_ptr<KeptResource> memory;
  SpareEvents events;
  Stream default_stream;
  Stream service_stream;
};

class CudaEvent final : public EventImpl {
 public:
  CudaEvent(int index, SpareEvents& spares, cudaStream_t stream)
      : index_(index), spares_(spares), event_(spares.take()) {
    const cudaError_t status = cudaEventRecord(event_, stream);
    if (status != cudaSuccess) spares_.give_back(event_);
    check_cuda(status, "cudaEventRecord");
  }
  CudaEvent(const CudaEvent&) = delete;
  CudaEvent& operator=(const CudaEvent&) = delete;
  ~CudaEvent() override { spares_.give_back(event_); }

  [[nodiscard]] DeviceKind kind() const override { return DeviceKind::cuda; }
  void* native_handle() override { return event_; }

  [[nodiscard]] bool done() const override {
    const CurrentDevice scope(index_);
    const OutsideCapture outside;
    const cudaError_t status = cudaEventQuery(event_);
    if (status == cudaErrorNotReady) return false;
    check_cuda(status, "cudaEventQuery");
    return true;
  }

  void synchronize() const override {
    const CurrentDevice scope(index_);
    const OutsideCapture outside;
    check_cuda(cudaEventSynchronize(event_), "cudaEventSynchronize");
  }

 private:
  int index_;
  SpareEvents& spares_;
  cudaEvent_t event_;
};

class CudaStream final : public StreamImpl {
 public:
  CudaStream(int index, DeviceState& state, cudaStream_t handle, std::shared_ptr<const void> owner)
      : index_(index), state_(state), handle_(handle), owner_(std::move(owner)) {
    const CurrentDevice scope(index_);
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
  int enter() override { return CurrentDevice::enter(index_); }
  void leave(int previous) noexcept override { CurrentDevice::leave(index_, previous); }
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
    const CurrentDevice scope(index_);
    return is_capturing() ? Event()
                          : Event(std::make_shared<CudaEvent>(index_, state_.events, handle_));
  }

  void wait(void* native_event) override {
    const CurrentDevice scope(index_);
    auto* event = static_cast<cudaEvent_t>(native_event);
    if (is_capturing()) {  // a graph cannot depend on earlier work, so that is finished now
      const OutsideCapture outside;
      check_cuda(cudaEventSynchronize(event), "cudaEventSynchronize");
    } else {
      check_cuda(cudaStreamWaitEvent(handle_, event), "cudaStreamWaitEvent");
    }
  }

  void synchronize() override {
    const CurrentDevice scope(index_);
    const OutsideCapture outside;
    check_cuda(cudaStreamSynchronize(handle_), "cudaStreamSynchronize");
  }

 private:
  [[nodiscard]] bool is_legacy() const { return handle_ == nullptr || handle_ == cudaStreamLegacy; }

  [[nodiscard]] bool is_capturing() const {
    if (is_legacy()) return false;
    const CurrentDevice scope(index_);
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

std::string name_of_gpu(int index) {
  cudaDeviceProp properties{};
  check_cuda(cudaGetDeviceProperties(&properties, index), "cudaGetDeviceProperties");
  return properties.name;
}

/// Refuses a GPU that is older than all the code in this library. The driver can compile for a
/// newer one.
void check_architecture(int index) {
  constexpr int kOldestBuilt = std::min({__CUDA_ARCH_LIST__}) / 10;
  constexpr int kOldestSupported = 75;
  int major = 0;
  int minor = 0;
  check_cuda(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, index), "a query");
  check_cuda(cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, index), "a query");
  const int own = 10 * major + minor;
  if (own >= kOldestBuilt) return;
  throw DeviceError(text(
      Device::cuda(index), " is not usable: the ", name_of_gpu(index), " is sm_", own, ", and ",
      own < kOldestSupported ? text("voxnear needs sm_", kOldestSupported, " or later")
                             : text("this voxnear was built for sm_", kOldestBuilt,
                                    " and later; build it with CUDAARCHS=", own)));
}

class CudaBackend final : public Backend {
 public:
  CudaBackend() : states_(count_devices()) {}

  [[nodiscard]] int device_count() const override { return static_cast<int>(states_.size()); }

  [[nodiscard]] std::string describe(int index) const override {
    check_architecture(index);
    return name_of_gpu(index);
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
    const CurrentDevice scope(index);
    cudaStream_t handle = nullptr;
    check_cuda(cudaStreamCreateWithFlags(&handle, cudaStreamNonBlocking), "cudaStreamCreate");
    const std::shared_ptr<CUstream_st> owner(handle, [index](cudaStream_t stream) {
      try {
        const CurrentDevice again(index);
        cudaStreamDestroy(stream);
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the device is lost, or we exit.
      }
    });
    return Stream(std::make_shared<CudaStream>(index, state, handle, owner));
  }

  DeviceState& state(int index) {
    DeviceState& state = states_[index];
    std::call_once(state.once, [&] {
      check_architecture(index);
      const CurrentDevice scope(index);
      const OutsideCapture outside;
      state.memory = device_memory(index);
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
