#pragma once

#include "voxnear/export.h"

namespace voxnear::detail {

/// Where phases are reported. The CUDA back end gives one, for the NVTX domain "voxnear".
struct Profiler {
  void (*begin)(const char* name);
  void (*end)();
};

/// `profiler` must live until the process ends.
VOXNEAR_API void set_profiler(const Profiler& profiler);

/// A named range in profilers, for a scope: a public call, a stretch of a driver, or a launch.
class VOXNEAR_API Phase {
 public:
  explicit Phase(const char* name);
  Phase(const Phase&) = delete;
  Phase& operator=(const Phase&) = delete;
  ~Phase();

 private:
  const Profiler* profiler_;
};

}  // namespace voxnear::detail
