#pragma once

#include <mutex>

#include "voxnear/export.h"

namespace voxnear::detail {

/// A mutex that `fork` takes first, so that a child never inherits it locked. It is meant for
/// globals: it must live until the process ends, and no other may be locked while it is held.
class VOXNEAR_API ForkSafeMutex : public std::mutex {
 public:
  ForkSafeMutex();
};

}  // namespace voxnear::detail
