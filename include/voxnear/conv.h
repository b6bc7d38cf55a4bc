#pragma once

// Sparse convolution: plans, which say which rows meet, and the arithmetic on features.

#include <cstdint>
#include <memory>
#include <optional>

#include "voxnear/array.h"
#include "voxnear/export.h"
#include "voxnear/grid_batch.h"
#include "voxnear/stream.h"
#include "voxnear/view.h"

namespace voxnear {

namespace detail {
struct RowOrder;
struct PlanMaps;
}  // namespace detail

/// The voxels of a grid under the caller's own row numbers. Immutable, and cheap to copy.
///
/// A voxel may have several rows, its *copies*, and each gets an output row. In a submanifold
/// convolution each is its own centre tap, and other voxels read the first. Under any other plan
/// they read the copies' sum, or in max pooling their maximum.
class VOXNEAR_API Sites {
 public:
  /// The grid's voxels, in the grid's order.
  explicit Sites(GridBatch grid);

  /// `indices` is `[N, 1 + d]` int32 or int64: each row's member, from 0 up to `batch_size`, and
  /// then its coordinates on the last d of the three axes. Rows may come in any order. The axes
  /// that `indices` lacks are 0, and need a kernel size and stride of 1 and no padding: a 3 x 3
  /// kernel on two axes is `{1, 3, 3}`.
  explicit Sites(const AnyView& indices, std::int64_t batch_size = 1,
                 std::optional<Device> device = {}, const Stream& stream = {});

  [[nodiscard]] const GridBatch& grid() const { return grid_; }
  [[nodiscard]] std::int64_t rows() const;

  /// `[rows, 1 + axes]`: each row's member and its last `axes` coordinates. Throws a `ValueError`
  /// if an axis that this leaves out has a coordinate other than 0.
  [[nodiscard]] Array<std::int32_t> indices(int axes = 3, const Stream& stream = {}) const;

  /// As `GridBatch::conv_plan`, for features in this order. A new output has its grid's order.
  [[nodiscard]] ConvPlan conv_plan(const PerAxis& kernel_size,
                                   const PlanOptions<Sites>& options = {},
                                   const Stream& stream = {}) const;

 private:
  friend struct detail::RowOrder;
  std::shared_ptr<detail::RowOrder> order_;
  GridBatch grid_;
};

/// Which input row each tap of each output row reads. Immutable, and cheap to copy. One plan serves
/// any number of layers, widths and streams.
class VOXNEAR_API ConvPlan {
 public:
  [[nodiscard]] const GridBatch& input() const { return input_.grid(); }
  [[nodiscard]] const GridBatch& output() const { return output_.grid(); }
  /// The same two with their row numbers.
  [[nodiscard]] const Sites& input_sites() const { return input_; }
  [[nodiscard]] const Sites& output_sites() const { return output_; }
  [[nodiscard]] std::int64_t input_rows() const { return input_.rows(); }
  [[nodiscard]] std::int64_t output_rows() const { return output_.rows(); }
  [[nodiscard]] std::int64_t taps() const;
  [[nodiscard]] Device device() const { return input().device(); }

  /// The same pairs, with the same tap numbers, from the output to the input. It costs nothing.
  [[nodiscard]] ConvPlan transposed() const;

 private:
  friend class Sites;
  friend struct detail::PlanMaps;
  ConvPlan(Sites input, Sites output, const detail::PlanMaps& maps);

  Sites input_;
  Sites output_;
  std::shared_ptr<const detail::PlanMaps> maps_;
};

/// The order of a weight's three axes.
enum class WeightLayout : std::uint8_t { taps_in_out, out_taps_in };

struct ConvOptions {
  /// Of the weight that is given, and of the result of `conv_weight_gradient`.
  WeightLayout layout = WeightLayout::taps_in_out;
  /// Lets tensor cores round the factors of float32 products to 10 bits of mantissa.
  bool allow_tf32 = false;
};

// Features are float16, bfloat16, float32 or float64, and are summed in float32 or float64. A
// weight and a bias have the features' type, or float32 beside a 16-bit type. The widths `in` and
// `out` are from 1 to 2^20; any other is a `ValueError`.
//
// These calls run on the plan's device, and the result is in the memory of the first argument. None
// waits for a device that holds its arguments, and each gives the same bytes on every run.

/// `[output rows, out]`: the bias, plus the sum over each row's taps of the features there,
/// `[input rows, in]`, times that tap's `[in, out]` weight.
VOXNEAR_API AnyArray conv(const AnyView& features, const AnyView& weight, const ConvPlan& plan,
                          const std::optional<AnyView>& bias = {}, const ConvOptions& options = {},
                          const Stream& stream = {});

/// `[input rows, in]`: the gradient of `conv`'s features, from that of its result.
VOXNEAR_API AnyArray conv_input_gradient(const AnyView& gradient, const AnyView& weight,
                                         const ConvPlan& plan, const ConvOptions& options = {},
                                         const Stream& stream = {});

/// The gradient of `conv`'s weight, from that of its result. It has the type `dtype`, which by
/// default is that of the features.
VOXNEAR_API AnyArray conv_weight_gradient(const AnyView& gradient, const AnyView& features,
                                          const ConvPlan& plan, std::optional<DType> dtype = {},
                                          const ConvOptions& options = {},
                                          const Stream& stream = {});

}  // namespace voxnear
