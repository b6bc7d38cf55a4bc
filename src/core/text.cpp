#include "core/text.h"

#include <cstdio>

namespace voxnear::detail {

std::string describe_bytes(double bytes) {
  constexpr std::array kUnits{"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  std::array<char, 128> line{};
  double scaled = bytes / 1024;
  std::size_t unit = 0;
  for (; scaled >= 1024 && unit + 1 < kUnits.size(); ++unit) scaled /= 1024;
  std::snprintf(line.data(), line.size(), "%.1f %s (%.0f bytes)", scaled, kUnits[unit], bytes);
  return line.data();
}

}  // namespace voxnear::detail
