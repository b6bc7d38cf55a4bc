#include "grid/table/members.h"

#include <algorithm>
#include <cmath>
#include <string_view>
#include <utility>

#include "core/text.h"
#include "grid/nanovdb/layout.h"
#include "voxnear/error.h"

namespace voxnear::detail {
namespace {

void check_rows(const PerMember& argument, std::string_view name, std::int64_t count) {
  if (std::ssize(argument.values) == (argument.shared ? 1 : count)) return;
  throw ValueError(text(name, " must be a number, three numbers or have shape [", count,
                        ", 3], but has shape [", argument.values.size(), ", 3]"));
}

std::vector<Transform> spread(std::int64_t count, const PerMember& voxel_size,
                              const PerMember& origin) {
  check_rows(voxel_size, "voxel_size", count);
  check_rows(origin, "origin", count);
  if (voxel_size.shared && origin.shared) count = std::min<std::int64_t>(count, 1);
  std::vector<Transform> transforms(count);
  for (std::int64_t member = 0; member < count; ++member) {
    Transform& transform = transforms[member];
    std::ranges::copy(voxel_size.values[voxel_size.shared ? 0 : member], transform.voxel_size);
    std::ranges::copy(origin.values[origin.shared ? 0 : member], transform.origin);
  }
  return transforms;
}

}  // namespace

Members::Members(std::vector<Transform> transforms, std::vector<std::string> names)
    : transforms_(std::move(transforms)), names_(std::move(names)) {
  for (Transform& transform : transforms_) {
    for (const double size : transform.voxel_size) {
      if (size > 0 && std::isfinite(size)) continue;
      throw ValueError(text("voxel_size must be positive and finite, but is ", size));
    }
    for (double& origin : transform.origin) {
      if (!std::isfinite(origin)) throw ValueError(text("origin must be finite, but is ", origin));
      origin += 0.0;  // -0 becomes 0, so that equal transforms give equal bytes
    }
  }
  const auto is_first = [&](const Transform& other) { return other == transforms_.front(); };
  if (transforms_.size() > 1 && std::ranges::all_of(transforms_, is_first)) {
    transforms_ = std::vector{transforms_.front()};
  }
  if (std::ranges::all_of(names_, &std::string::empty)) names_.clear();
}

Members::Members(std::int64_t count, const PerMember& voxel_size, const PerMember& origin,
                 std::vector<std::string> names)
    : Members(spread(count, voxel_size, origin), std::move(names)) {}

Transforms Members::upload(Context& context) const {
  if (transforms_.empty()) return {};
  if (transforms_.size() == 1) return {{}, transforms_.front()};
  return {context.upload<Transform>(transforms_), {}};
}

void check_names(const std::vector<std::string>& names) {
  for (std::size_t member = 0; member < names.size(); ++member) {
    const std::string& name = names[member];
    if (name.size() >= nvdb::kNameBytes) {
      throw ValueError(text("names[", member, "] must have at most ", nvdb::kNameBytes - 1,
                            " bytes, but has ", name.size()));
    }
    if (const std::size_t at = name.find('\0'); at != std::string::npos) {
      throw ValueError(text("names[", member, "] must hold no NUL, but has one at byte ", at));
    }
  }
}

}  // namespace voxnear::detail
