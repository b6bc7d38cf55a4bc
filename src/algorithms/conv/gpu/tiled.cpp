// The plain engine on GPUs: true float32, and float64. A warp takes one tile, or one block of a
// weight's gradient, and each lane keeps a small matrix of sums in registers. Lanes that need the
// same operand read it at the same address, so the cache serves it once.

#include "algorithms/conv/kernels/operands.h"

namespace voxnear::detail::conv {
namespace {

template <class T>
struct alignas(16) Quad {
  T at[4];
};

template <class T>
VOXNEAR_DEVICE Quad<T> load_quad(const T* from) {
  return *reinterpret_cast<const Quad<T>*>(from);
}

/// Four channels of a row, or zeros for row -1 and past the width.
template <class T>
VOXNEAR_DEVICE Quad<T> gather_quad(const T* rows, int width, std::int32_t row, int column) {
  return row >= 0 && column < width ? load_quad(rows + std::int64_t{row} * width + column)
                                    : Quad<T>{};
}

template <class T>
VOXNEAR_DEVICE void add_multiple(Quad<T>& sum, T factor, const Quad<T>& quad) {
  VOXNEAR_UNROLL
  for (int i = 0; i < 4; ++i) sum.at[i] = fused_multiply_add(factor, quad.at[i], sum.at[i]);
}

// A warp is 4 by 8 lanes. A lane has 8 slots or input channels, and 4 columns of each patch.
constexpr int kLaneRows = 8;

template <class T, int kPatches>
struct TileProduct {
  VOXNEAR_DEVICE void operator()(const Group& group, std::int64_t task) const {
    const int blocks = view.weight.out_patches / kPatches;
    const std::int64_t tile = task / blocks;
    const int first_patch = static_cast<int>(task % blocks) * kPatches;
    const int first_slot = group.lane() / 8 * kLaneRows;
    const int column = group.lane() % 8 * 4;

    Quad<T> sums[kLaneRows][kPatches];
    VOXNEAR_UNROLL
    for (int p = 0; p < kPatches; ++p) {
      const Quad<T> bias = load_quad(view.weight.bias + (first_patch + p) * kPatch + column);
      VOXNEAR_UNROLL
      for (int r = 0; r < kLaneRows; ++r) sums[r][p] = bias;
    }
    TileTaps taps(view.map, tile);
    for (int tap = taps.next(); tap >= 0; tap = taps.next()) {
      std::int32_t rows[kLaneRows];
      VOXNEAR_UNROLL
      for (int r = 0; r < kLaneRows; ++r) rows[r] = view.map.sources_of(tile, tap)[first_slot + r];
      for (int in = 0; in < view.ins; in += 4) {
        Quad<T> features[kLaneRows];
        VOXNEAR_UNROLL
        for (int r = 0; r < kLaneRows; ++r) {
          features[r] = gather_quad(view.sources, view.ins, rows[r], in);
        }
        const T* weights = view.weight.patch(tap, in / kPatch, first_patch) +
                           RowMajorPatch::place(in % kPatch, column);
        VOXNEAR_UNROLL
        for (int k = 0; k < 4; ++k) {
          VOXNEAR_UNROLL
          for (int p = 0; p < kPatches; ++p) {
            const Quad<T> weight = load_quad(weights + p * kPatchSize + k * kPatch);
            VOXNEAR_UNROLL
            for (int r = 0; r < kLaneRows; ++r) add_multiple(sums[r][p], features[r].at[k], weight);
          }
        }
      }
    }
    VOXNEAR_UNROLL
    for (int r = 0; r < kLaneRows; ++r) {
      const std::int64_t row = view.map.targets_of(tile)[first_slot + r];
      VOXNEAR_UNROLL
      for (int p = 0; p < kPatches; ++p) {
        const int out = (first_patch + p) * kPatch + column;
        if (row < 0 || out >= view.outs) continue;
        *reinterpret_cast<Quad<T>*>(view.targets + row * view.outs + out) = sums[r][p];
      }
    }
  }

