#include "voxnear/downsample.h"

#include <algorithm>
#include <cmath>

#include "algorithms/downsample/voxels.h"
#include "core/checks.h"
#include "core/phase.h"
#include "core/text.h"
#include "primitives/gather.h"
#include "voxnear/hash_map.h"

namespace voxnear {

using namespace detail;

constinit decltype(reduce_voxels_op) detail::reduce_voxels_op;
constinit decltype(lowest_rows_op) detail::lowest_rows_op;
constinit decltype(voxel_modes_op) detail::voxel_modes_op;

namespace {

VoxelFrame checked_frame(const std::array<double, 3>& size, const std::array<double, 3>& origin) {
  for (int axis = 0; axis < 3; ++axis) {
    if (!std::isfinite(size[axis]) || size[axis] <= 0) {
      throw ValueError(text("voxel_size must be positive and finite, but holds ", size[axis]));
    }
    if (!std::isfinite(origin[axis])) {
      throw ValueError(text("origin must be finite, but holds ", origin[axis]));
    }
  }
  return {{size[0], size[1], size[2]}, {origin[0], origin[1], origin[2]}};
}

Reduction checked_keep(const DownsampleOptions& options) {
  const Reduction keep = options.keep.value_or(options.reduce);
  if (keep == Reduction::first || keep == Reduction::lowest) return keep;
  if (!options.keep || keep == Reduction::mean) return Reduction::mean;
  throw ValueError("keep must be mean, first or lowest");
}

void check_arrays(const AnyView& points, const std::vector<DownsampleField>& fields) {
  check_dtype(points, "points", {DType::float32, DType::float64});
  check_shape(points, "points", {kAnyExtent, 3});
  if (points.rows() > HashTable::kMaxSize) {
    throw ValueError(
        text("points may have ", HashTable::kMaxSize, " rows, but has ", points.rows()));
  }
  for (const auto& [name, values, reduce] : fields) {
    if (values.shape().rank() == 0 || values.rows() != points.rows()) {
      throw ValueError(text(name, " must have a row for each of the ", points.rows(),
                            " points, but has shape ", values.shape()));
    }
    if (values.dtype() == DType::boolean &&
        (reduce == Reduction::mean || reduce == Reduction::sum)) {
      throw TypeError(text(name, " must be float32 or another type of number for a mean or a sum, ",
                           "but is bool; 'max' is true if any row is, and 'min' if all are"));
    }
  }
}

DType reduced_type(DType dtype, Reduction reduction) {
  using enum DType;
  const bool half = dtype == float16 || dtype == bfloat16;
  if (dtype == float32 || dtype == float64) return dtype;
  if (reduction == Reduction::mean) return half ? dtype : float64;
  if (reduction != Reduction::sum || dtype == uint64) return dtype;
  return half ? float32 : int64;
}

/// Reduces arrays over the same voxels, and makes what they need in common only once.
class VoxelReducer {
 public:
  VoxelReducer(Context& context, const AnyView& points, const Voxels& voxels)
      : context_(context), points_(points), voxels_(voxels), first_rows_(voxels.first_rows) {}

  AnyArray reduce(const AnyView& values, Reduction reduction, std::uint32_t* overflow = nullptr) {
    if (reduction == Reduction::first) return gather_rows(context_, values, first_rows());
    if (reduction == Reduction::lowest) return gather_rows(context_, values, lowest_rows());
    AnyArray out = context_.allocate(reduced_type(values.dtype(), reduction),
                                     values.shape().with_rows(voxels_.count));
    if (out.empty()) return out;
    if (reduction == Reduction::mode) {
      voxel_modes_op(context_, segments(), voxels_.inverse.data(), values, out);
    } else {
      reduce_voxels_op(context_, segments(), values, reduction, out, overflow);
    }
    return out;
  }

 private:
  const Segments& segments() {
    if (!segments_)
      segments_ = sort_into_segments_op(context_, voxels_.inverse, voxels_.count, nullptr);
    return *segments_;
  }

