// SYCL's devices: those that have what the kernels need, GPUs first.

#include "core/backend.h"

#include <algorithm>
#include <sycl/platform.hpp>
#include <vector>

#include "backend/sycl/queue.h"

namespace voxnear::detail {
namespace {

constexpr const char* kNeeds =
    "sub-groups of 32, device and host USM, 64-bit atomics and subnormal floats";

// SYCL lets a device flush subnormal floats to zero, and its results would differ from the others'.
bool can_run_kernels(const ::sycl::device& device) {
  const auto sizes = device.get_info<::sycl::info::device::sub_group_sizes>();
  const auto floats = device.get_info<::sycl::info::device::single_fp_config>();
  return std::ranges::count(sizes, 32) > 0 &&
         std::ranges::count(floats, ::sycl::info::fp_config::denorm) > 0 &&
         device.has(::sycl::aspect::usm_device_allocations) &&
         device.has(::sycl::aspect::usm_host_allocations) && device.has(::sycl::aspect::atomic64);
}

std::vector<::sycl::device> find_devices() {
  std::vector<::sycl::device> devices = ::sycl::device::get_devices();
  if (devices.empty()) {
    throw DeviceError(
        "the SYCL runtime found no device; set LD_LIBRARY_PATH to the runtime's lib folder before "
        "the program starts (its CPU device vanishes if another libstdc++ or oneTBB loads first), "
        "and check ONEAPI_DEVICE_SELECTOR");
  }
  std::erase_if(devices, [](const ::sycl::device& device) { return !can_run_kernels(device); });
  if (devices.empty()) {
    throw DeviceError(text("no SYCL device has ", kNeeds,
                           "; set LD_LIBRARY_PATH to the runtime's lib folder, and check "
                           "ONEAPI_DEVICE_SELECTOR"));
  }
  // Level Zero lists a GPU before OpenCL does, as in PyTorch's numbering of XPU devices.
  std::ranges::stable_sort(devices, {}, [](const ::sycl::device& device) {
    return std::pair(!device.is_gpu(),
                     device.get_backend() != ::sycl::backend::ext_oneapi_level_zero);
  });
  return devices;
}

class SyclBackend final : public Backend {
 public:
  SyclBackend()
      : devices_(guard_sycl("the search for devices", find_devices)), defaults_(devices_.size()) {}

  [[nodiscard]] int device_count() const override { return static_cast<int>(devices_.size()); }

  [[nodiscard]] std::string describe(int index) const override {
    const ::sycl::device& device = devices_[index];
    // The command line goes by this remark when it picks a default.
    return device.get_info<::sycl::info::device::name>() + (device.is_gpu() ? "" : " (not a GPU)");
  }

  Stream default_stream(int index) override {
    const std::scoped_lock lock(mutex_);
    if (defaults_[index].impl() == nullptr)
      defaults_[index] = create_stream(index, Ordering::in_order);
    return defaults_[index];
  }

  Stream create_stream(int index, Ordering ordering) override {
    return guard_sycl("the creation of a queue", [&] {
      const auto properties = ordering == Ordering::in_order
                                  ? ::sycl::property_list(::sycl::property::queue::in_order())
                                  : ::sycl::property_list();
      return Stream(std::make_shared<SyclStream>(
          index, ::sycl::queue(devices_[index], rethrow_first, properties)));
    });
  }

  Stream wrap_stream(int /*index*/, void* handle, std::shared_ptr<const void> /*owner*/) override {
    const auto& queue = *static_cast<const ::sycl::queue*>(handle);
    const auto found = std::ranges::find(devices_, queue.get_device());
    if (found == devices_.end()) {
      throw DeviceError(text("the queue's device, ",
                             queue.get_device().get_info<::sycl::info::device::name>(),
                             ", is not one of voxnear's: it needs a root device with ", kNeeds));
    }
    auto stream = std::make_shared<SyclStream>(static_cast<int>(found - devices_.begin()), queue);
    stream->share_with_caller();
    return Stream(std::move(stream));
  }

 private:
  std::vector<::sycl::device> devices_;
  std::mutex mutex_;
  std::vector<Stream> defaults_;
};

}  // namespace
}  // namespace voxnear::detail

voxnear::detail::Backend* voxnear_open_backend() { return new voxnear::detail::SyclBackend(); }
