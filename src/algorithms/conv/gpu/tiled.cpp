// The plain engine on GPUs: true float32, and float64. Each lane keeps a small matrix of sums in
// registers. The factors pass through shared memory a *step* at a time, and the next step is
// fetched while this one is multiplied.

#include "algorithms/conv/gpu/packed_weight.h"
#include "algorithms/conv/gpu/tiles_with_taps.h"
#include "algorithms/conv/kernels/tile_taps.h"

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

/// The channels, or the pairs, that a step sums over.
constexpr int kDepth = 16;
constexpr int kPatchQuads = kPatch / 4;
/// A lane sums for this many slots or input channels, and for one quad of each output patch.
constexpr int kLaneRows = 8;

/// A lane's place in a warp of 4 rows by 8 columns. Each four lanes are a square, because shared
/// memory is twice as fast when pairs of them read the same quad.
struct Place {
  VOXNEAR_DEVICE explicit Place(const Group& group)
      : row(group.lane() / 16 * 2 + group.lane() % 2), column(group.lane() / 2 % 8) {}

  int row;
  int column;
};

/// A block takes `kPatches` output patches. Each warp has a tile, and they share the weights.
template <class T, int kPatches>
struct TileProduct {
  static constexpr int kTiles = 4;
  static constexpr int kStepQuads = kDepth / 4;
  static_assert(kTiles * Group::kLanes == kDepth * kPatchQuads && kBandTiles % kTiles == 0);

  struct Step {
    Quad<T> features[kTiles][kTileSlots][kStepQuads + 1];  // the odd width spreads the banks
    Quad<T> weights[kPatches][kDepth * kPatchQuads];
  };

  /// Steps use the two in turn, so that one barrier is enough.
  struct Shared {
    Step steps[2];
  };

  VOXNEAR_DEVICE void operator()(const Block& block, Shared& shared) const {
    const Group group = block.group();
    const int blocks = view.weight.out_patches / kPatches;
    const std::int64_t first_tile = block.index() / blocks * kTiles;
    const std::int64_t tile = first_tile + block.group_index();
    const int first_patch = static_cast<int>(block.index() % blocks) * kPatches;
    const Place place(group);

    Quad<T> sums[kLaneRows][kPatches] = {};

    // Each lane holds the row of one slot, and reads it a tap ahead.
    TileTaps<kTiles> taps(view.map, first_tile);
    const auto row_at = [&](int tap) {
      return tap >= 0 ? view.map.sources_of(tile, tap)[group.lane()] : -1;
    };
    int tap = taps.next();
    int next_tap = taps.next();
    std::int32_t row = row_at(tap);
    std::int32_t next_row = row_at(next_tap);
    int in = 0;
    Quad<T> features[kStepQuads];
    Quad<T> weights[kPatches];
    const auto fetch = [&] {
      if (tap < 0) return;
      VOXNEAR_UNROLL
      for (int i = 0; i < kStepQuads; ++i) {
        features[i] =
            gather_quad(view.sources, view.ins, group.shuffle(row, 8 * i + group.lane() / 4),
                        in + group.lane() % 4 * 4);
      }
      const T* first = view.weight.patch(tap, in / kPatch, first_patch) +
                       RowMajorPatch::place(in % kPatch, 0) + 4 * block.thread();
      VOXNEAR_UNROLL
      for (int p = 0; p < kPatches; ++p) weights[p] = load_quad(first + p * kPatchSize);
    };

    fetch();
    for (int turn = 0; tap >= 0; turn ^= 1) {
      Step& step = shared.steps[turn];
      auto& own = step.features[block.group_index()];
      VOXNEAR_UNROLL
      for (int i = 0; i < kStepQuads; ++i)
        own[8 * i + group.lane() / 4][group.lane() % 4] = features[i];
      VOXNEAR_UNROLL
      for (int p = 0; p < kPatches; ++p) step.weights[p][block.thread()] = weights[p];
      block.sync();
      const int quads = group.any(row >= 0) ? minimum(kStepQuads, (view.ins - in) / 4) : 0;
      in += kDepth;
      if (in >= view.ins) {
        in = 0;
        tap = next_tap;
        row = next_row;
        next_tap = taps.next();
        next_row = row_at(next_tap);
      }
      fetch();
      for (int quad = 0; quad < quads; ++quad) {
        Quad<T> factors[kLaneRows];
        VOXNEAR_UNROLL
        for (int r = 0; r < kLaneRows; ++r) factors[r] = own[4 * r + place.row][quad];
        VOXNEAR_UNROLL
        for (int n = 0; n < 4 * kPatches; ++n) {
          const int k = n / kPatches;
          const Quad<T> weight =
              step.weights[n % kPatches][(4 * quad + k) * kPatchQuads + place.column];
          VOXNEAR_UNROLL
          for (int r = 0; r < kLaneRows; ++r)
            add_multiple(sums[r][n % kPatches], factors[r].at[k], weight);
        }
      }
    }
    write(sums, tile, first_patch, place);
  }

