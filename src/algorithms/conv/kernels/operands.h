#pragma once

// What every engine shares: the walk over a tile's taps, packed weights, and the parts of a
// weight's gradient.

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "algorithms/conv/ops.h"
#include "backend/executor.h"
#include "primitives/kernels/half.h"

namespace voxnear::detail::conv {

template <class T>
VOXNEAR_HOST_DEVICE constexpr T ceil_div(T count, std::type_identity_t<T> size) {
  return (count + size - 1) / size;
}

/// The taps that any slot of a tile has, in rising order.
class TileTaps {
 public:
  VOXNEAR_DEVICE TileTaps(const MapView& map, std::int64_t tile)
      : masks_(map.masks + tile * map.words), words_(map.words), left_(masks_[0]) {}

  /// -1 after the last.
  VOXNEAR_DEVICE int next() {
    while (left_ == 0) {
      if (word_ + 1 == words_) return -1;
      left_ = masks_[++word_];
    }
    const int tap = 32 * word_ + lowest_bit(left_);
    left_ &= left_ - 1;
    return tap;
  }

 private:
  const std::uint32_t* masks_;
  int words_;
  int word_ = 0;
  std::uint32_t left_;
};

// Elements whose type is known at run time: float64 where `Real` is double, and otherwise any of
// the other three. That keeps float64 out of kernels that must run on devices without it.

template <class Real>
VOXNEAR_DEVICE Real load_feature(const void* data, DType dtype, std::int64_t i) {
  if constexpr (std::is_same_v<Real, float>) {
    if (dtype == DType::float16) return static_cast<float>(static_cast<const Float16*>(data)[i]);
    if (dtype == DType::bfloat16) return static_cast<float>(static_cast<const BFloat16*>(data)[i]);
  }
  return static_cast<const Real*>(data)[i];
}

template <class Real>
VOXNEAR_DEVICE void store_feature(void* data, DType dtype, std::int64_t i, Real value) {
  if constexpr (std::is_same_v<Real, float>) {
    if (dtype == DType::float16) return void(static_cast<Float16*>(data)[i] = Float16(value));
    if (dtype == DType::bfloat16) return void(static_cast<BFloat16*>(data)[i] = BFloat16(value));
  }
  static_cast<Real*>(data)[i] = value;
}

/// The maximum, where a NaN wins.
template <class Real>
VOXNEAR_DEVICE Real larger_or_nan(Real a, Real b) {
  return a > b || a != a ? a : b;  // NOLINT(misc-redundant-expression)
}

/// Calls `body(Real{})` with the type in which `dtype` is summed.
template <class Body>
decltype(auto) visit_sum_type(DType dtype, Body&& body) {
  return dtype == DType::float64 ? body(double{}) : body(float{});
}

/// Weights are packed in *patches* of this many input and output channels, padded with zeros.
inline constexpr int kPatchBits = 5;
inline constexpr int kPatch = 1 << kPatchBits;
inline constexpr int kPatchSize = kPatch * kPatch;

/// A packed weight and bias as kernels see them.
template <class T>
struct PackedView {
  /// `[taps, in_patches, out_patches, 1024]`. A CPU thread walks down one column of patches, so
  /// there the two middle axes are exchanged.
  T* patches;
  Sum<T>* bias;  ///< `[out_patches * 32]`
  int in_patches;
  int out_patches;

  [[nodiscard]] VOXNEAR_HOST_DEVICE T* patch(int tap, int in_patch, int out_patch) const {
    const int within =
        Executor::kIsGpu ? in_patch * out_patches + out_patch : out_patch * in_patches + in_patch;
    return patches + (std::int64_t{tap} * in_patches * out_patches + within) * kPatchSize;
  }
};

template <class T>
struct PackedWeight : PackedView<T> {
  Array<std::byte> memory;
};

/// A patch as `[in, out]`.
struct RowMajorPatch {
  VOXNEAR_DEVICE static int place(int in, int out) { return in * kPatch + out; }
};

template <class T>
struct Patch {
  T at[kPatchSize];
};

/// The product's weight in type `T`, with each patch in the order of `Layout::place`, and the
/// output patches padded to a multiple of `out_multiple`. Packing on every call is what lets a
/// weight have any layout and type, and be read transposed or mirrored.
template <class T, class Layout>
PackedWeight<T> pack_weight(Executor& executor, const Product& product, int out_multiple) {
  const WeightView weight = product.weight;
  const int in_patches = ceil_div(weight.ins, kPatch);
  const int out_patches = ceil_div(weight.outs, kPatch * out_multiple) * out_multiple;
  const std::int64_t patches = std::int64_t{weight.taps} * in_patches * out_patches;
  const std::int64_t bias_start = patches * sizeof(Patch<T>);
  auto memory =
      executor.context().allocate<std::byte>(bias_start + out_patches * kPatch * sizeof(Sum<T>));
  const PackedView<T> packed{reinterpret_cast<T*>(memory.data()),
                             reinterpret_cast<Sum<T>*>(memory.data() + bias_start), in_patches,
                             out_patches};
  const void* bias = product.bias.data();
  const DType bias_type = product.bias.dtype();

  executor.for_each_block<256, Patch<T>>(
      "pack weight", patches, [=] VOXNEAR_DEVICE(const Block& block, Patch<T>& patch) {
        const auto index = static_cast<int>(block.index());
        const int first_out = index % out_patches * kPatch;
        const int first_in = index / out_patches % in_patches * kPatch;
        const int tap = index / out_patches / in_patches;
        const int ins = weight.ins - first_in;
        const int outs = weight.outs - first_out;
        const std::int64_t corner = weight.at(tap, first_in, first_out);
        // Threads run along whichever axis is adjacent in memory. Each case is its own loop, so
        // that the usual one, a whole patch of float32, has no test inside.
        const auto read = [&](bool ins_adjacent, bool whole, DType dtype) {
          for (int i = block.thread(); i < kPatchSize; i += block.size()) {
            const int in = ins_adjacent ? i & (kPatch - 1) : i >> kPatchBits;
            const int out = ins_adjacent ? i >> kPatchBits : i & (kPatch - 1);
            const std::int64_t at = corner + in * weight.in_step + out * weight.out_step;
            const bool inside = whole || (in < ins && out < outs);
            patch.at[Layout::place(in, out)] =
                T(inside ? load_feature<Sum<T>>(weight.data, dtype, at) : 0);
          }
        };
        if (Executor::kIsGpu || ins < kPatch || outs < kPatch || weight.dtype != DType::float32) {
          read(weight.in_step == 1, false, weight.dtype);
        } else if (weight.in_step == 1) {
          read(true, true, DType::float32);
        } else {
          read(false, true, DType::float32);
        }
        block.sync();
        T* place = packed.patch(tap, first_in / kPatch, first_out / kPatch);
        for (int i = block.thread(); i < kPatchSize; i += block.size()) place[i] = patch.at[i];
        if (index >= out_patches) return;
        for (int out = first_out + block.thread(); out < first_out + kPatch; out += block.size()) {
          packed.bias[out] =
              bias != nullptr && out < weight.outs ? load_feature<Sum<T>>(bias, bias_type, out) : 0;
        }
      });
  return {packed, std::move(memory)};
}

/// A `Product` as kernels see it.
template <class T>
struct ProductView {
  MapView map;
  const T* sources;
  T* targets;
  int ins;
  int outs;
  PackedView<T> weight;

