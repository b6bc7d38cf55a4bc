#include "core/checks.h"

#include <algorithm>
#include <limits>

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

void check_radius(double radius) {
  if (!(radius >= 0)) throw ValueError(text("radius must be 0 or more, but is ", radius));
}

void check_positive(std::int64_t value, std::string_view name) {
  if (value < 1) throw ValueError(text(name, " must be at least 1, but is ", value));
}

void check_row_count(const AnyView& points, std::string_view name) {
  constexpr std::int64_t kMost = std::numeric_limits<std::int32_t>::max();
  if (points.rows() > kMost) {
    throw ValueError(text(name, " may have at most ", kMost, " rows, but has ", points.rows()));
  }
}

void check_index_dtype(DType dtype) {
  if (dtype != DType::int32 && dtype != DType::int64) {
    throw TypeError(text("index_dtype must be int32 or int64, but is ", dtype));
  }
}

void check_points(const AnyView& points) {
  if (points.shape().rank() != 2 || points.shape()[1] < 1) {
    throw ValueError(text("points must have shape [N, d] with d >= 1, but has ", points.shape()));
  }
  check_dtype(points, "points", {DType::float32, DType::float64});
  check_row_count(points, "points");
}

bool overlap(const AnyView& a, const AnyView& b) {
  const auto begin_a = reinterpret_cast<std::uintptr_t>(a.data());
  const auto begin_b = reinterpret_cast<std::uintptr_t>(b.data());
  return a.device() == b.device() && !a.empty() && !b.empty() && begin_a < begin_b + b.bytes() &&
         begin_b < begin_a + a.bytes();
}

}  // namespace voxnear::detail
