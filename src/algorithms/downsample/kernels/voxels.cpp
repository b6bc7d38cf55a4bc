#include <algorithm>
#include <bit>

#include "algorithms/downsample/ops.h"
#include "backend/executor.h"
#include "hash/kernels/probing.h"
#include "primitives/kernels/elements.h"

namespace voxnear::detail::hash {
namespace {

/// In `Claims::slots`, a row that takes no part. Claims are negative.
constexpr std::int32_t kLeftOut = 0;

/// Element `i` of an array of any type that can be reduced.
template <class Sum>
VOXNEAR_DEVICE inline Sum load(const void* data, DType dtype, std::int64_t i) {
  if constexpr (std::is_same_v<Sum, double>) {
    if (dtype == DType::float32) return static_cast<const float*>(data)[i];
    if (dtype == DType::float64) return static_cast<const double*>(data)[i];
  }
  return static_cast<Sum>(load_integer(data, dtype, i));
}

VOXNEAR_DEVICE inline bool is_nan(double value) {
  return bit_cast<std::uint64_t>(value) << 1 > std::uint64_t{0x7FF} << 53;
}

void voxel_keys(Context& context, const AnyView& points, const VoxelFrame& frame,
                const SplitsView& splits, const Array<std::int32_t>& keys, const Claims& claims,
                std::int32_t* misfit) {
  const void* data = points.data();
  const DType dtype = points.dtype();
  std::int32_t* out = keys.data();
  const std::int64_t width = keys.shape()[1];
  Executor(context).for_each("voxel keys", claims.rows, [=] VOXNEAR_DEVICE(std::int64_t row) {
    bool finite = true;
    bool fits = true;
    VOXNEAR_UNROLL
    for (int axis = 0; axis < 3; ++axis) {
      const auto position = load<double>(data, dtype, 3 * row + axis);
      const double voxel = round_down((position - frame.origin[axis]) / frame.size[axis] + 0.5);
      finite &= !is_nan(position * 0);
      fits &= voxel >= INT32_MIN && voxel <= INT32_MAX;
      out[width * row + axis] = fits ? static_cast<std::int32_t>(voxel) : 0;
    }
    if (width == 4) out[4 * row + 3] = static_cast<std::int32_t>(splits.member_of(row));
    claims.fresh[row] = fits;
    if (!fits) claims.slots[row] = kLeftOut;
    if (finite && !fits) atomic_min(misfit, static_cast<std::int32_t>(row));
  });
}

void number_voxels(Context& context, const HashEntry* entries, const Claims& claims,
                   const std::int32_t* ranks, const SplitsView& splits, std::int32_t* first_rows,
                   std::int64_t* voxel_splits) {
  Executor executor(context);
  executor.for_each("voxel splits", splits.members + 1, [=] VOXNEAR_DEVICE(std::int64_t member) {
    voxel_splits[member] = ranks[splits.begin(member)];
  });
  const auto claimed_entry = [=](std::int64_t row) {
    return entries + std::max(~claims.slots[row], 0);
  };
  for_each_entry(executor, "number voxels", claims.rows, claimed_entry,
                 [=] VOXNEAR_DEVICE(std::int64_t row) {
                   const std::int32_t claimed = claims.slots[row];
                   if (claims.fresh[row]) {
                     claims.slots[row] = ranks[row];
                     first_rows[ranks[row]] = static_cast<std::int32_t>(row);
                   } else {
                     claims.slots[row] = claimed == kLeftOut ? -1 : ranks[entries[~claimed].slot()];
                   }
                 });
}

VoxelRuns sort_by_voxel(Context& context, const Array<std::int32_t>& inverse, std::int64_t voxels) {
  Executor executor(context);
  const std::int64_t count = inverse.size();
  VoxelRuns runs{context.allocate<std::uint32_t>(count), context.allocate<std::uint32_t>(count),
                 context.allocate<std::int32_t>(voxels + 1)};
  const std::int32_t* voxel_of = inverse.data();
  std::uint32_t* rows = runs.rows.data();
  std::uint32_t* keys = runs.voxels.data();
  executor.for_each("rows by voxel", count, [=] VOXNEAR_DEVICE(std::int64_t row) {
    rows[row] = static_cast<std::uint32_t>(row);
    keys[row] = static_cast<std::uint32_t>(voxel_of[row] < 0 ? voxels : voxel_of[row]);
  });
  executor.sort_pairs(runs.voxels, runs.rows,
                      static_cast<int>(std::bit_width(static_cast<std::uint64_t>(voxels))));

  const std::uint32_t* sorted = runs.voxels.data();
  std::int32_t* starts = runs.starts.data();
  executor.for_each("voxel starts", count + 1, [=] VOXNEAR_DEVICE(std::int64_t i) {
    const std::int64_t voxel = i < count ? sorted[i] : voxels;
    if (i == 0 || sorted[i - 1] != voxel) starts[voxel] = static_cast<std::int32_t>(i);
  });
  return runs;
}

/// A NaN spreads, and of two equal values the earlier stays. Integer sums wrap.
template <class Sum>
VOXNEAR_DEVICE inline Sum combine(Reduction reduction, Sum a, Sum b) {
  const bool adds = reduction == Reduction::mean || reduction == Reduction::sum;
  if constexpr (std::is_same_v<Sum, double>) {
    if (adds || is_nan(b)) return a + b;
  } else if (adds) {
    return static_cast<Sum>(static_cast<std::uint64_t>(a) + static_cast<std::uint64_t>(b));
  }
  return (reduction == Reduction::min ? b < a : b > a) ? b : a;
}

/// Devices differ in the NaN that they make, so one is written by its bits.
VOXNEAR_DEVICE inline void store_real(void* data, DType dtype, std::int64_t i, double value) {
  if (dtype == DType::float64) {
    static_cast<double*>(data)[i] =
        is_nan(value) ? bit_cast<double>(std::uint64_t{0x7FF8} << 48) : value;
  } else {
    static_cast<float*>(data)[i] =
        is_nan(value) ? bit_cast<float>(std::uint32_t{0x7FC00000}) : static_cast<float>(value);
  }
}

/// A voxel's rows are reduced in order in chunks of this many, and then the chunks in order. So one
/// crowded voxel does not leave a single thread with all the work.
constexpr std::int64_t kChunk = 256;

template <class Sum>
struct Reducer {
  /// One channel of the chunk that starts at sorted row `begin`, in a voxel that ends at `end`.
  [[nodiscard]] VOXNEAR_DEVICE Sum chunk(std::int64_t begin, std::int64_t end,
                                         std::int64_t channel) const {
    Sum sum = load<Sum>(data, dtype, rows[begin] * channels + channel);
    for (std::int64_t i = begin + 1; i < minimum(end, begin + kChunk); ++i) {
      sum = combine(reduction, sum, load<Sum>(data, dtype, rows[i] * channels + channel));
    }
    return sum;
  }

