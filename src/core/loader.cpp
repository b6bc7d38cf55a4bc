// Finds and opens the back ends' shared libraries, which lie beside libvoxnear.

#include "core/loader.h"

#include <dlfcn.h>

#include <array>
#include <filesystem>
#include <mutex>

#include "core/backend.h"
#include "core/text.h"
#include "voxnear/error.h"

namespace voxnear::detail {
namespace {

struct Plugin {
  const char* label;
  const char* file;
  const char* how_to_build;
  const char* how_to_load;
};

constexpr Plugin kCuda{"CUDA", "libvoxnear_cuda.so", "build it with nvcc on PATH",
                       "reinstall voxnear"};
constexpr Plugin kSycl{
    "SYCL", "libvoxnear_sycl.so", "build it with VOXNEAR_SYCL_ROOT set to a DPC++ toolchain",
    "set LD_LIBRARY_PATH to the lib folder of the SYCL runtime before the program starts"};

struct Slot {
  std::once_flag once;
  Backend* backend = nullptr;
  decltype(&voxnear_current_device) current_device = nullptr;
  std::string failure;
};

std::filesystem::path library_folder() {
  Dl_info info{};
  if (dladdr(&kCuda, &info) == 0 || info.dli_fname == nullptr) return {};
  std::error_code ignored;
  return std::filesystem::absolute(info.dli_fname, ignored).parent_path();
}

// Resolved at start-up: the loader may have been given a path relative to the working directory.
const std::filesystem::path kLibraryFolder = library_folder();

void open(const Plugin& plugin, Slot& slot) {
  const std::filesystem::path path = kLibraryFolder / plugin.file;
  std::error_code ignored;
  if (!std::filesystem::exists(path, ignored)) {
    throw DeviceError(text("this voxnear was built without the ", plugin.label, " back end; ",
                           plugin.how_to_build));
  }
  // Never closed: arrays and streams may hold the library's objects until the process ends.
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = library != nullptr ? dlsym(library, "voxnear_open_backend") : nullptr;
  if (entry == nullptr) {
    throw DeviceError(text("the ", plugin.label, " back end did not load (", dlerror(), "); ",
                           plugin.how_to_load));
  }
  slot.backend = reinterpret_cast<decltype(&voxnear_open_backend)>(entry)();
  slot.current_device =
      reinterpret_cast<decltype(slot.current_device)>(dlsym(library, "voxnear_current_device"));
}

const Slot& load(DeviceKind kind) {
  static auto& slots = *new std::array<Slot, 2>();
  const bool is_cuda = kind == DeviceKind::cuda;
  Slot& slot = slots[is_cuda ? 0 : 1];
  std::call_once(slot.once, [&] {
    try {
      open(is_cuda ? kCuda : kSycl, slot);
    } catch (const DeviceError& error) {
      slot.failure = error.what();
    }
  });
  return slot;
}

}  // namespace

int current_cuda_device() {
  const Slot& slot = load(DeviceKind::cuda);
  return slot.current_device != nullptr ? slot.current_device() : 0;
}

Backend& backend_for(Device device) {
  Backend* backend = &cpu_backend();
  if (!device.is_cpu()) {
    const Slot& slot = load(device.kind);
    if (slot.backend == nullptr) throw DeviceError(text(device, " is not usable: ", slot.failure));
    backend = slot.backend;
  }
  if (device.index < 0 || device.index >= backend->device_count()) {
    throw DeviceError(text(device, " is not usable: the last device of its kind is ",
                           Device{device.kind, backend->device_count() - 1}));
  }
  return *backend;
}

}  // namespace voxnear::detail

namespace voxnear {

std::vector<Device> devices() {
  std::vector<Device> found{Device::cpu()};
  for (const DeviceKind kind : {DeviceKind::cuda, DeviceKind::sycl}) {
    const detail::Backend* backend = detail::load(kind).backend;
    const int count = backend != nullptr ? backend->device_count() : 0;
    for (int index = 0; index < count; ++index) {
      try {
        static_cast<void>(backend->describe(index));
        found.push_back({kind, index});
      } catch (const DeviceError&) {  // NOLINT(bugprone-empty-catch): `describe` says why not.
      }
    }
  }
  return found;
}

}  // namespace voxnear
