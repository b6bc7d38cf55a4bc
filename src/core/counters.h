#pragma once

#include <cstdint>

#include "voxnear/export.h"

namespace voxnear::detail {

/// What this thread has asked of devices so far. Tests assert on these instead of on time.
struct Counters {
  /// Kernels, fills and copies. A library scan or sort counts as one.
  std::int64_t launches = 0;
  /// Times that the host blocked on a device. Reading a CPU result back counts too, so that the
  /// number is the same on every device.
  std::int64_t waits = 0;
};

VOXNEAR_API Counters& counters();

}  // namespace voxnear::detail