  VOXNEAR_DEVICE void write(const Quad<T> (&sums)[kLaneRows][kPatches], std::int64_t tile,
                            int first_patch, Place place) const {
    VOXNEAR_UNROLL
    for (int r = 0; r < kLaneRows; ++r) {
      const std::int64_t row = view.map.targets_of(tile)[4 * r + place.row];
      VOXNEAR_UNROLL
      for (int p = 0; p < kPatches; ++p) {
        const int out = (first_patch + p) * kPatch + 4 * place.column;
        if (row < 0 || out >= view.outs) continue;
        Quad<T> result = load_quad(view.weight.bias + out);
        const Quad<T> factors = load_quad(view.weight.factors + out);
        VOXNEAR_UNROLL
        for (int i = 0; i < 4; ++i) {
          result.at[i] = larger_or_nan(
              fused_multiply_add(sums[r][p].at[i], factors.at[i], result.at[i]), view.least);
        }
        *reinterpret_cast<Quad<T>*>(view.targets + row * view.outs + out) = result;
      }
    }
  }

  ProductView<T> view;
};

/// A block sums a square of `kPatches` patches a side. Each warp has one row of them, and fetches
/// one patch's channels of both rows of each pair. A step is half a tile.
template <class T, int kPatches>
struct TileOuterProduct {
  struct Step {
    Quad<T> features[kPatches][kDepth * kPatchQuads];
    Quad<T> gradients[kPatches][kDepth * kPatchQuads];
  };

  struct Shared {
    Step steps[2];
  };

  VOXNEAR_DEVICE void operator()(const Block& block, Shared& shared) const {
    const Group group = block.group();
    const int warp = block.group_index();
    const OuterTask task = view.task(block.index());
    const Place place(group);

    // Each lane holds the rows of one slot, and reads them a tile ahead.
    TilesWithTaps<> tiles(view.map, view.parts, task, group);
    std::int32_t next_source = -1;
    std::int32_t next_target = -1;
    const auto look_up = [&] {
      const int tile = tiles.next(view.map);
      next_source = tile >= 0 ? view.map.sources_of(tile, task.tap)[group.lane()] : -1;
      next_target = tile >= 0 ? view.map.targets_of(tile)[group.lane()] : -1;
    };
    std::int32_t source = -1;
    std::int32_t target = -1;
    std::uint32_t left = 0;  // the tile's slots that have the tap, and are not yet fetched
    Quad<T> features[4];
    Quad<T> gradients[4];
    // Returns a bit for each of the step's pairs that exists, and 0 after the last step.
    const auto fetch = [&]() -> std::uint32_t {
      if (left == 0) {
        source = next_source;
        target = source >= 0 ? next_target : -1;
        left = group.ballot(source >= 0);
        if (left == 0) return 0;  // masks are exact, so this was no tile
        look_up();
      }
      const int first_slot = lowest_bit(left) / kDepth * kDepth;
      const std::uint32_t pairs = left >> first_slot & ((1U << kDepth) - 1);
      left ^= pairs << first_slot;
      const int channel = warp * kPatch + group.lane() % kPatchQuads * 4;
      VOXNEAR_UNROLL
      for (int i = 0; i < 4; ++i) {
        const int slot = first_slot + 4 * i + group.lane() / kPatchQuads;
        features[i] = gather_quad(view.sources, view.ins, group.shuffle(source, slot),
                                  task.first_in + channel);
        gradients[i] = gather_quad(view.targets, view.outs, group.shuffle(target, slot),
                                   task.first_out + channel);
      }
      return pairs;
    };

    Quad<T> sums[kLaneRows][kPatches] = {};
    look_up();
    for (std::uint32_t next = fetch(), turn = 0; next != 0; turn ^= 1) {
      Step& step = shared.steps[turn];
      VOXNEAR_UNROLL
      for (int i = 0; i < 4; ++i) {
        step.features[warp][i * Group::kLanes + group.lane()] = features[i];
        step.gradients[warp][i * Group::kLanes + group.lane()] = gradients[i];
      }
      block.sync();
      const std::uint32_t pairs = next;
      next = fetch();
      for (int first = 0; first < kDepth; first += 4) {
        if ((pairs >> first & 15) == 0) continue;
        VOXNEAR_UNROLL
        for (int pair = first; pair < first + 4; ++pair) {
          const Quad<T>* own = step.features[warp] + pair * kPatchQuads + 2 * place.row;
          const Quad<T> factors[2] = {own[0], own[1]};
          VOXNEAR_UNROLL
          for (int p = 0; p < kPatches; ++p) {
            const Quad<T> gradient = step.gradients[p][pair * kPatchQuads + place.column];
            VOXNEAR_UNROLL
            for (int r = 0; r < kLaneRows; ++r)
              add_multiple(sums[r][p], factors[r / 4].at[r % 4], gradient);
          }
        }
      }
    }

    VOXNEAR_UNROLL
    for (int n = 0; n < kLaneRows * kPatches; ++n) {
      const int in = task.first_in + warp * kPatch + place.row * kLaneRows + n / kPatches;
      const int out = task.first_out + n % kPatches * kPatch + 4 * place.column;
      if (in >= view.ins || out >= view.outs) continue;
      *reinterpret_cast<Quad<T>*>(view.sums_of(task, in) + out) = sums[n / kPatches][n % kPatches];
    }
  }