  ProductView<T> view;
};

template <class T, int kPatches>
struct TileOuterProduct {
  VOXNEAR_DEVICE void operator()(const Group& group, std::int64_t i) const {
    const OuterTask task = view.task(i);
    const int first_in = task.first_in + group.lane() / 8 * kLaneRows;
    const int first_out = task.first_out + group.lane() % 8 * 4;

    Quad<T> sums[kLaneRows][kPatches] = {};
    for (std::int64_t tile = view.parts.begin(task.part); tile < view.parts.end(task.part);
         ++tile) {
      if (!view.map.has(tile, task.tap)) continue;
      for (int slot = 0; slot < kTileSlots; slot += 4) {
        const auto sources = load_quad(view.map.sources_of(tile, task.tap) + slot);
        const auto targets = load_quad(view.map.targets_of(tile) + slot);
        if ((sources.at[0] & sources.at[1] & sources.at[2] & sources.at[3]) < 0) continue;
        VOXNEAR_UNROLL
        for (int pair = 0; pair < 4; ++pair) {
          const std::int32_t source = sources.at[pair];
          const Quad<T> features[2] = {gather_quad(view.sources, view.ins, source, first_in),
                                       gather_quad(view.sources, view.ins, source, first_in + 4)};
          VOXNEAR_UNROLL
          for (int p = 0; p < kPatches; ++p) {
            const Quad<T> gradient =
                gather_quad(view.targets, view.outs, source < 0 ? -1 : targets.at[pair],
                            first_out + p * kPatch);
            VOXNEAR_UNROLL
            for (int r = 0; r < kLaneRows; ++r) {
              add_multiple(sums[r][p], features[r / 4].at[r % 4], gradient);
            }
          }
        }
      }
    }
    VOXNEAR_UNROLL
    for (int r = 0; r < kLaneRows; ++r) {
      VOXNEAR_UNROLL
      for (int p = 0; p < kPatches; ++p) {
        const int out = first_out + p * kPatch;
        if (first_in + r >= view.ins || out >= view.outs) continue;
        *reinterpret_cast<Quad<T>*>(view.sums_of(task, first_in + r) + out) = sums[r][p];
      }
    }
  }

  OuterView<T> view;
};

/// Calls `body(T{}, patches)`. Two patches halve the reads of features; float64 has no registers
/// for them.
template <class Body>
decltype(auto) visit_shape(const AnyView& targets, Body body) {
  if (targets.dtype() == DType::float64) return body(double{}, std::integral_constant<int, 1>{});
  if (ceil_div(targets.shape()[1], kPatch) % 2 == 1) {
    return body(float{}, std::integral_constant<int, 1>{});
  }
  return body(float{}, std::integral_constant<int, 2>{});
}

void multiply(Context& context, const Product& product) {
  Executor executor(context);
  visit_shape(
      product.targets, [&]<class T, int kPatches>(T, std::integral_constant<int, kPatches>) {
        const auto weight = pack_weight<T, RowMajorPatch>(executor, product, kPatches);
        executor.for_each_group("convolve", product.map.tiles * (weight.out_patches / kPatches),
                                TileProduct<T, kPatches>{{product, weight}});
      });
}

AnyArray multiply_outer(Context& context, const OuterProduct& product) {
  // Several waves of warps on a large GPU, each with enough pairs to outweigh writing its sums.
  constexpr std::int64_t kWantedWarps = 16384;
  constexpr std::int64_t kFewestTiles = 8;
  return visit_shape(
      product.targets, [&]<class T, int kPatches>(T, std::integral_constant<int, kPatches>) {
        OuterView<T> view(product, kPatch, kPatches * kPatch, kWantedWarps, kFewestTiles);
        AnyArray sums = view.allocate_sums(context);
        Executor(context).for_each_group("weight gradient", view.tasks(),
                                         TileOuterProduct<T, kPatches>{view});
        return sums;
      });
}

const Implements product_registration(ops_of(Engine::plain).multiply, multiply);
const Implements outer_registration(ops_of(Engine::plain).multiply_outer, multiply_outer);

}  // namespace
}  // namespace voxnear::detail::conv
