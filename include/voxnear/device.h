#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "voxnear/export.h"

namespace voxnear {

enum class DeviceKind : std::uint8_t { cpu, cuda, sycl };

/// Where data lives and work runs.
struct VOXNEAR_API Device {
  DeviceKind kind = DeviceKind::cpu;
  int index = 0;

  static constexpr Device cpu() { return {}; }
  static constexpr Device cuda(int index = 0) { return {DeviceKind::cuda, index}; }
  static constexpr Device sycl(int index = 0) { return {DeviceKind::sycl, index}; }

  /// Reads "cpu", "cuda", "cuda:1" or "sycl:0". "cuda" alone is this thread's current CUDA
  /// device. The device need not be present.
  static Device parse(std::string_view name);

  /// The inverse of `parse`.
  [[nodiscard]] std::string name() const;
  [[nodiscard]] constexpr bool is_cpu() const { return kind == DeviceKind::cpu; }

  friend constexpr bool operator==(Device, Device) = default;
};

/// Every usable device, the CPU first. Loads the back ends that can load.
VOXNEAR_API std::vector<Device> devices();

/// The hardware's own name. Throws a `DeviceError` that says why if the device is not usable.
VOXNEAR_API std::string describe(Device device);

/// Bounds the threads of each CPU call. 0 restores the default, one for each core that the process
/// may use. A larger count acts as that many.
VOXNEAR_API void set_num_threads(int count);

/// The most threads that a CPU call uses.
VOXNEAR_API int get_num_threads();

}  // namespace voxnear
