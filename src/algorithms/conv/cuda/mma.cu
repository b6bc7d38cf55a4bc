// The mma engine, for every GPU with tensor cores. Each warp works alone: it needs no shared memory
// and no barrier to multiply, and skips every tap that its own 32 rows lack.
//
// A tensor core wants each lane to hold a few channels of a few rows. A sum over channels may run
// in any order, as long as the packed weight agrees. So the order is chosen such that a lane's
// share of a row is 16 adjacent bytes, and features go from global memory straight to the registers
// that are multiplied. The four lanes of one g hold a *slice* of a row: 64 bytes.

#include "algorithms/conv/cuda/fragments.h"
#include "algorithms/conv/kernels/tile_taps.h"
#include "backend/cuda/half_mma.h"

namespace voxnear::detail::conv {
namespace {

template <int kWords>
struct alignas(4 * kWords) Words {
  std::uint32_t at[kWords];
};

/// The channels in 16 bytes.
template <class T>
inline constexpr int kVector = 16 / sizeof(T);

template <class T>
inline constexpr int kSlice = 4 * kVector<T>;

/// Reads memory that no thread writes, or gives zeros without touching it.
template <int kWords>
__device__ Words<kWords> load_if(const void* from, bool wanted) {
  Words<kWords> words{};
  std::uint32_t* w = words.at;
  if constexpr (kWords == 4) {
    asm volatile(
        "{.reg .pred p; setp.ne.b32 p, %5, 0; @p ld.global.nc.L2::128B.v4.b32 {%0,%1,%2,%3}, [%4];}"
        : "+r"(w[0]), "+r"(w[1]), "+r"(w[2]), "+r"(w[3])
        : "l"(from), "r"(int{wanted}));
  } else {
    asm volatile("{.reg .pred p; setp.ne.b32 p, %3, 0; @p ld.global.nc.v2.b32 {%0,%1}, [%2];}"
                 : "+r"(w[0]), "+r"(w[1])
                 : "l"(from), "r"(int{wanted}));
  }
  return words;
}

/// A row's channels from `channel` on, or zeros for row -1 and past the width.
template <int kWords, class T>
__device__ Words<kWords> gather(const T* rows, int width, std::uint32_t row, int channel) {
  return load_if<kWords>(row_at(rows + channel, width, row),
                         static_cast<std::int32_t>(row) >= 0 && channel < width);
}

[[maybe_unused]] __device__ std::uint32_t round_to_tf32(std::uint32_t word) {
#if __CUDA_ARCH__ >= 800
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(word) : "f"(bit_cast<float>(word)));
#endif
  return word;
}

#define VOXNEAR_MMA(kind)                                                               \
  asm("mma.sync.aligned." kind " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                      \
      : "r"(a.at[0]), "r"(a.at[1]), "r"(a.at[2]), "r"(a.at[3]), "r"(b.at[0]), "r"(b.at[1]))

/// Adds the product of 16 rows of 32 bytes, and as many channels of 8 columns.
template <class T>
__device__ void mma([[maybe_unused]] float* sums, [[maybe_unused]] Words<4> a,
                    [[maybe_unused]] Words<2> b) {
  if constexpr (std::is_same_v<T, Float16>) half_mma(sums, a.at, b.at);
#if __CUDA_ARCH__ >= 800  // Turing has only float16
  if constexpr (std::is_same_v<T, BFloat16>) {
    VOXNEAR_MMA("m16n8k16.row.col.f32.bf16.bf16.f32");
  } else if constexpr (std::is_same_v<T, float>) {
    for (std::uint32_t& word : a.at) word = round_to_tf32(word);
    for (std::uint32_t& word : b.at) word = round_to_tf32(word);
    VOXNEAR_MMA("m16n8k8.row.col.f32.tf32.tf32.f32");
  }
#endif
}

template <class T>
__device__ void store_quad(T* to, float4 quad, float least) {
  if constexpr (std::is_same_v<T, float>) {
    *reinterpret_cast<float4*>(to) = {larger_or_nan(quad.x, least), larger_or_nan(quad.y, least),
                                      larger_or_nan(quad.z, least), larger_or_nan(quad.w, least)};
  } else {
    *reinterpret_cast<uint2*>(to) = {rounded_pair<T>(quad.x, quad.y, least),
                                     rounded_pair<T>(quad.z, quad.w, least)};
  }
}

/// A patch as `[slice, half of the slice, pair of columns, lane, 16 bytes]`: the left operands of
/// four instructions, in which lane g has the output channels from 4g up to 4g + 4.
template <class T>
struct LanePatch {
  __device__ static int place(int in, int out) {
    constexpr int kInWord = kVector<T> / 4;
    const int word = in % kVector<T> / kInWord;
    const int operand = (in / kSlice<T> * 2 + word / 2) * 2 + out / 2 % 2;
    const int lane = out / 4 * 4 + in % kSlice<T> / kVector<T>;
    return (operand * 32 + lane) * kVector<T> + (word % 2 * 2 + out % 2) * kInWord + in % kInWord;
  }
};

/// One tile by `kPatches` output patches. Features are the right operand, whose registers all come
/// from one row. A lane reads the four slots from 4g on, and writes the eight from 8t on. Features
/// are fetched a slice ahead of their use, and their rows a tap ahead of that.
template <class T, int kPatches>
struct TileProduct {
  __device__ void operator()(const Group& group, std::int64_t task) const {
    const MapView& map = view.map;
    const auto blocks = static_cast<std::uint32_t>(view.weight.out_patches / kPatches);
    const std::int64_t tile = blocks == 1 ? task : task / blocks;
    const int first_patch = static_cast<int>(task - tile * blocks) * kPatches;
    const int g = group.lane() / 4;
    const int t = group.lane() % 4;
    if (group.lane() < map.taps && map.has(tile, group.lane())) {
      prefetch(map.sources_of(tile, group.lane()));
    }

    TileTaps<> taps(map, tile);
    const auto rows_at = [&](int tap) {
      return load_if<4>(map.sources_of(tile, tap) + 4 * g, tap >= 0);
    };
    int tap = taps.next();
    Words<4> rows = rows_at(tap);
    int next_tap = taps.next();
    Words<4> next_rows = rows_at(next_tap);
    int in = 0;
    struct Step {
      Words<4> features[4];
      const uint4* weights;  ///< null after the last step
    };
    const auto fetch = [&](Step& step) {
      step.weights = nullptr;
      if (tap < 0) return;
      step.weights = reinterpret_cast<const uint4*>(
                         view.weight.patch(tap, in / kPatch, first_patch) + in % kPatch * kPatch) +
                     group.lane();
      VOXNEAR_UNROLL
      for (int r = 0; r < 4; ++r) {
        step.features[r] = gather<4>(view.sources, view.ins, rows.at[r], in + t * kVector<T>);
      }
      in += kSlice<T>;
      if (in < view.ins) return;
      in = 0;
      tap = next_tap;
      rows = next_rows;
      next_tap = taps.next();
      next_rows = rows_at(next_tap);
    };

    float sums[4][2 * kPatches][4] = {};
    const auto multiply = [&](const Step& step) {
      VOXNEAR_UNROLL
      for (int n = 0; n < 4 * kPatches; ++n) {
        const int pair = n % (2 * kPatches);
        const int half = n / (2 * kPatches);
        const auto weights = bit_cast<Words<4>>(
            __ldg(step.weights + pair / 2 * (kPatchSize / kVector<T>)+(2 * half + pair % 2) * 32));
        VOXNEAR_UNROLL
        for (int r = 0; r < 4; ++r) {
          mma<T>(sums[r][pair], weights,
                 {step.features[r].at[2 * half], step.features[r].at[2 * half + 1]});
        }
      }
    };
    Step even{};
    Step odd{};
    fetch(even);
    while (even.weights != nullptr) {
      fetch(odd);
      multiply(even);
      fetch(even);
      if (odd.weights != nullptr) multiply(odd);
    }

    VOXNEAR_UNROLL
    for (int half = 0; half < 2; ++half) {
      const auto targets = load_if<4>(map.targets_of(tile) + 8 * t + 4 * half, true);
      VOXNEAR_UNROLL
      for (int n = 0; n < 4 * kPatches; ++n) {
        const std::int64_t row = static_cast<std::int32_t>(targets.at[n % 4]);
        const int out = (first_patch + n / 4) * kPatch + 4 * g;
        if (row < 0 || out >= view.outs) continue;
        const float* low = sums[n % 4][n / 4 * 2] + half;
        const float* high = sums[n % 4][n / 4 * 2 + 1] + half;
        const auto bias = __ldg(reinterpret_cast<const float4*>(view.weight.bias + out));
        const auto factor = __ldg(reinterpret_cast<const float4*>(view.weight.factors + out));
        store_quad(view.targets + row * view.outs + out,
                   {fmaf(low[0], factor.x, bias.x), fmaf(low[2], factor.y, bias.y),
                    fmaf(high[0], factor.z, bias.z), fmaf(high[2], factor.w, bias.w)},
                   view.least);
      }
    }
  }

  ProductView<T> view;
};

/// A square block of a weight's gradient, in which lane g has `kEach` adjacent channels of both
/// rows of a pair. Here the sum runs over pairs, so lane t takes a tile's slots from 8t on, and the
/// 16-bit types are interleaved from two rows. Four warps share a task, and add their sums up in
/// turn.
template <class T, int kEach>
struct TileOuterProduct {
  static constexpr int kWarps = 4;
  static constexpr int kSide = 8 * kEach;
  static constexpr int kWords = kEach * sizeof(T) / 4;
  static constexpr int kRowsInWord = 4 / sizeof(T);

  struct Shared {
    float sums[kSide][kSide + 4];  // the padding spreads a warp's rows over the banks
  };

  /// One channel of the next `kRowsInWord` rows.
  __device__ static std::uint32_t across_rows(const Words<kWords>* rows, int channel) {
    if constexpr (kRowsInWord == 1) {
      return rows[0].at[channel];
    } else {
      return __byte_perm(rows[0].at[channel / 2], rows[1].at[channel / 2],
                         channel % 2 == 0 ? 0x5410 : 0x7632);
    }
  }

  __device__ void operator()(const Block& block, Shared& shared) const {
    const OuterTask task = view.task(block.index());
    const int g = block.group().lane() / 4;
    const int t = block.group().lane() % 4;
    TilesWithTaps<> tiles(view.map, view.parts, task, block.group(), block.group_index(), kWarps);
    Words<4> sources[2];
    Words<4> targets[2];
    const auto fetch_rows = [&] {
      const int tile = tiles.next(view.map);
      VOXNEAR_UNROLL
      for (int i = 0; i < 2; ++i) {
        sources[i] = load_if<4>(view.map.sources_of(tile, task.tap) + 8 * t + 4 * i, tile >= 0);
        targets[i] = load_if<4>(view.map.targets_of(tile) + 8 * t + 4 * i, tile >= 0);
      }
      return tile >= 0;
    };

    float sums[kEach / 2][kEach][4] = {};
    for (bool more = fetch_rows(); more;) {
      Words<kWords> features[8];
      Words<kWords> gradients[8];
      VOXNEAR_UNROLL
      for (int r = 0; r < 8; ++r) {
        const std::uint32_t source = sources[r / 4].at[r % 4];
        const std::uint32_t target = targets[r / 4].at[r % 4] | (source & 0x80000000);
        features[r] = gather<kWords>(view.sources, view.ins, source, task.first_in + g * kEach);
        gradients[r] = gather<kWords>(view.targets, view.outs, target, task.first_out + g * kEach);
      }
      more = fetch_rows();
      VOXNEAR_UNROLL
      for (int r = 0; r < 8; r += 2 * kRowsInWord) {
        const int later = r + kRowsInWord;
        VOXNEAR_UNROLL
        for (int i = 0; i < kEach / 2; ++i) {
          const Words<4> a{across_rows(features + r, 2 * i), across_rows(features + r, 2 * i + 1),
                           across_rows(features + later, 2 * i),
                           across_rows(features + later, 2 * i + 1)};
          VOXNEAR_UNROLL
          for (int j = 0; j < kEach; ++j) {
            mma<T>(sums[i][j], a,
                   {across_rows(gradients + r, j), across_rows(gradients + later, j)});
          }
        }
      }
    }

    for (int turn = 0; turn < kWarps; ++turn) {
      if (turn == block.group_index()) {
        VOXNEAR_UNROLL
        for (int n = 0; n < 2 * kEach * kEach; n += 4) {
          const int in = n / (2 * kEach);
          const int out = n % (2 * kEach);
          const auto own = [&](int j) {
            return sums[in / 2][out % kEach + j][in % 2 * 2 + out / kEach];
          };
          auto& sum = *reinterpret_cast<float4*>(&shared.sums[in * 8 + g][2 * kEach * t + out]);
          const float4 before = turn == 0 ? float4{} : sum;
          sum = {before.x + own(0), before.y + own(1), before.z + own(2), before.w + own(3)};
        }
      }
      block.sync();
    }
    for (int n = 4 * block.thread(); n < kSide * kSide; n += 4 * block.size()) {
      const int row = n / kSide;
      const int in = task.first_in + row % 8 * kEach + row / 8;
      const int out = task.first_out + n % kSide;
      if (in >= view.ins || out >= view.outs) continue;
      *reinterpret_cast<float4*>(view.sums_of(task, in) + out) =
          *reinterpret_cast<const float4*>(&shared.sums[row][n % kSide]);
    }
  }

  OuterView<T> view;
};

template <class T, int kPatches>
void multiply_in(Context& context, const Product& product) {
  Executor executor(context);
  const auto weight = pack_weight<T, LanePatch<T>>(executor, product, kPatches);
  executor.for_each_group<NoShared, kPatches == 1 ? 4 : 3>(
      "convolve", product.map.tiles * (weight.out_patches / kPatches),
      TileProduct<T, kPatches>{{product, weight}});
}

template <class T, int kEach>
AnyArray multiply_outer_in(Context& context, const OuterProduct& product) {
  using Kernel = TileOuterProduct<T, kEach>;
  // Several waves of blocks on a large GPU, each with enough pairs to outweigh writing its sums.
  constexpr std::int64_t kWantedBlocks = kEach == 4 ? 4096 : 2560;
  constexpr std::int64_t kFewestTiles = 64;
  OuterView<T> view(product, {Kernel::kSide, Kernel::kSide}, kWantedBlocks, kFewestTiles);
  AnyArray sums = view.allocate_sums(context);
  Executor(context)
      .for_each_block<32 * Kernel::kWarps, typename Kernel::Shared, kEach == 4 ? 4 : 2>(
          "weight gradient", view.tasks(), Kernel{view});
  return sums;
}

void multiply(Context& context, const Product& product) {
  const auto in_type = [&]<class T>(T) {
    (product.weight.outs <= kPatch ? multiply_in<T, 1> : multiply_in<T, 2>)(context, product);
  };
  const DType dtype = product.sources.dtype();
  dtype == DType::float32 ? in_type(float{}) : visit_half(dtype, in_type);
}

AnyArray multiply_outer(Context& context, const OuterProduct& product) {
  if (product.sources.dtype() == DType::float32)
    return multiply_outer_in<float, 4>(context, product);
  const bool narrow = std::min(product.sources.shape()[1], product.targets.shape()[1]) <= kPatch;
  return visit_half(product.sources.dtype(), [&]<class T>(T) {
    return (narrow ? multiply_outer_in<T, 4> : multiply_outer_in<T, 8>)(context, product);
  });
}

/// Its attributes tell which architecture the code that runs was compiled for. With PTX, that may
/// be older than the GPU.
__global__ void probe() {}

Engine fastest_engine(Context& context, DType dtype) {
  thread_local int known_device = -1;
  thread_local cudaFuncAttributes code;
  if (known_device != context.device().index) {
    check_cuda(cudaFuncGetAttributes(&code, probe), "cudaFuncGetAttributes");
    known_device = context.device().index;
  }
  if (code.ptxVersion < 80 && dtype != DType::float16) return Engine::plain;
  const bool has_wgmma =
      code.binaryVersion == 90 && ops_of(Engine::wgmma).multiply.exists_on(context.device());
  return has_wgmma && dtype != DType::float32 ? Engine::wgmma : Engine::mma;
}

const Implements engine_registration(fastest_engine_op, fastest_engine);
const Implements product_registration(ops_of(Engine::mma).multiply, multiply);
const Implements outer_registration(ops_of(Engine::mma).multiply_outer, multiply_outer);

}  // namespace
}  // namespace voxnear::detail::conv
