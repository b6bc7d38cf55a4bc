#include "voxnear/reduce.h"

#include <algorithm>
#include <array>

#include "algorithms/reduce/ops.h"
#include "core/checks.h"
#include "core/phase.h"
#include "core/text.h"

namespace voxnear {

using namespace detail;

constinit decltype(reduce_rows_op) detail::reduce_rows_op;
constinit decltype(reduce_rows_gradient_op) detail::reduce_rows_gradient_op;

namespace {

constexpr std::array<std::string_view, 7> kNames{"mean", "first", "sum",   "min",
                                                 "max",  "mode",  "lowest"};

void check_arguments(const AnyView& values, std::string_view name, const AnyView& rows,
                     Reduction reduce) {
  using enum DType;
  using enum Reduction;
  check_dtype(values, name, {float16, bfloat16, float32, float64});
  if (values.shape().rank() == 0) throw ValueError(text(name, " must have rows, but is a number"));
  check_shape(rows, "rows", {kAnyExtent});
  if (!rows.empty()) check_dtype(rows, "rows", {int32, int64});
  if (rows.size() > INT32_MAX) {
    throw ValueError(text("rows may have at most ", INT32_MAX, " entries, but has ", rows.size()));
  }
  if (reduce != mean && reduce != sum && reduce != min && reduce != max) {
    throw ValueError(text("reduce must be 'mean', 'sum', 'min' or 'max', but is '",
                          kNames.at(static_cast<std::size_t>(reduce)), "'"));
  }
}

Shape saved_shape(Reduction reduce, const Shape& result) {
  if (reduce == Reduction::sum) return 0;
  return reduce == Reduction::mean ? Shape(result.rows()) : result;
}

Segments checked_segments(Context& context, const AnyView& rows, std::int64_t count) {
  const auto misfit = context.allocate<std::uint32_t>(1);
  context.fill_bytes(misfit.data(), 0xFF, sizeof(std::uint32_t));
  Segments segments = sort_into_segments_op(context, rows, count, misfit.data());
  const std::int64_t position = context.read(misfit.data());
  if (position >= rows.size()) return segments;
  const std::int64_t value = visit_dtype<std::int32_t, std::int64_t>(rows.dtype(), [&]<class T>(T) {
    return std::int64_t{context.read(rows.data_as<T>() + position)};
  });
  throw ValueError(text("rows must be -1 or from 0 to below count, ", count, ", but is ", value,
                        " at position ", position));
}

}  // namespace

Reduction parse_reduction(std::string_view name) {
  const auto* found = std::ranges::find(kNames, name);
  if (found == kNames.end()) {
    throw ValueError(
        text("reduce must be 'mean', 'first', 'sum', 'min', 'max', 'mode' or 'lowest', but is '",
             name, "'"));
  }
  return static_cast<Reduction>(found - kNames.begin());
}

ReducedRows reduce_rows(const AnyView& features, const AnyView& rows, std::int64_t count,
                        Reduction reduce, const ReduceOptions& options, const Stream& stream) {
  const Phase phase("reduce_rows");
  check_arguments(features, "features", rows, reduce);
  if (rows.size() != features.rows()) {
    throw ValueError(text("rows must have an entry for each of the ", features.rows(),
                          " rows of features, but has ", rows.size()));
  }
  if (count < 0 || count > INT32_MAX) {
    throw ValueError(text("count must be from 0 to ", INT32_MAX, ", but is ", count));
  }
  Context context(options.device.value_or(features.device()), stream);
  if (features.dtype() == DType::float64) context.require_float64("reducing float64 features");
  const AnyArray own_rows = context.input(rows);
  const Segments segments = options.check
                                ? checked_segments(context, own_rows, count)
                                : sort_into_segments_op(context, own_rows, count, nullptr);

  const AnyArray out = context.allocate(features.dtype(), features.shape().with_rows(count));
  const auto saved =
      context.allocate<std::int32_t>(options.for_gradient ? saved_shape(reduce, out.shape()) : 0);
  if (out.empty()) {
    context.zero(saved);
  } else {
    reduce_rows_op(context, segments, context.input(features), reduce, out, saved.data());
  }
  return {context.deliver(out, features.device()),
          context.deliver(saved, features.device()).as<std::int32_t>()};
}

AnyArray reduce_rows_gradient(const AnyView& gradient, const AnyView& rows, Reduction reduce,
                              const AnyView& saved, const Stream& stream) {
  const Phase phase("reduce_rows_gradient");
  check_arguments(gradient, "gradient", rows, reduce);
  if (reduce != Reduction::sum) {
    check_dtype(saved, "saved", {DType::int32});
    const Shape expected = saved_shape(reduce, gradient.shape());
    if (saved.shape() != expected) {
      throw ValueError(text("saved must have shape ", expected, ", but has ", saved.shape(),
                            "; reduce_rows gives it with for_gradient"));
    }
  }
  Context context(gradient.device(), stream);
  if (gradient.dtype() == DType::float64) context.require_float64("a float64 gradient");
  const AnyArray own_saved = context.input(saved);
  AnyArray out = context.allocate(gradient.dtype(), gradient.shape().with_rows(rows.size()));
  if (!out.empty()) {
    reduce_rows_gradient_op(context, gradient, context.input(rows), reduce,
                            static_cast<const std::int32_t*>(own_saved.data()), out);
  }
  return out;
}

}  // namespace voxnear
