#include "primitives/input/input.h"

#include <algorithm>
#include <vector>

#include "core/checks.h"
#include "core/phase.h"
#include "voxnear/strided.h"

namespace voxnear {

using namespace detail;

constinit decltype(pack_op) detail::pack_op;
constinit decltype(to_floats_op) detail::to_floats_op;
constinit decltype(survey_batch_op) detail::survey_batch_op;
constinit decltype(split_batch_op) detail::split_batch_op;
constinit decltype(localize_rows_op) detail::localize_rows_op;

namespace {

constexpr std::int64_t kMostElementsPerThread = 16;

std::vector<std::int64_t> contiguous_strides(const AnyView& view) {
  std::vector<std::int64_t> strides(view.shape().rank());
  auto step = static_cast<std::int64_t>(size_of(view.dtype()));
  for (int axis = view.shape().rank(); axis-- > 0; step *= view.shape()[axis]) strides[axis] = step;
  return strides;
}

/// Words that kernels lower with an atomic minimum.
Array<std::int64_t> above_any_position(Context& context, std::int64_t count) {
  auto words = context.allocate<std::int64_t>(count);
  context.fill_bytes(words.data(), 0x7F, count * sizeof(std::int64_t));
  return words;
}

}  // namespace

AnyArray strided(const AnyView& rows, std::int64_t row_stride, const Stream& stream) {
  if (rows.shape().rank() == 0) throw ValueError("rows must have at least one axis, but has none");
  std::vector<std::int64_t> strides = contiguous_strides(rows);
  if (row_stride < strides[0]) {
    throw ValueError(text("row_stride must be in bytes, and at least a row's ", strides[0],
                          ", but is ", row_stride));
  }
  strides[0] = row_stride;
  return strided(rows, strides, stream);
}

AnyArray strided(const AnyView& elements, std::span<const std::int64_t> strides,
                 const Stream& stream) {
  const Phase phase("strided");
  const Shape& shape = elements.shape();
  if (std::ssize(strides) != shape.rank()) {
    throw ValueError(
        text("strides must have an entry for each axis of ", shape, ", but has ", strides.size()));
  }
  const std::size_t size = size_of(elements.dtype());
  const bool aligned = reinterpret_cast<std::uintptr_t>(elements.data()) % size == 0;
  if (elements.empty() || (aligned && std::ranges::equal(strides, contiguous_strides(elements)))) {
    return {elements, nullptr};
  }
  StridedElements from{static_cast<const std::byte*>(elements.data()),
                       shape.rank(),
                       static_cast<std::int64_t>(size),
                       {},
                       {}};
  std::ranges::copy(shape.extents(), from.extents.begin());
  std::ranges::copy(strides, from.strides.begin());
  if (from.rank == 0 || shape[from.rank - 1] > kMostElementsPerThread)
    from.extents[from.rank++] = 1;
  // Host memory is packed on the host, even on its way to a call on a GPU's stream.
  const bool bound_for_gpu = elements.device().is_cpu() && !stream.device().is_cpu();
  Context context(elements.device(), bound_for_gpu ? Stream() : stream);
  AnyArray packed = context.allocate(elements.dtype(), shape);
  pack_op(context, from, packed);
  return packed;
}

AnyArray detail::to_floats(const AnyView& points, DType dtype,
                           const std::optional<AnyView>& lengths,
                           std::optional<std::string_view> exact_name, Device device,
                           const Stream& stream) {
  Context context(device, stream);
  if (dtype == DType::float64) context.require_float64("turning points into float64");
  const AnyArray given = context.input(points);
  AnyArray floats = context.allocate(dtype, points.shape());
  const auto inexact = above_any_position(context, exact_name ? 1 : 0);
  to_floats_op(context, given, lengths ? context.input(*lengths) : AnyArray(), floats,
               inexact.data());
  if (!exact_name) return floats;
  const std::int64_t position = context.read(inexact.data());
  if (position >= points.size()) return floats;
  throw ValueError(text(*exact_name, " must be exact in float32, the type of the points, but row ",
                        position / points.shape().extents().back(),
                        " is not; build the index from float64 points"));
}

std::int64_t detail::count_members(const AnyView& batch, std::string_view name, Device device,
                                   const Stream& stream) {
  if (batch.empty()) return 0;
  Context context(device, stream);
  const AnyArray given = context.input(batch);
  const auto on_device = above_any_position(context, 3);
  survey_batch_op(context, given, on_device.data());
  const std::vector<std::int64_t> summary = context.download(on_device.data(), 3);
  if (const std::int64_t row = summary[0]; row < batch.size()) {
    const std::string fall =
        visit_dtype<std::int32_t, std::int64_t>(batch.dtype(), [&]<class T>(T) {
          const std::vector<T> pair = context.download(given.data_as<T>() + row - 1, 2);
          return text(pair[0], " to ", pair[1]);
        });
    throw ValueError(text(name, " must be sorted, but falls from ", fall, " at row ", row));
  }
  if (summary[1] < 0) {
    throw ValueError(text(name, " must not be negative, but starts at ", summary[1]));
  }
  if (summary[2] >= INT32_MAX) {
    throw ValueError(text(name, " must number the members from 0, but names member ", summary[2]));
  }
  return summary[2] + 1;
}

Array<std::int64_t> detail::splits_of_batch(const AnyView& batch, std::int64_t members,
                                            Device device, const Stream& stream) {
  Context context(device, stream);
  auto splits = context.allocate<std::int64_t>(members + 1);
  split_batch_op(context, context.input(batch), splits);
  return splits;
}

void detail::count_within_members(const AnyView& rows, std::int64_t width, const Stream& stream) {
  Context context(rows.device(), stream);
  localize_rows_op(context, rows, width);
}

}  // namespace voxnear
