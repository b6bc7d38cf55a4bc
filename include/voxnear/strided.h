#pragma once

#include <cstdint>
#include <span>

#include "voxnear/array.h"
#include "voxnear/export.h"
#include "voxnear/stream.h"
#include "voxnear/view.h"

namespace voxnear {

/// Rows that lie `row_stride` bytes apart, such as a field of an array of structs, as an argument
/// for any call:
///
///     struct Return { float x, y, z; std::uint16_t ring; };
///     NeighborIndex index(strided(View(&scan[0].x, {count, 3}), sizeof(Return)));
///
/// `rows` gives the first element, the shape and the device. Nothing need be aligned. The rows are
/// packed on that device, in one launch on `stream`; if they have no gaps, the result is `rows`
/// itself, and owns nothing.
VOXNEAR_API AnyArray strided(const AnyView& rows, std::int64_t row_stride,
                             const Stream& stream = {});

/// The same with a stride in bytes for each axis, which may be 0 or negative.
VOXNEAR_API AnyArray strided(const AnyView& elements, std::span<const std::int64_t> strides,
                             const Stream& stream = {});

}  // namespace voxnear
