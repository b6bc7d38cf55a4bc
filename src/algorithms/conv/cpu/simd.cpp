// The plain engine on the CPU. A thread lists the pairs of a tap in a run of tiles, so it
// multiplies no zeros, and feeds them to one micro-kernel: a few rows by two vectors of sums, in
// registers.

#include <algorithm>
#include <array>
#include <cstdlib>

#include "algorithms/conv/kernels/affine.h"
#include "algorithms/conv/kernels/outer_view.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "algorithms/conv/cpu/simd.cpp"
#include "backend/cpu/targets.h"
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
using Tag = hn::CappedTag<T, HWY_HAVE_SCALABLE ? 16 / sizeof(T) : 16>;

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

  Pairs(const MapView& map, std::int64_t first_tile, std::int64_t end_tile, int tap) {
    int listed = 0;  // the stores below could alias `count`, which would keep it out of a register
    for (std::int64_t tile = first_tile; tile < end_tile; ++tile) {
      if (!map.has(tile, tap)) continue;
      const std::int32_t* given = map.sources_of(tile, tap);
      const int first_slot = static_cast<int>(tile - first_tile) * kTileSlots;
      VOXNEAR_UNROLL
      for (int slot = 0; slot < kTileSlots; ++slot) {
        const std::int32_t source = given[slot];
        sources[listed] = source;
        slots[listed] = first_slot + slot;
        listed += source >= 0 ? 1 : 0;
      }
    }
    count = listed;
  }
};

/// A *panel* is the output channels that the micro-kernel takes at once.
template <class T>
constexpr int kPanel = 2 * kLanes<T>;

/// A `Product` with its weight packed in the order in which the micro-kernel reads it.
template <class T>
struct PackedProduct {
  MapView map;
  const T* sources;
  T* targets;
  int ins;
  int outs;
  int panels;
  Array<T> weights;  ///< `[taps, panels, ins, kPanel]`, padded with zeros
  Array<T> terms;    ///< `[2, panels, kPanel]`: the bias, and then the weights' factors
  T least;

  PackedProduct(Context& context, const Product& product)
      : map(product.map),
        sources(static_cast<const T*>(product.sources.data())),
        targets(static_cast<T*>(product.targets.mutable_data())),
        ins(product.weight.ins),
        outs(product.weight.outs),
        panels(ceil_div(outs, kPanel<T>)),
        weights(context.allocate<T>({map.taps, panels, ins, kPanel<T>})),
        terms(context.allocate<T>({2, panels, kPanel<T>})),
        least(least_result<T>(product)) {
    const Affine<T> affine(product);
    for (int out = 0; out < panels * kPanel<T>; ++out) {
      terms.data()[out] = out < outs ? affine.term(out) : 0;
      terms.data()[panels * kPanel<T> + out] = out < outs ? affine.factor(out) : 0;
    }
    pack_panels(product.weight);
  }

  [[nodiscard]] T* weights_of(int tap, int panel) const {
    return weights.data() + (std::int64_t{tap} * panels + panel) * ins * kPanel<T>;
  }

 private:
  // A network's weights come from main memory, so panels are taken in the order in which they lie.
  void pack_panels(const WeightView& weight) const {
    constexpr int kGrainWeights = 1 << 15;  // about what it costs to wake a thread
    const bool taps_inside = weight.out_step > std::abs(weight.tap_step);
    ++counters().launches;
    parallel_ranges(std::int64_t{map.taps} * panels, ceil_div(kGrainWeights, ins * kPanel<T>),
                    [&](std::int64_t begin, std::int64_t end) {
                      for (std::int64_t i = begin; i < end; ++i) {
                        pack_panel(weight,
                                   static_cast<int>(taps_inside ? i % map.taps : i / panels),
                                   static_cast<int>(taps_inside ? i / map.taps : i % panels));
                      }
                    });
  }

  HWY_NOINLINE void pack_panel(const WeightView weight, int tap, int panel) const {
    T* HWY_RESTRICT packed = weights_of(tap, panel);
    const T* factors = terms.data() + (panels + panel) * kPanel<T>;
    const std::int64_t corner = weight.at(tap, 0, panel * kPanel<T>);
    // Each case is its own loop, so that the usual ones have no test inside.
    const auto copy = [&](std::int64_t out_step, int width, DType dtype) HWY_ATTR {
      for (std::int64_t in = 0; in < weight.ins; ++in) {
        for (int out = 0; out < kPanel<T>; ++out) {
          const std::int64_t at = corner + in * weight.in_step + out * out_step;
          packed[in * kPanel<T> + out] =
              out < width ? load_feature<T>(weight.data, dtype, at) * factors[out] : 0;
        }
      }
    };
    const int width = outs - panel * kPanel<T>;
    if (width < kPanel<T> || weight.dtype != dtype_of<T>()) {
      copy(weight.out_step, width, weight.dtype);
    } else if (weight.out_step == 1) {
      copy(1, kPanel<T>, dtype_of<T>());
    } else {
      copy(weight.out_step, kPanel<T>, dtype_of<T>());
    }
  }
};

