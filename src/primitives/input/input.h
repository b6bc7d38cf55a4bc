#pragma once

// Turns arrays as people hold them into the contiguous float points and row splits that the
// structures take. Each function works on `device`, and copies its arguments there if need be.

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "core/op.h"

namespace voxnear::detail {

/// `[N, d]` or `[B, N, d]` numbers as float32 or float64. Member g's rows from `lengths[g]` on
/// become NaN, which every operation skips. float64 is never narrowed.
///
/// With `exact_name`, an integer that `dtype` cannot hold is refused, which takes one wait.
VOXNEAR_API AnyArray to_floats(const AnyView& points, DType dtype,
                               const std::optional<AnyView>& lengths,
                               std::optional<std::string_view> exact_name, Device device,
                               const Stream& stream);

/// One more than the last entry of `batch`, which names each row's member. Refuses one that is not
/// sorted or is negative. Waits once.
VOXNEAR_API std::int64_t count_members(const AnyView& batch, std::string_view name, Device device,
                                       const Stream& stream);

/// The row splits of a sorted `batch`. Those of any other may be invalid, and are never unsafe.
VOXNEAR_API Array<std::int64_t> splits_of_batch(const AnyView& batch, std::int64_t members,
                                                Device device, const Stream& stream);

/// Makes int32 or int64 rows of a batch whose members have `width` rows each count from their own
/// member's first, in place and where they are. -1 stays.
VOXNEAR_API void count_within_members(const AnyView& rows, std::int64_t width,
                                      const Stream& stream);

// The kernels.

/// An array of any layout. The last axis is short: one thread copies all of it.
struct StridedElements {
  const std::byte* data;
  int rank;
  std::int64_t size;  ///< of an element, in bytes
  std::array<std::int64_t, Shape::kMaxRank + 1> extents;
  std::array<std::int64_t, Shape::kMaxRank + 1> strides;
};

VOXNEAR_API extern Op<void(Context&, const StridedElements& from, const AnyView& to)> pack_op;

/// `lengths` may be empty. If `first_inexact` is given, it is lowered to the position of each
/// integer that float32 rounds.
VOXNEAR_API extern Op<void(Context&, const AnyView& from, const AnyView& lengths, const AnyView& to,
                           std::int64_t* first_inexact)>
    to_floats_op;

/// Lowers `summary[0]` to each row at which `batch` falls, and writes its first and last entries
/// after that.
VOXNEAR_API extern Op<void(Context&, const AnyView& batch, std::int64_t* summary)> survey_batch_op;

VOXNEAR_API extern Op<void(Context&, const AnyView& batch, const Array<std::int64_t>& splits)>
    split_batch_op;

VOXNEAR_API extern Op<void(Context&, const AnyView& rows, std::int64_t width)> localize_rows_op;

}  // namespace voxnear::detail
