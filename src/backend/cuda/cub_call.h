#pragma once

#include <algorithm>
#include <cstddef>

#include "backend/executor.h"

namespace voxnear::detail {

/// Runs `call(scratch, bytes)` the way CUB wants: once to size its scratch, then with it.
template <class Call>
void call_cub(Context& context, const char* name, const Call& call) {
  const Phase phase(name);
  ++counters().launches;
  std::size_t bytes = 0;
  check_cuda(call(nullptr, bytes), name);
  const auto scratch = context.allocate<std::byte>(std::max<std::int64_t>(bytes, 1));
  check_cuda(call(scratch.data(), bytes), name);
}

}  // namespace voxnear::detail