  const void* data;
  DType dtype;
  Reduction reduction;
  std::int64_t channels;
  const std::uint32_t* rows;
};

// Each window of kChunk sorted rows holds the start of at most one chunk that is not its voxel's
// first: that of the voxel which the window begins in. So partial results are kept by window.
template <class Sum>
void reduce_as(Context& context, const VoxelRuns& runs, const AnyView& input, Reduction reduction,
               const AnyView& output) {
  Executor executor(context);
  const std::int64_t channels = input.shape().row_size();
  const std::int64_t voxels = output.rows();
  const std::int64_t windows = (input.rows() + kChunk - 1) / kChunk;
  const Reducer<Sum> reducer{input.data(), input.dtype(), reduction, channels, runs.rows.data()};
  const std::uint32_t* voxel_at = runs.voxels.data();
  const std::int32_t* starts = runs.starts.data();
  const auto partials = context.allocate<Sum>({windows, channels});
  Sum* partial = partials.data();

  executor.for_each("reduce chunks", partials.size(), [=] VOXNEAR_DEVICE(std::int64_t i) {
    const std::int64_t window = i / channels * kChunk;
    const std::int64_t voxel = voxel_at[window];
    if (voxel == voxels) return;
    const std::int64_t begin = window + starts[voxel] % kChunk;
    if (begin == starts[voxel] || begin >= starts[voxel + 1]) return;
    partial[i] = reducer.chunk(begin, starts[voxel + 1], i % channels);
  });

  void* out = output.mutable_data();
  const DType out_type = output.dtype();
  executor.for_each("reduce voxels", output.size(), [=] VOXNEAR_DEVICE(std::int64_t i) {
    const std::int64_t channel = i % channels;
    const std::int64_t begin = starts[i / channels];
    const std::int64_t end = starts[i / channels + 1];
    Sum sum = reducer.chunk(begin, end, channel);
    for (std::int64_t next = begin + kChunk; next < end; next += kChunk) {
      sum = combine(reduction, sum, partial[next / kChunk * channels + channel]);
    }
    if (reduction == Reduction::mean) sum /= static_cast<Sum>(end - begin);
    if (std::is_same_v<Sum, double>) {
      store_real(out, out_type, i, static_cast<double>(sum));
    } else {
      store_integer(out, out_type, i, static_cast<std::int64_t>(sum));
    }
  });
}

void reduce_voxels(Context& context, const VoxelRuns& runs, const AnyView& rows,
                   Reduction reduction, const AnyView& out) {
  if (out.dtype() == DType::float32 || out.dtype() == DType::float64) {
    reduce_as<double>(context, runs, rows, reduction, out);
  } else {
    reduce_as<std::int64_t>(context, runs, rows, reduction, out);
  }
}

const Implements voxel_keys_registration(voxel_keys_op, voxel_keys);
const Implements number_voxels_registration(number_voxels_op, number_voxels);
const Implements sort_by_voxel_registration(sort_by_voxel_op, sort_by_voxel);
const Implements reduce_voxels_registration(reduce_voxels_op, reduce_voxels);

}  // namespace
}  // namespace voxnear::detail::hash
