#pragma once

#include <cstdint>
#include <initializer_list>
#include <string_view>

#include "voxnear/error.h"
#include "voxnear/view.h"

namespace voxnear::detail {

/// In `check_shape`, an extent that may be anything.
inline constexpr std::int64_t kAnyExtent = -1;

/// Throws a `TypeError` naming the argument unless its element type is one of `allowed`.
VOXNEAR_API void check_dtype(const AnyView& view, std::string_view name,
                             std::initializer_list<DType> allowed);

/// Throws a `ValueError` naming the argument unless its shape is `expected`.
VOXNEAR_API void check_shape(const AnyView& view, std::string_view name,
                             std::initializer_list<std::int64_t> expected);

/// Throws unless a radius is zero or more.
VOXNEAR_API void check_radius(double radius);

/// Throws unless the argument `name` is at least 1.
VOXNEAR_API void check_positive(std::int64_t value, std::string_view name);

/// Throws unless the argument `name` has few enough rows for int32 indices.
VOXNEAR_API void check_row_count(const AnyView& points, std::string_view name);

/// Throws unless `index_dtype` is int32 or int64.
VOXNEAR_API void check_index_dtype(DType dtype);

/// Throws unless `points` is `[N, d]` float32 or float64, with few enough rows for int32 indices.
VOXNEAR_API void check_points(const AnyView& points);

/// Whether two arrays share any memory.
bool overlap(const AnyView& a, const AnyView& b);

/// Calls `body(T{})` with the one of `Ts` that `dtype` names. The caller has checked that one does.
template <class T, class... Ts, class Body>
decltype(auto) visit_dtype(DType dtype, Body&& body) {
  if constexpr (sizeof...(Ts) > 0) {
    if (dtype != dtype_of<T>()) return visit_dtype<Ts...>(dtype, body);
  }
  return body(T{});
}

}  // namespace voxnear::detail
