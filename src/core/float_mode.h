#pragma once

#include <cstdint>

namespace voxnear::detail {

/// For a scope, this thread rounds to nearest, keeps subnormal numbers and traps nothing, as GPU
/// kernels do. A caller may have chosen otherwise, as with `torch.set_flush_denormal` or a library
/// built with -ffast-math, and that would change results.
class StandardFloats {
 public:
  StandardFloats();
  StandardFloats(const StandardFloats&) = delete;
  StandardFloats& operator=(const StandardFloats&) = delete;
  ~StandardFloats();

 private:
  std::uint64_t saved_ = 0;
};

}  // namespace voxnear::detail
