#pragma once

// The gemm method's rounded copy of the points, and the proof that filtering by it loses nothing.
// For kernel files.
//
// A point x has the image y = clamp(scale * (x - centre)), with one centre and one power of two for
// each member, and the sketch z: y rounded to float32 or float16. Clamping never lengthens a
// difference, so any centre and scale are correct, and good ones only make the filter sharp. Below,
// |.| is the metric's norm and q is the query.
//
//  1. A pair whose computed s is at most a limit is, in truth, no more than a rounding further
//     apart. Call that distance, times the scale, R. So |y_q - y_p| <= R, and |y_p| <= |y_q| + R.
//  2. Each coordinate of z is within `unit` |y| + `floor` of y. By the triangle inequality,
//     |z_q - z_p| <= W = R + unit (2 |y_q| + R) + 2 floor d.
//  3. For L1 and Linf the filter computes |z_q - z_p| itself, within a relative g = (d + 8) `step`.
//     For L2 it computes F = |z_p|^2 - 2 z_q . z_p, which is |z_q - z_p|^2 - |z_q|^2. As
//     |z_p| <= |z_q| + W, the terms of F sum in magnitude to at most 3 (|z_q| + W)^2, so F is
//     within g times that, and |z_p|^2 and |z_q|^2 are each within g of themselves.
//
// `Cutoff` (search/common/cutoff.h) evaluates this with room to spare for its own rounding. A pair
// that the filter puts above the cutoff cannot be within the limit.

#include <cstdint>

#include "primitives/kernels/fold_lanes.h"
#include "search/common/cutoff.h"
#include "search/common/strips.h"

namespace voxnear::detail::search {

inline constexpr Rounding kFloatRounding{0x1p-22F, 0x1p-50F, 0x1p-24F};

/// Twice this still fits in float16.
inline constexpr float kLargestImage = 0x1p14F;

/// Where each member's points lie, judged from a sample.
struct Frames {
  AnyArray centres;  ///< `[B, d]` of the cloud's type: medians, which outliers leave alone
  Array<std::int32_t> spreads;  ///< `[B]`: the bits of the widest range on any axis, as a float
};

Frames measure_frames(Context& context, const Cloud& cloud);

/// One coordinate of y. It is finite whatever x is.
template <class T>
VOXNEAR_DEVICE float image_of(T x, T centre, float scale) {
  const auto y = static_cast<float>((x - centre) * scale);
  return y > kLargestImage ? kLargestImage : (y > -kLargestImage ? y : -kLargestImage);
}

/// Adds a coordinate to a sketch's size: |z|^2 for L2, else |z|.
VOXNEAR_DEVICE inline float grow_size(Metric metric, float size, float z) {
  if (metric == Metric::l2) return size + z * z;
  return metric == Metric::l1 ? size + absolute(z) : maximum(size, absolute(z));
}

/// Rows to sketch: a cloud's points, or a run of queries.
struct SketchInput {
  const AnyView& points;
  SplitsView splits;
  std::int64_t first;
  std::int64_t rows;
  const Frames& frames;
  Metric metric;
};

/// Float32 sketches as `[strips, d, kWidth]`, multiplied by a power of two.
struct StripLayout {
  /// Stores one coordinate, and returns it as it was rounded.
  [[nodiscard]] VOXNEAR_DEVICE float put(std::int64_t row, std::int64_t axis, float y) const {
    values[(row / kWidth * axes + axis) * kWidth + row % kWidth] = factor * y;
    return y;
  }

  float* values;
  std::int64_t axes;  ///< d, or more in a layout that pads with zeros
  float factor;
};

template <class T, class Layout>
void write_typed_sketches(Context& context, const SketchInput& input, Layout layout,
                          const Array<float>& sizes) {
  const T* points = input.points.data_as<T>();
  const T* centres = input.frames.centres.data_as<T>();
  const std::int32_t* spreads = input.frames.spreads.data();
  const std::int64_t dimension = input.points.shape()[1];
  const SplitsView splits = input.splits;
  const std::int64_t first = input.first;
  const std::int64_t rows = input.rows;
  const Metric metric = input.metric;
  float* size_of_row = sizes.data();
  Executor(context).for_each_group(
      "sketch", sizes.size(), [=] VOXNEAR_DEVICE(const Group& group, std::int64_t i) {
        const std::int64_t row = first + minimum(i, rows - 1);
        const std::int64_t member = splits.member_of(row);
        const T* point = points + row * dimension;
        const T* centre = centres + member * dimension;
        const float scale = scale_for(spreads[member]);
        float size = 0;
        for (std::int64_t axis = group.lane(); axis < layout.axes; axis += Group::kLanes) {
          const float y = axis < dimension ? image_of(point[axis], centre[axis], scale) : 0;
          size = grow_size(metric, size, layout.put(i, axis, y));
        }
        size = fold_lanes(group, size, [&](float a, float b) {
          return metric == Metric::linf ? maximum(a, b) : a + b;
        });
        if (group.lane() == 0) size_of_row[i] = size;
      });
}

/// Writes one sketch for each entry of `sizes`. Those past the input repeat its last row.
template <class Layout>
void write_sketches(Context& context, const SketchInput& input, Layout layout,
                    const Array<float>& sizes) {
  if (input.points.dtype() == DType::float32) {
    write_typed_sketches<float>(context, input, layout, sizes);
  } else {
    write_typed_sketches<double>(context, input, layout, sizes);
  }
}

struct Sketches {
  AnyArray values;
  Array<float> sizes;
};

/// Sketches in `StripLayout`, for whole strips.
Sketches sketch_in_strips(Context& context, const SketchInput& input, float factor);

}  // namespace voxnear::detail::search
