#pragma once
#include <cstdlib>
namespace voxnear::detail {
inline int knob(const char* n, int d = 0) {
  const char* v = std::getenv(n);
  return v ? std::atoi(v) : d;
}
}  // namespace voxnear::detail
