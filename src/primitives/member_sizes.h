#pragma once

// What the host can learn about the sizes of a batch's members.

#include <cstdint>
#include <vector>

#include "primitives/splits.h"

namespace voxnear::detail {

/// The rows of the largest member; all rows if the splits went unchecked.
VOXNEAR_API std::int64_t largest_member(const Splits& splits);

/// The `[B + 1]` offsets on the host. Those that went unchecked cost one wait.
VOXNEAR_API std::vector<std::int64_t> host_offsets(Context& context, const Splits& splits);

}  // namespace voxnear::detail
