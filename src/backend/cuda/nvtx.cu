// Reports phases as NVTX ranges, in a domain of our own so that profilers can filter by it.

#include <nvtx3/nvToolsExt.h>

#include "core/phase.h"

namespace voxnear::detail {
namespace {

nvtxDomainHandle_t domain() {
  static nvtxDomainHandle_t handle = nvtxDomainCreateA("voxnear");
  return handle;
}

void begin_range(const char* name) {
  nvtxEventAttributes_t range{};
  range.version = NVTX_VERSION;
  range.size = NVTX_EVENT_ATTRIB_STRUCT_SIZE;
  range.messageType = NVTX_MESSAGE_TYPE_ASCII;
  range.message.ascii = name;
  nvtxDomainRangePushEx(domain(), &range);
}

void end_range() { nvtxDomainRangePop(domain()); }

constexpr Profiler kNvtx{begin_range, end_range};

const struct Registration {
  Registration() { set_profiler(kNvtx); }
} registration;

}  // namespace
}  // namespace voxnear::detail
