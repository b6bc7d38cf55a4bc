#pragma once

// A product as the GPU's engines read it, with the weight packed into each one's own order.

#include <cstdint>

#include "algorithms/conv/kernels/affine.h"
#include "primitives/integers.h"

namespace voxnear::detail::conv {

/// Weights are packed in *patches* of this many input and output channels, padded with zeros.
inline constexpr int kPatch = 32;
inline constexpr int kPatchSize = kPatch * kPatch;

/// A packed weight and bias as kernels see them.
template <class T>
struct PackedView {
  T* patches;    ///< `[taps, in_patches, out_patches, 1024]`
  Sum<T>* bias;  ///< `[out_patches * 32]`
  /// The same for the factors of the sums. Applied to the weight, they could leave float16's range.
  Sum<T>* factors;
  int in_patches;
  int out_patches;

  [[nodiscard]] VOXNEAR_HOST_DEVICE T* patch(int tap, int in_patch, int out_patch) const {
    const int within = in_patch * out_patches + out_patch;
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
  auto memory = executor.context().allocate<std::byte>(bias_start +
                                                       2 * out_patches * kPatch * sizeof(Sum<T>));
  auto* bias = reinterpret_cast<Sum<T>*>(memory.data() + bias_start);
  const PackedView<T> packed{reinterpret_cast<T*>(memory.data()), bias, bias + out_patches * kPatch,
                             in_patches, out_patches};
  const Affine<Sum<T>> affine(product);

  constexpr int kThreads = 256;
  constexpr int kEach = kPatchSize / kThreads;
  executor.for_each_block<kThreads, Patch<T>>(
      "pack weight", patches, [=] VOXNEAR_DEVICE(const Block& block, Patch<T>& patch) {
        const auto index = static_cast<int>(block.index());
        const int first_out = index % out_patches * kPatch;
        const int first_in = index / out_patches % in_patches * kPatch;
        const int tap = index / out_patches / in_patches;
        const int ins = weight.ins - first_in;
        const int outs = weight.outs - first_out;
        const std::int64_t corner = weight.at(tap, first_in, first_out);
        // Threads run along whichever axis is adjacent in memory.
        const auto in_of = [&](int i) { return weight.in_step == 1 ? i % kPatch : i / kPatch; };
        const auto out_of = [&](int i) { return weight.in_step == 1 ? i / kPatch : i % kPatch; };
        Sum<T> values[kEach];
        VOXNEAR_UNROLL
        for (int n = 0; n < kEach; ++n) {
          const int i = n * kThreads + block.thread();
          const std::int64_t at = corner + in_of(i) * weight.in_step + out_of(i) * weight.out_step;
          values[n] = in_of(i) < ins && out_of(i) < outs
                          ? load_feature<Sum<T>>(weight.data, weight.dtype, at)
                          : 0;
        }
        VOXNEAR_UNROLL
        for (int n = 0; n < kEach; ++n) {
          const int i = n * kThreads + block.thread();
          patch.at[Layout::place(in_of(i), out_of(i))] = T(values[n]);
        }
        block.sync();
        T* place = packed.patch(tap, first_in / kPatch, first_out / kPatch);
        VOXNEAR_UNROLL
        for (int i = block.thread(); i < kPatchSize; i += kThreads) place[i] = patch.at[i];
        if (index >= out_patches) return;
        for (int out = first_out + block.thread(); out < first_out + kPatch; out += block.size()) {
          packed.bias[out] = out < weight.outs ? affine.term(out) : 0;
          packed.factors[out] = out < weight.outs ? affine.factor(out) : 0;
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
  Sum<T> least;

  ProductView(const Product& product, const PackedView<T>& packed)
      : map(product.map),
        sources(static_cast<const T*>(product.sources.data())),
        targets(static_cast<T*>(product.targets.mutable_data())),
        ins(static_cast<int>(product.sources.shape()[1])),
        outs(static_cast<int>(product.targets.shape()[1])),
        weight(packed),
        least(least_result<Sum<T>>(product)) {}
};

}  // namespace voxnear::detail::conv
