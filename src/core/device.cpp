#include "voxnear/device.h"

#include <charconv>

#include "core/backend.h"
#include "core/loader.h"
#include "core/text.h"
#include "voxnear/error.h"

namespace voxnear {

using detail::text;

Device Device::parse(std::string_view name) {
  if (name == "cpu") return cpu();
  const std::string_view kind = name.substr(0, name.find(':'));
  int index = 0;
  bool valid = kind == "cuda" || kind == "sycl";
  if (valid && kind.size() < name.size()) {
    const char* end = name.data() + name.size();
    const auto parsed = std::from_chars(&name[kind.size()] + 1, end, index);
    valid = parsed.ec == std::errc() && parsed.ptr == end && index >= 0;
  }
  if (!valid) {
    throw ValueError(text("device must be 'cpu', 'cuda:N' or 'sycl:N', but is '", name, "'"));
  }
  if (name == "cuda") return cuda(detail::current_cuda_device());
  return kind == "cuda" ? cuda(index) : sycl(index);
}

std::string Device::name() const {
  return is_cpu() ? "cpu" : text(kind == DeviceKind::cuda ? "cuda:" : "sycl:", index);
}

std::string describe(Device device) { return detail::backend_for(device).describe(device.index); }

}  // namespace voxnear
