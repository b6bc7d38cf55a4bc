// The plain engine on the CPU. A thread lists the pairs of a tap in a run of tiles, so it
// multiplies no zeros, and feeds them to one micro-kernel: a few rows by two vectors of sums, in
// registers.

#include <algorithm>
#include <array>
#include <vector>

#include "algorithms/conv/kernels/operands.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "algorithms/conv/cpu/simd.cpp"
#include "search/common/cpu/targets.h"
// The targets must be chosen before these.
#include <hwy/aligned_allocator.h>
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace voxnear::detail::conv::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

/// With two vectors for each, these fill the registers: 32 with AVX-512, and otherwise 16.
constexpr int kRows = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3 ? 12 : 6;

/// A vector of a size that is known when compiling, so that arrays can hold it.
template <class T>
using Tag = hn::CappedTag<T, HWY_HAVE_SCALABLE ? 16 / sizeof(T) : kPatch / 2>;

template <class T>
constexpr int kLanes = static_cast<int>(hn::MaxLanes(Tag<T>()));

// SVE's vectors cannot be elements of an array, so the sums are the parameters of a recursion.
template <int kCount, class T, class Factor, class Terms, class SumsOf, class... Sums>
HWY_INLINE void add_products(int depth, const Factor& factor, const Terms& terms,
                             const SumsOf& sums_of, Sums... sums) {
  constexpr Tag<T> kTag;
  constexpr int kLoaded = sizeof...(Sums);
  if constexpr (kLoaded < 2 * kCount) {
    add_products<kCount, T>(depth, factor, terms, sums_of, sums...,
                            hn::LoadU(kTag, sums_of(kLoaded / 2) + kLoaded % 2 * kLanes<T>));
  } else {
    for (int k = 0; k < depth; ++k) {
      const auto low = hn::LoadU(kTag, terms(k));
      const auto high = hn::LoadU(kTag, terms(k) + kLanes<T>);
      int i = 0;
      ((sums = hn::MulAdd(hn::Set(kTag, factor(i / 2, k)), i % 2 == 0 ? low : high, sums), ++i),
       ...);
    }
    int i = 0;
    ((hn::StoreU(sums, kTag, sums_of(i / 2) + i % 2 * kLanes<T>), ++i), ...);
  }
}

/// The pairs of one tap in a run of tiles.
struct Pairs {
  static constexpr int kMostTiles = 16;
  static constexpr int kMost = kMostTiles * kTileSlots;

  std::array<std::int32_t, kMost> sources;
  std::array<std::int32_t, kMost> slots;  ///< counted from the run's first
  int count;

  Pairs(const MapView& map, std::int64_t first_tile, std::int64_t end_tile, int tap) : count(0) {
    for (std::int64_t tile = first_tile; tile < end_tile; ++tile) {
      if (!map.has(tile, tap)) continue;
      for (int slot = 0; slot < kTileSlots; ++slot) {
        sources[count] = map.sources_of(tile, tap)[slot];
        slots[count] = static_cast<std::int32_t>(tile - first_tile) * kTileSlots + slot;
        count += sources[count] >= 0 ? 1 : 0;
      }
    }
  }
};

/// Adds `kCount` pairs, from `first` on, to one output patch's sums. `sums` has a last row to
/// spare.
template <int kCount, class T>
HWY_NOINLINE void add_pairs(const ProductView<T>& view, const Pairs& pairs, int first,
                            const T* weights, T* sums) {
  const T* rows[kCount];
  T* outs[kCount];
  for (int r = 0; r < kCount; ++r) {
    const bool used = first + r < pairs.count;
    rows[r] = view.sources + std::int64_t{pairs.sources[used ? first + r : first]} * view.ins;
    outs[r] = sums + (used ? pairs.slots[first + r] : Pairs::kMost) * kPatch;
  }
  for (int column = 0; column < kPatch; column += 2 * kLanes<T>) {
    add_products<kCount, T>(
        view.ins, [&](int r, int k) { return rows[r][k]; },
        [&](int k) { return weights + k * kPatch + column; },
        [&](int r) { return outs[r] + column; });
  }
}

