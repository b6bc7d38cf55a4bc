#pragma once

// Copying rows of any type to or from listed places.

#include <cstddef>
#include <cstdint>

#include "core/op.h"

namespace voxnear::detail {

inline std::size_t row_bytes(const AnyView& array) {
  return static_cast<std::size_t>(array.shape().row_size()) * size_of(array.dtype());
}

/// For each row i that `mask` allows, copies row i to row `slots[i]`, or the reverse with `gather`.
struct RowMove {
  void* to;
  const void* from;  ///< null for zeros
  std::size_t row_bytes;
  const std::int32_t* slots;
  const bool* mask;  ///< null for all rows
  std::int64_t rows;
  bool gather = false;
};

VOXNEAR_API extern Op<void(Context&, const RowMove&)> move_rows_op;

/// The rows of `array` that `rows`, of int32 or uint32, names. Both are on the context's device.
VOXNEAR_API AnyArray gather_rows(Context& context, const AnyView& array, const AnyView& rows);

}  // namespace voxnear::detail
