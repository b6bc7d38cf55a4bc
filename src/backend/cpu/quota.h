#pragma once

#include <filesystem>
#include <optional>

#include "voxnear/export.h"

namespace voxnear::detail {

/// How many CPUs' worth of time this process's control groups allow, rounded up, if they limit it.
/// That is how containers are limited; oneTBB itself asks only from release 2022.3.
VOXNEAR_API std::optional<int> cpu_quota(const std::filesystem::path& root = "/");

}  // namespace voxnear::detail