/// The output patches from `first_patch` up to `end_patch` of a run of tiles.
template <class T>
void convolve_run(const ProductView<T>& view, std::int64_t first_tile, std::int64_t end_tile,
                  int first_patch, int end_patch) {
  constexpr int kPanel = (Pairs::kMost + 1) * kPatch;
  const auto slots = static_cast<int>(end_tile - first_tile) * kTileSlots;
  const auto memory =
      hwy::AllocateAligned<T>(static_cast<std::size_t>(end_patch - first_patch) * kPanel);
  if (!memory) throw MemoryError("out of memory on cpu: cannot allocate a convolution's sums");
  const auto sums_of = [&](int patch) { return memory.get() + (patch - first_patch) * kPanel; };
  for (int patch = first_patch; patch < end_patch; ++patch) {
    for (int slot = 0; slot < slots; ++slot) {
      std::copy_n(view.weight.bias + patch * kPatch, kPatch, sums_of(patch) + slot * kPatch);
    }
    std::fill_n(sums_of(patch) + Pairs::kMost * kPatch, kPatch, T{0});
  }

  for (int tap = 0; tap < view.map.taps; ++tap) {
    const Pairs pairs(view.map, first_tile, end_tile, tap);
    for (int patch = first_patch; patch < end_patch; ++patch) {
      const T* weights = view.weight.patch(tap, 0, patch);
      int first = 0;
      for (; first + kRows / 2 < pairs.count; first += kRows) {
        if (patch == first_patch) {  // the first patch meets each row outside the cache
          for (int next = first + kRows; next < std::min(first + 2 * kRows, pairs.count); ++next) {
            const T* row = view.sources + std::int64_t{pairs.sources[next]} * view.ins;
            for (int in = 0; in < view.ins; in += 64 / sizeof(T)) hwy::Prefetch(row + in);
          }
        }
        add_pairs<kRows>(view, pairs, first, weights, sums_of(patch));
      }
      if (first < pairs.count) add_pairs<kRows / 2>(view, pairs, first, weights, sums_of(patch));
    }
  }

  for (int slot = 0; slot < slots; ++slot) {
    const std::int64_t row = view.map.targets_of(first_tile)[slot];
    for (int patch = first_patch; patch < end_patch && row >= 0; ++patch) {
      std::copy_n(sums_of(patch) + slot * kPatch, std::min(kPatch, view.outs - patch * kPatch),
                  view.targets + row * view.outs + patch * kPatch);
    }
  }
}

/// One task of a weight's gradient. A few pairs at a time are copied side by side, and the sums of
/// `kRows` input channels stay in registers across them.
template <class T>
void sum_outer(const OuterView<T>& view, const OuterTask& task) {
  constexpr int kDepth = 64;
  const int ins = std::min(view.block_ins, view.ins - task.first_in);
  const int outs = std::min(view.block_outs, view.outs - task.first_out);
  const int in_step = ceil_div(ins, kRows) * kRows;
  const int out_step = ceil_div(outs, kPatch) * kPatch;
  const std::size_t size = (kDepth + in_step) * out_step + kDepth * in_step;
  const auto memory = hwy::AllocateAligned<T>(size);
  if (!memory) throw MemoryError("out of memory on cpu: cannot allocate a convolution's sums");
  std::fill_n(memory.get(), size, T{0});
  T* sums = memory.get();
  T* gradients = sums + in_step * out_step;
  T* features = gradients + kDepth * out_step;

  const std::int64_t end = view.parts.end(task.part);
  for (std::int64_t tile = view.parts.begin(task.part); tile < end; tile += Pairs::kMostTiles) {
    const Pairs pairs(view.map, tile, std::min(end, tile + Pairs::kMostTiles), task.tap);
    for (int first = 0; first < pairs.count; first += kDepth) {
      const int depth = std::min(kDepth, pairs.count - first);
      for (int k = 0; k < depth; ++k) {
        const std::int64_t source = pairs.sources[first + k];
        const std::int64_t target = view.map.targets_of(tile)[pairs.slots[first + k]];
        std::copy_n(view.sources + source * view.ins + task.first_in, ins, features + k * in_step);
        std::copy_n(view.targets + target * view.outs + task.first_out, outs,
                    gradients + k * out_step);
      }
      for (int out = 0; out < outs; out += 2 * kLanes<T>) {
        for (int in = 0; in < ins; in += kRows) {
          add_products<kRows, T>(
              depth, [&](int r, int k) { return features[k * in_step + in + r]; },
              [&](int k) { return gradients + k * out_step + out; },
              [&](int r) { return sums + (in + r) * out_step + out; });
        }
      }
    }
  }
  for (int in = 0; in < ins; ++in) {
    std::copy_n(sums + in * out_step, outs,
                view.sums_of(task, task.first_in + in) + task.first_out);
  }
}

