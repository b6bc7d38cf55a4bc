#include "voxnear/normals.h"

#include <cmath>
#include <span>

#include "algorithms/normals/ops.h"
#include "core/checks.h"
#include "core/phase.h"
#include "core/text.h"
#include "search/request.h"

namespace voxnear {

using namespace detail;

constinit decltype(fit_normals_op) detail::fit_normals_op;

namespace {

void check_arguments(const AnyView& points, std::int64_t k, const std::optional<double>& radius) {
  check_shape(points, "points", {kAnyExtent, 3});
  if (k < 3) throw ValueError(text("k must be at least 3 to span a plane, but is ", k));
  if (radius) check_radius(*radius);
}

void check_finite(const AnyView& toward) {
  visit_dtype<float, double>(toward.dtype(), [&]<class T>(T) {
    for (const T value : std::span(toward.data_as<T>(), toward.size())) {
      if (!std::isfinite(value)) throw ValueError(text("toward must be finite, but holds ", value));
    }
  });
}

/// The argument `toward`, checked and on the context's device.
class Toward {
 public:
  Toward(Context& context, const std::optional<AnyView>& toward, const SplitsView& splits) {
    if (!toward) return;
    using enum Viewpoints::Each;
    check_dtype(*toward, "toward", {DType::float32, DType::float64});
    const Shape& shape = toward->shape();
    const auto each = shape == Shape{3}                   ? batch
                      : shape == Shape{splits.rows, 3}    ? point
                      : shape == Shape{splits.members, 3} ? member
                                                          : none;
    if (each == none) {
      throw ValueError(text("toward must have shape [3], [", splits.members,
                            ", 3] for the members or [", splits.rows,
                            ", 3] for the points, but has ", shape));
    }
    // Places given for each point go unchecked, because a NaN point may well have a NaN place.
    if (each != point && toward->device().is_cpu()) check_finite(*toward);
    places_ = context.input(*toward);
    view_ = {each, toward->dtype() == DType::float64, places_.data(), splits};
  }

  [[nodiscard]] const Viewpoints& view() const { return view_; }

 private:
  AnyArray places_;
  Viewpoints view_;
};

Normals allocate_normals(Context& context, DType dtype, std::int64_t rows) {
  context.require_float64("normals");
  return {context.allocate(dtype, {rows, 3}), context.allocate(dtype, {rows, 3})};
}

Normals normals_of(const IndexState& index, std::int64_t k, const NormalOptions& options,
                   const Stream& stream) {
  Context context(index.device(), stream);
  const Cloud& cloud = index.cloud();
  const Toward toward(context, options.toward, cloud.splits.view());
  const Normals out = allocate_normals(context, cloud.points.dtype(), cloud.points.rows());
  for_each_neighborhood_tile(context, index, {k, options.radius}, [&](const Neighborhoods& tile) {
    fit_normals_op(context, cloud.points, tile, toward.view(), out);
  });
  return {context.deliver(out.normals, index.home()),
          context.deliver(out.eigenvalues, index.home())};
}

}  // namespace

Normals normals(const AnyView& points, std::int64_t k, const NormalOptions& options,
                const Stream& stream) {
  const Phase phase("normals");
  check_arguments(points, k, options.radius);
  const NeighborIndex index(points, options.row_splits,
                            {.device = options.device, .check = options.check}, stream);
  return normals_of(IndexState::of(index), k, options, stream);
}

Normals normals(const NeighborIndex& index, std::int64_t k, const NormalOptions& options,
                const Stream& stream) {
  const Phase phase("normals");
  check_options_for_index(index, options.row_splits, options.device);
  check_arguments(index.points(), k, options.radius);
  return normals_of(IndexState::of(index), k, options, stream);
}

Normals detail::normals_of_lists(const AnyView& points, const AnyView& indices,
                                 const std::optional<AnyView>& toward, const Stream& stream) {
  check_shape(points, "points", {kAnyExtent, 3});
  check_dtype(points, "points", {DType::float32, DType::float64});
  check_shape(indices, "indices", {kAnyExtent, kAnyExtent});
  check_dtype(indices, "indices", {DType::int32});
  check_positive(indices.shape()[1], "k");
  if (points.empty() && !indices.empty()) throw ValueError("indices has rows, but points has none");
  Context context(points.device(), stream);
  const Toward places(context, toward, {.rows = indices.rows()});
  const AnyArray lists = context.input(indices);
  Normals out = allocate_normals(context, points.dtype(), lists.rows());
  fit_normals_op(context, points, {lists.rows(), lists.shape()[1], lists.data_as<std::int32_t>()},
                 places.view(), out);
  return out;
}

}  // namespace voxnear