  ProductView(const Product& product, const PackedView<T>& packed)
      : map(product.map),
        sources(static_cast<const T*>(product.sources.data())),
        targets(static_cast<T*>(product.targets.mutable_data())),
        ins(static_cast<int>(product.sources.shape()[1])),
        outs(static_cast<int>(product.targets.shape()[1])),
        weight(packed) {}
};

/// The tiles of a map, cut into parts that are summed separately. The cut depends on sizes alone,
/// so a weight's gradient is the same on every run and with any number of threads.
struct Parts {
  std::int64_t count;
  std::int64_t tiles_each;
  std::int64_t tiles;

  /// Enough parts for `wanted_tasks`, where each gives `tasks_each`, but none below `fewest_tiles`.
  Parts(const MapView& map, std::int64_t wanted_tasks, std::int64_t tasks_each,
        std::int64_t fewest_tiles)
      : tiles_each(std::max(fewest_tiles, ceil_div(map.tiles, ceil_div(wanted_tasks, tasks_each)))),
        tiles(map.tiles) {
    count = ceil_div(tiles, tiles_each);
    tiles_each = ceil_div(tiles, count);
  }

  [[nodiscard]] VOXNEAR_HOST_DEVICE std::int64_t begin(std::int64_t part) const {
    return part * tiles_each < tiles ? part * tiles_each : tiles;
  }

  [[nodiscard]] VOXNEAR_HOST_DEVICE std::int64_t end(std::int64_t part) const {
    return begin(part + 1);
  }
};

/// One task of a weight's gradient: a part, a tap, and a block of channels.
struct OuterTask {
  std::int64_t part;
  int tap;
  int first_in;
  int first_out;
};

/// An `OuterProduct` as kernels see it, with the room for its sums.
template <class T>
struct OuterView {
  MapView map;
  const T* sources;
  const T* targets;
  int ins;
  int outs;
  int block_ins;
  int block_outs;
  Parts parts;
  Sum<T>* sums = nullptr;

  /// Each task sums `block_ins` by `block_outs` channels.
  OuterView(const OuterProduct& product, int block_ins, int block_outs, std::int64_t wanted_tasks,
            std::int64_t fewest_tiles)
      : map(product.map),
        sources(static_cast<const T*>(product.sources.data())),
        targets(static_cast<const T*>(product.targets.data())),
        ins(static_cast<int>(product.sources.shape()[1])),
        outs(static_cast<int>(product.targets.shape()[1])),
        block_ins(block_ins),
        block_outs(block_outs),
        parts(map, wanted_tasks, tasks_of_part(), fewest_tiles) {}

  [[nodiscard]] AnyArray allocate_sums(Context& context) {
    auto array = context.allocate<Sum<T>>({parts.count, map.taps, ins, outs});
    sums = array.data();
    return array;
  }

  [[nodiscard]] std::int64_t tasks_of_part() const {
    return std::int64_t{map.taps} * ceil_div(ins, block_ins) * ceil_div(outs, block_outs);
  }

  [[nodiscard]] std::int64_t tasks() const { return parts.count * tasks_of_part(); }

  /// A part's tasks are consecutive, so they run together and share its rows in the cache.
  [[nodiscard]] VOXNEAR_HOST_DEVICE OuterTask task(std::int64_t i) const {
    const int in_blocks = ceil_div(ins, block_ins);
    const int out_blocks = ceil_div(outs, block_outs);
    const std::int64_t rest = i / out_blocks / in_blocks;
    return {rest / map.taps, static_cast<int>(rest % map.taps),
            static_cast<int>(i / out_blocks % in_blocks) * block_ins,
            static_cast<int>(i % out_blocks) * block_outs};
  }

  /// Where the task's sums for an input channel start.
  [[nodiscard]] VOXNEAR_HOST_DEVICE Sum<T>* sums_of(const OuterTask& task, int in) const {
    return sums + ((task.part * map.taps + task.tap) * ins + in) * outs;
  }
};

}  // namespace voxnear::detail::conv