/// Adds `kCount` pairs, from `first` on, to the sums of some panels. `weights` is the first
/// panel's, and `sums` has a row for each slot and a last one to spare.
template <int kCount, class T>
HWY_NOINLINE void add_pairs(const PackedProduct<T>& product, const Pairs& pairs, int first,
                            const T* weights, int panels, T* sums) {
  constexpr int kLine = 64 / sizeof(T);
  const std::int64_t ins = product.ins;
  const T* rows[kCount];
  T* outs[kCount];
  for (int r = 0; r < kCount; ++r) {
    const bool used = first + r < pairs.count;
    rows[r] = product.sources + pairs.sources[used ? first + r : first] * ins;
    outs[r] = sums + (used ? pairs.slots[first + r] : Pairs::kMost) * panels * kPanel<T>;
  }
  // Each panel prefetches a share of the next pairs' rows. All at once would stall the core.
  const int share = ceil_div(kCount, panels);
  const int last = std::min(first + 2 * kCount, pairs.count);
  int next = first + kCount;
  for (int panel = 0; panel < panels; ++panel, weights += ins * kPanel<T>) {
    for (const int stop = std::min(next + share, last); next < stop; ++next) {
      const T* row = product.sources + pairs.sources[next] * ins;
      for (int in = 0; in < ins; in += kLine) hwy::Prefetch(row + in);
    }
    add_products<kCount, T>(
        product.ins, [&](int r, int k) { return rows[r][k]; },
        [&](int k) { return weights + k * kPanel<T>; },
        [&](int r) { return outs[r] + panel * kPanel<T>; });
  }
}

/// Some panels of a run of tiles.
template <class T>
void convolve_run(const PackedProduct<T>& product, std::int64_t first_tile, std::int64_t end_tile,
                  int first_panel, int panels) {
  const int first_out = first_panel * kPanel<T>;
  const int width = panels * kPanel<T>;
  const auto slots = static_cast<int>(end_tile - first_tile) * kTileSlots;
  const auto memory = hwy::AllocateAligned<T>(static_cast<std::size_t>(Pairs::kMost + 1) * width);
  if (!memory) throw MemoryError("out of memory on cpu: cannot allocate a convolution's sums");
  T* sums = memory.get();
  for (int slot = 0; slot < slots; ++slot) {
    std::copy_n(product.terms.data() + first_out, width, sums + slot * width);
  }
  std::fill_n(sums + Pairs::kMost * width, width, T{0});

  for (int tap = 0; tap < product.map.taps; ++tap) {
    const Pairs pairs(product.map, first_tile, end_tile, tap);
    const T* weights = product.weights_of(tap, first_panel);
    int first = 0;
    for (; first + kRows / 2 < pairs.count; first += kRows) {
      add_pairs<kRows>(product, pairs, first, weights, panels, sums);
    }
    if (first < pairs.count) add_pairs<kRows / 2>(product, pairs, first, weights, panels, sums);
  }

  for (int slot = 0; slot < slots; ++slot) {
    const std::int64_t row = product.map.targets_of(first_tile)[slot];
    if (row < 0) continue;
    const T* own = sums + slot * width;
    std::transform(own, own + std::min(width, product.outs - first_out),
                   product.targets + row * product.outs + first_out,
                   [least = product.least](T sum) { return larger_or_nan(sum, least); });
  }
}

/// One task of a weight's gradient. A few pairs at a time are copied side by side, and the sums of
/// `kRows` input channels stay in registers across them.
template <class T>
void sum_outer(const OuterView<T>& view, const OuterTask& task) {
  constexpr int kDepth = 64;
  const int ins = std::min(view.block.ins, view.ins - task.first_in);
  const int outs = std::min(view.block.outs, view.outs - task.first_out);
  const int in_step = ceil_div(ins, kRows) * kRows;
  const int out_step = round_up_to(outs, kPanel<T>);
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
  // A run's sums of 128 channels fit in the second-level cache. Small maps take fewer at a time, to
  // have a task for every thread; the order of each sum stays the same.
  constexpr int kMostPanels = 128 / kPanel<T>;
  constexpr int kFewestPanels = 32 / kPanel<T>;
  constexpr std::int64_t kTasksPerThread = 4;
  const PackedProduct<T> packed(context, product);
  const std::int64_t tiles = packed.map.tiles;
  const std::int64_t runs = ceil_div(tiles, Pairs::kMostTiles);
  const std::int64_t wanted_blocks = ceil_div(kTasksPerThread * get_num_threads(), runs);
  const int panels =
      std::clamp(static_cast<int>(packed.panels / wanted_blocks), kFewestPanels, kMostPanels);
  const int blocks = ceil_div(packed.panels, panels);
  ++counters().launches;
  parallel_ranges(runs * blocks, 1, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t task = begin; task < end; ++task) {
      const std::int64_t tile = task / blocks * Pairs::kMostTiles;
      const int panel = static_cast<int>(task % blocks) * panels;
      convolve_run(packed, tile, std::min(tiles, tile + Pairs::kMostTiles), panel,
                   std::min(panels, packed.panels - panel));
    }
  });
}

template <class T>
AnyArray multiply_outer_as(Context& context, const OuterProduct& product) {
  constexpr std::int64_t kWantedTasks = 256;
  constexpr std::int64_t kFewestTiles = 64;
  // A task's sums fit in the second-level cache, and its inputs are a multiple of every `kRows`.
  constexpr OuterBlock kBlock{132, 128};
  OuterView<T> view(product, kBlock, kWantedTasks, kFewestTiles);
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
