#pragma once

// The device's steps in the arithmetic of a convolution.

#include <array>
#include <cstdint>
#include <optional>

#include "algorithms/conv/tap_map.h"
#include "core/op.h"
#include "voxnear/conv.h"

namespace voxnear::detail::conv {

/// The kernels that multiply, from the most general to the fastest.
enum class Engine : std::uint8_t {
  plain,  ///< SIMD on the CPU, and register tiles on GPUs: float32 and float64
  mma,    ///< CUDA's tensor cores, a warp at a time
  wgmma,  ///< Hopper's tensor cores, four warps at a time: the 16-bit types
};

/// A weight, or its gradient, as `[taps, ins, outs]` with any steps.
struct WeightView {
  void* data;
  DType dtype;
  int taps;
  int ins;
  int outs;
  std::int64_t first;
  std::int64_t tap_step;
  std::int64_t in_step;
  std::int64_t out_step;

  [[nodiscard]] VOXNEAR_HOST_DEVICE std::int64_t at(int tap, int in, int out) const {
    return first + tap * tap_step + in * in_step + out * out_step;
  }
};

/// A batch normalisation with fixed statistics: `(y - mean) / sqrt(variance + epsilon) * scale +
/// shift`. Each array has a number for each output channel.
struct Norm {
  AnyView mean;
  AnyView variance;
  AnyView scale;
  AnyView shift;
  double epsilon;
};

/// The steps that usually follow a convolution in inference, and cost nothing inside it.
struct Finish {
  std::optional<Norm> norm;
  bool rectify = false;  ///< whether negative results then become 0
};

// An engine's features have its own type. On a GPU their rows are a multiple of 4 channels, or of 8
// in 16-bit types, padded with zeros past the weight's widths.

/// For each target, the bias plus the sum over its taps of a source's row times the tap's weight.
struct Product {
  MapView map;
  AnyView sources;
  WeightView weight;
  AnyView bias;  ///< empty for none
  AnyView targets;
  Finish finish;
};

/// For each tap, the sum over its pairs of the outer product of a source's and a target's row.
struct OuterProduct {
  MapView map;
  AnyView sources;
  AnyView targets;
};

struct EngineOps {
  Op<void(Context&, const Product&)> multiply;
  /// `[parts, taps, source width, target width]`: the sums over fixed parts of the tiles.
  Op<AnyArray(Context&, const OuterProduct&)> multiply_outer;
};

VOXNEAR_API extern std::array<EngineOps, 3> engine_ops;

inline EngineOps& ops_of(Engine engine) { return engine_ops[static_cast<std::size_t>(engine)]; }

/// CUDA only: the fastest engine for a type, where float32 stands for TF32.
VOXNEAR_API extern Op<Engine(Context&, DType)> fastest_engine_op;

/// Adds the parts up in order, and writes the weight's gradient.
VOXNEAR_API extern Op<void(Context&, const AnyView& parts, const WeightView& out)> sum_parts_op;

/// Copies rows into the first rows of `out`, which may differ in type and width. New columns are 0.
VOXNEAR_API extern Op<void(Context&, const AnyView& rows, const AnyView& out)> recast_op;

/// In the last `copies.voxels` rows, writes the sum or the maximum for each voxel with several.
VOXNEAR_API extern Op<void(Context&, const CopiesView& copies, bool take_maximum,
                           const AnyView& rows)>
    merge_copies_op;

/// Lets this thread's tests choose the engine, and see which one ran.
struct EngineControl {
  Engine fastest_allowed = Engine::wgmma;
  Engine last_used = Engine::plain;
};

VOXNEAR_API EngineControl& engine_control();

/// Throws unless the argument `name` is `[rows, width]` of a floating type, on the plan's device or
/// the host. `side` says which rows those are.
void check_features(const AnyView& features, const char* name, std::int64_t rows, const char* side,
                    Device device);

/// Rows on the device as a map reads them: of `dtype` and `width`, with the merged copies after.
AnyArray as_sources(Context& context, const TapMap& map, const AnyView& rows, DType dtype,
                    std::int64_t width, bool take_maximum = false);

// The public calls, on a plan's maps alone.

VOXNEAR_API AnyArray forward(const AnyView& features, const AnyView& weight, const PlanMaps& plan,
                             const std::optional<AnyView>& bias, const ConvOptions& options,
                             const Stream& stream, const Finish& finish = {});
VOXNEAR_API AnyArray input_gradient(const AnyView& gradient, const AnyView& weight,
                                    const PlanMaps& plan, const ConvOptions& options,
                                    const Stream& stream);
VOXNEAR_API AnyArray weight_gradient(const AnyView& gradient, const AnyView& features,
                                     const PlanMaps& plan, DType dtype, const ConvOptions& options,
                                     const Stream& stream);

}  // namespace voxnear::detail::conv