template <class T>
void multiply_as(Context& context, const Product& product) {
  // Four patches of a run's sums fit in the second-level cache. Small maps take fewer at a time, to
  // have a task for every thread; the order of each sum stays the same.
  constexpr int kMostPatches = 4;
  constexpr std::int64_t kWantedTasks = 32;
  Executor executor(context);
  const auto weight = pack_weight<T, RowMajorPatch>(executor, product, 1);
  const ProductView<T> view(product, weight);
  const std::int64_t runs = ceil_div(view.map.tiles, Pairs::kMostTiles);
  const int patches = runs < kWantedTasks ? 1 : kMostPatches;
  const int blocks = ceil_div(weight.out_patches, patches);
  ++counters().launches;
  parallel_ranges(runs * blocks, 1, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t task = begin; task < end; ++task) {
      const std::int64_t tile = task / blocks * Pairs::kMostTiles;
      const int patch = static_cast<int>(task % blocks) * patches;
      convolve_run(view, tile, std::min(view.map.tiles, tile + Pairs::kMostTiles), patch,
                   std::min(weight.out_patches, patch + patches));
    }
  });
}

template <class T>
AnyArray multiply_outer_as(Context& context, const OuterProduct& product) {
  constexpr std::int64_t kWantedTasks = 256;
  constexpr std::int64_t kFewestTiles = 64;
  OuterView<T> view(product, 132, 128, kWantedTasks, kFewestTiles);
  AnyArray sums = view.allocate_sums(context);
  ++counters().launches;
  parallel_ranges(view.tasks(), 1, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t task = begin; task < end; ++task) sum_outer(view, view.task(task));
  });
  return sums;
}

}  // namespace

void multiply(Context& context, const Product& product) {
  (product.sources.dtype() == DType::float64 ? multiply_as<double> : multiply_as<float>)(context,
                                                                                         product);
}

AnyArray multiply_outer(Context& context, const OuterProduct& product) {
  return (product.sources.dtype() == DType::float64 ? multiply_outer_as<double>
                                                    : multiply_outer_as<float>)(context, product);
}

}  // namespace voxnear::detail::conv::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace voxnear::detail::conv {
namespace {

HWY_EXPORT(multiply);
HWY_EXPORT(multiply_outer);

const Implements product_registration(ops_of(Engine::plain).multiply,
                                      [](Context& context, const Product& product) {
                                        HWY_DYNAMIC_DISPATCH(multiply)(context, product);
                                      });
const Implements outer_registration(ops_of(Engine::plain).multiply_outer,
                                    [](Context& context, const OuterProduct& product) {
                                      return HWY_DYNAMIC_DISPATCH(multiply_outer)(context, product);
                                    });

}  // namespace
}  // namespace voxnear::detail::conv
#endif
