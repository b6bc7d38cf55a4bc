#include "primitives/member_sizes.h"

#include <algorithm>

namespace voxnear::detail {

std::int64_t largest_member(const Splits& splits) {
  std::int64_t largest = splits.host.empty() ? splits.rows : 0;
  for (std::size_t g = 1; g < splits.host.size(); ++g) {
    largest = std::max(largest, splits.host[g] - splits.host[g - 1]);
  }
  return largest;
}

std::vector<std::int64_t> host_offsets(Context& context, const Splits& splits) {
  if (!splits.host.empty()) return splits.host;
  if (splits.members == 1) return {0, splits.rows};
  return context.download(splits.offsets.data(), splits.members + 1);
}

}  // namespace voxnear::detail