  OuterView<T> view;
};

/// Calls `body(T{}, patches)` with the most patches that leave none empty in `width` channels. More
/// patches make fewer reads for each sum, but float64 has no registers for them.
template <class Body>
decltype(auto) visit_shape(DType dtype, std::int64_t width, Body body) {
  if (dtype == DType::float64) return body(double{}, std::integral_constant<int, 1>{});
  const std::int64_t patches = ceil_div(width, kPatch);
  if (patches % 2 == 0) return body(float{}, std::integral_constant<int, 2>{});
  if (patches % 3 == 0) return body(float{}, std::integral_constant<int, 3>{});
  return body(float{}, std::integral_constant<int, 1>{});
}

void multiply(Context& context, const Product& product) {
  Executor executor(context);
  visit_shape(product.targets.dtype(), product.weight.outs,
              [&]<class T, int kPatches>(T, std::integral_constant<int, kPatches>) {
                using Kernel = TileProduct<T, kPatches>;
                const auto weight = pack_weight<T, RowMajorPatch>(executor, product, kPatches);
                executor.for_each_block<Kernel::kTiles * Group::kLanes, typename Kernel::Shared,
                                        sizeof(T) == 4 ? 5 - kPatches : 2>(
                    "convolve",
                    product.map.tiles / Kernel::kTiles * (weight.out_patches / kPatches),
                    Kernel{{product, weight}});
              });
}

AnyArray multiply_outer(Context& context, const OuterProduct& product) {
  // Several waves of warps on a large GPU, each with enough pairs to outweigh writing its sums.
  constexpr std::int64_t kWantedWarps = 16384;
  constexpr std::int64_t kFewestTiles = 8;
  return visit_shape(
      product.targets.dtype(), std::min(product.sources.shape()[1], product.targets.shape()[1]),
      [&]<class T, int kPatches>(T, std::integral_constant<int, kPatches>) {
        using Kernel = TileOuterProduct<T, kPatches>;
        OuterView<T> view(product, {kPatches * kPatch, kPatches * kPatch}, kWantedWarps / kPatches,
                          kFewestTiles);
        AnyArray sums = view.allocate_sums(context);
        Executor(context).for_each_block<kPatches * Group::kLanes, typename Kernel::Shared>(
            "weight gradient", view.tasks(), Kernel{view});
        return sums;
      });
}

const Implements product_registration(ops_of(Engine::plain).multiply, multiply);
const Implements outer_registration(ops_of(Engine::plain).multiply_outer, multiply_outer);

}  // namespace
}  // namespace voxnear::detail::conv