  const AnyArray& first_rows() {
    if (first_rows_.size() < voxels_.count) {
      first_rows_ =
          gather_rows(context_, segments().rows, segments().starts.slice(0, voxels_.count));
    }
    return first_rows_;
  }

  const AnyArray& lowest_rows() {
    if (lowest_rows_.size() < voxels_.count)
      lowest_rows_ = lowest_rows_op(context_, segments(), points_);
    return lowest_rows_;
  }

  Context& context_;
  const AnyView& points_;
  const Voxels& voxels_;
  std::optional<Segments> segments_;
  AnyArray first_rows_;
  AnyArray lowest_rows_;
};

/// Sums of narrower integers fit in int64, because there are at most 2^30 rows.
bool may_overflow(const DownsampleField& field) {
  const DType dtype = field.features.dtype();
  return field.reduce == Reduction::sum && (dtype == DType::int64 || dtype == DType::uint64);
}

std::vector<AnyArray> reduce_fields(Context& context, VoxelReducer& reducer,
                                    const std::vector<DownsampleField>& fields) {
  const bool watched = std::ranges::any_of(fields, may_overflow);
  const auto overflows = context.allocate<std::uint32_t>(watched ? std::ssize(fields) : 0);
  context.fill_bytes(overflows.data(), 0xFF, overflows.size() * sizeof(std::uint32_t));
  std::vector<AnyArray> reduced;
  reduced.reserve(fields.size());
  for (const DownsampleField& field : fields) {
    reduced.push_back(reducer.reduce(context.input(field.features), field.reduce,
                                     watched ? overflows.data() + reduced.size() : nullptr));
  }
  const std::vector<std::uint32_t> rows = context.download(overflows.data(), overflows.size());
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (rows[i] == UINT32_MAX) continue;
    throw ValueError(text("the sum of ", fields[i].name, " does not fit in ", reduced[i].dtype(),
                          " in the voxel of row ", rows[i], "; convert it to float64"));
  }
  return reduced;
}

}  // namespace

DownsampledFields voxel_downsample_fields(const AnyView& points,
                                          const std::array<double, 3>& voxel_size,
                                          std::vector<DownsampleField> fields,
                                          const DownsampleOptions& options, const Stream& stream) {
  const Phase phase("voxel_downsample");
  if (options.features) fields.push_back({"features", *options.features, options.reduce});
  check_arrays(points, fields);
  const Reduction keep = checked_keep(options);
  const VoxelFrame frame = checked_frame(voxel_size, options.origin);
  Context context(options.device.value_or(points.device()), stream);
  context.require_float64("voxel_downsample");
  const Splits splits = prepare_splits(context, options.row_splits, points.rows(), "row_splits");
  const AnyArray own_points = context.input(points);

  const Voxels voxels = find_voxels(context, own_points, frame, splits, options.order);
  VoxelReducer reducer(context, own_points, voxels);
  const AnyArray merged = reducer.reduce(own_points, keep);

  const Device home = points.device();
  DownsampledFields result;
  result.fields = reduce_fields(context, reducer, fields);
  for (AnyArray& field : result.fields) field = context.deliver(field, home);
  if (options.features) {
    result.features = result.fields.back();
    result.fields.pop_back();
  }
  result.points = context.deliver(merged, home);
  result.row_splits = context.deliver(voxels.splits, home).as<std::int64_t>();
  result.inverse = context.deliver(voxels.inverse, home).as<std::int32_t>();
  return result;
}

Downsampled voxel_downsample(const AnyView& points, const std::array<double, 3>& voxel_size,
                             const DownsampleOptions& options, const Stream& stream) {
  const DownsampledFields result = voxel_downsample_fields(points, voxel_size, {}, options, stream);
  return {result.points, result.features, result.row_splits, result.inverse};
}

}  // namespace voxnear
