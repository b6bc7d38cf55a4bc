#pragma once

#include "search/common/searcher.h"

namespace voxnear::detail::search {

/// About how many dimensions the points of the largest member fill, whatever their number of axes:
/// 2 for a curved sheet. The cloud is on the CPU. It reads a fixed sample of some hundred rows.
double intrinsic_dimension(const Cloud& cloud);

}  // namespace voxnear::detail::search
