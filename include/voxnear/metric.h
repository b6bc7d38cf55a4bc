#pragma once

#include <cstdint>

namespace voxnear {

/// How distance is measured: Euclidean, the sum of absolute differences, or the largest of them.
enum class Metric : std::uint8_t { l2, l1, linf };

}  // namespace voxnear
