#include "core/checks.h"

#include <algorithm>

#include "core/text.h"

namespace voxnear::detail {

void check_dtype(const AnyView& view, std::string_view name, std::initializer_list<DType> allowed) {
  if (std::ranges::find(allowed, view.dtype()) != allowed.end()) return;
  std::string choices;
  for (const DType& dtype : allowed) {
    if (!choices.empty()) choices += &dtype == allowed.end() - 1 ? " or " : ", ";
    choices += name_of(dtype);
  }
  throw TypeError(text(name, " must be ", choices, ", but is ", view.dtype()));
}

void check_shape(const AnyView& view, std::string_view name,
                 std::initializer_list<std::int64_t> expected) {
  const auto fits = [](std::int64_t want, std::int64_t have) {
    return want == kAnyExtent || want == have;
  };
  if (std::ranges::equal(expected, view.shape().extents(), fits)) return;
  std::string wanted;
  char letter = 'N';
  for (const std::int64_t extent : expected) {
    if (!wanted.empty()) wanted += ", ";
    wanted += extent == kAnyExtent ? std::string(1, letter--) : text(extent);
  }
  throw ValueError(text(name, " must have shape [", wanted, "], but has ", view.shape()));
}

}  // namespace voxnear::detail
