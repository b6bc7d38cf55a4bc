// The reductions of voxel_downsample. They take every element type, and sum in float64 or exactly.

#include "algorithms/downsample/ops.h"
#include "backend/executor.h"
#include "primitives/integers.h"
#include "primitives/kernels/elements.h"
#include "primitives/kernels/reduce_segments.h"
#include "primitives/partition_point.h"

namespace voxnear::detail {
namespace {

/// Sums take 256 rows at a time. The manual promises that order.
constexpr int kFanBits = 8;

bool is_floating(DType dtype) {
  using enum DType;
  return dtype == float16 || dtype == bfloat16 || dtype == float32 || dtype == float64;
}

/// What goes in and what comes out.
struct Channels {
  Channels(const AnyView& values, const AnyView& result)
      : in(values.data()),
        out(result.mutable_data()),
        in_type(values.dtype()),
        out_type(result.dtype()),
        count(values.shape().row_size()) {}

  const void* in;
  void* out;
  DType in_type;
  DType out_type;
  std::int64_t count;
};

/// A NaN spreads, and of two equal values the earlier stays.
struct RealReducer {
  using Value = double;

  [[nodiscard]] VOXNEAR_DEVICE double load(std::int64_t row, std::int64_t channel) const {
    return load_real(channels.in, channels.in_type, row * channels.count + channel);
  }

  [[nodiscard]] VOXNEAR_DEVICE double combine(double a, double b) const {
    if (reduction == Reduction::mean || reduction == Reduction::sum || is_nan(b)) return a + b;
    return (reduction == Reduction::min ? b < a : b > a) ? b : a;
  }

  VOXNEAR_DEVICE void store(std::int64_t voxel, std::int64_t channel, double value,
                            std::int32_t rows) const {
    store_real(channels.out, channels.out_type, voxel * channels.count + channel,
               reduction == Reduction::mean ? value / rows : value);
  }

  Channels channels;
  Reduction reduction;
};

/// In 128 bits, which hold every integer type and every sum.
struct IntegerReducer {
  struct Value {
    std::int64_t high;
    std::uint64_t low;
  };

  [[nodiscard]] VOXNEAR_DEVICE static Value widened(std::int64_t bits, DType dtype) {
    return {dtype == DType::uint64 ? 0 : bits >> 63, static_cast<std::uint64_t>(bits)};
  }

  [[nodiscard]] VOXNEAR_DEVICE Value load(std::int64_t row, std::int64_t channel) const {
    return widened(load_integer(channels.in, channels.in_type, row * channels.count + channel),
                   channels.in_type);
  }

  [[nodiscard]] VOXNEAR_DEVICE Value combine(const Value& a, const Value& b) const {
    const std::uint64_t low = a.low + b.low;
    if (reduction == Reduction::sum) return {a.high + b.high + (low < a.low ? 1 : 0), low};
    const bool b_is_less = b.high != a.high ? b.high < a.high : b.low < a.low;
    return b_is_less == (reduction == Reduction::min) ? b : a;
  }

  VOXNEAR_DEVICE void store(std::int64_t voxel, std::int64_t channel, const Value& value,
                            std::int32_t /*rows*/) const {
    const auto bits = static_cast<std::int64_t>(value.low);
    store_integer(channels.out, channels.out_type, voxel * channels.count + channel, bits);
    if (widened(bits, channels.out_type).high != value.high) {
      atomic_min(overflow, sorted_rows[starts[voxel]]);
    }
  }

  Channels channels;
  Reduction reduction;
  const std::uint32_t* sorted_rows;
  const std::int32_t* starts;
  std::uint32_t* overflow;
};

void reduce_voxels(Context& context, const Segments& segments, const AnyView& values,
                   Reduction reduction, const AnyView& out, std::uint32_t* overflow) {
  Executor executor(context);
  const Channels channels(values, out);
  if (is_floating(out.dtype())) {
    reduce_segments<kFanBits>(executor, segments, channels.count, RealReducer{channels, reduction});
  } else {
    reduce_segments<kFanBits>(executor, segments, channels.count,
                              IntegerReducer{channels, reduction, segments.rows.data(),
                                             segments.starts.data(), overflow});
  }
}

struct LowestReducer {
  struct Value {
    double z;
    std::int64_t row;
  };

  [[nodiscard]] VOXNEAR_DEVICE Value load(std::int64_t row, std::int64_t /*column*/) const {
    return {load_real(points, dtype, 3 * row + 2), row};
  }

  [[nodiscard]] VOXNEAR_DEVICE Value combine(const Value& a, const Value& b) const {
    return b.z < a.z ? b : a;
  }

  VOXNEAR_DEVICE void store(std::int64_t voxel, std::int64_t /*column*/, const Value& value,
                            std::int32_t /*rows*/) const {
    out[voxel] = static_cast<std::int32_t>(value.row);
  }

  const void* points;
  DType dtype;
  std::int32_t* out;
};

Array<std::int32_t> lowest_rows(Context& context, const Segments& segments, const AnyView& points) {
  Executor executor(context);
  auto rows = context.allocate<std::int32_t>(segments.count());
  reduce_segments<kFanBits>(executor, segments, 1,
                            LowestReducer{points.data(), points.dtype(), rows.data()});
  return rows;
}

/// One channel's values as unsigned keys in the same order. The two zeros are one value, and so
/// are all NaNs, which come last.
struct OrderedChannel {
  [[nodiscard]] VOXNEAR_DEVICE std::uint64_t operator[](std::int64_t row) const {
    constexpr std::uint64_t kSign = std::uint64_t{1} << 63;
    const std::int64_t at = row * channels.count + channel;
    if (!floating) {
      // Only the type's own bits are sorted, and the bias takes a signed one's least value to 0.
      return static_cast<std::uint64_t>(load_integer(channels.in, channels.in_type, at)) + bias;
    }
    const double value = load_real(channels.in, channels.in_type, at) + 0.0;
    const auto bits = bit_cast<std::uint64_t>(value);
    return is_nan(value) ? UINT64_MAX : bits >= kSign ? ~bits : bits | kSign;
  }

  Channels channels;
  std::int64_t channel;
  bool floating;
  std::uint64_t bias;
};

/// The rows by voxel, and within each by value.
Array<std::uint32_t> sort_by_value(Executor& executor, const Segments& segments,
                                   const std::int32_t* inverse, const OrderedChannel values,
                                   int bits) {
  Context& context = executor.context();
  const std::int64_t size = segments.rows.size();
  const auto count = static_cast<std::uint32_t>(segments.count());
  auto sorted = context.allocate<std::uint32_t>(size);
  auto value_keys = context.allocate<std::uint64_t>(size);
  std::uint32_t* rows = sorted.data();
  std::uint64_t* keys = value_keys.data();
  executor.for_each("value keys", size, [=] VOXNEAR_DEVICE(std::int64_t row) {
    rows[row] = static_cast<std::uint32_t>(row);
    keys[row] = values[row];
  });
  executor.sort_pairs(value_keys, sorted, bits);

  auto voxel_keys = context.allocate<std::uint32_t>(size);
  rows = sorted.data();
  std::uint32_t* voxels = voxel_keys.data();
  executor.for_each("voxel keys of values", size, [=] VOXNEAR_DEVICE(std::int64_t i) {
    voxels[i] = minimum(static_cast<std::uint32_t>(inverse[rows[i]]), count);
  });
  executor.sort_pairs(voxel_keys, sorted, bits_for(std::int64_t{count} + 1));
  return sorted;
}

/// Each run of equal values finds its end, and bids its length for the voxel.
void write_modes(Executor& executor, const Segments& segments, const std::uint32_t* rows,
                 const OrderedChannel values) {
  const std::int64_t count = segments.count();
  const auto bids = executor.context().allocate<std::uint64_t>(count);
  executor.context().zero(bids);
  std::uint64_t* best = bids.data();
  const std::uint32_t* voxels = segments.keys.data();
  const std::int32_t* starts = segments.starts.data();
  executor.for_each("measure runs", segments.rows.size(), [=] VOXNEAR_DEVICE(std::int64_t begin) {
    const std::int64_t voxel = voxels[begin];
    if (voxel == count) return;
    const std::uint64_t key = values[rows[begin]];
    if (begin > starts[voxel] && values[rows[begin - 1]] == key) return;
    const auto is_equal = [&](std::int64_t i) { return values[rows[i]] == key; };
    const std::int64_t last =
        partition_point<std::int64_t>(begin + 1, starts[voxel + 1], is_equal) - 1;
    atomic_max(best + voxel,
               static_cast<std::uint64_t>(last - begin) << 32 | ~static_cast<std::uint32_t>(begin));
  });
  executor.for_each("write modes", count, [=] VOXNEAR_DEVICE(std::int64_t voxel) {
    const Channels& c = values.channels;
    const std::int64_t from =
        rows[~static_cast<std::uint32_t>(best[voxel])] * c.count + values.channel;
    const std::int64_t to = voxel * c.count + values.channel;
    if (values.floating) {
      store_real(c.out, c.out_type, to, load_real(c.in, c.in_type, from));
    } else {
      store_integer(c.out, c.out_type, to, load_integer(c.in, c.in_type, from));
    }
  });
}

void voxel_modes(Context& context, const Segments& segments, const std::int32_t* inverse,
                 const AnyView& values, const AnyView& out) {
  using enum DType;
  Executor executor(context);
  const DType dtype = values.dtype();
  const int bits = is_floating(dtype) ? 64 : 8 * static_cast<int>(size_of(dtype));
  const bool is_signed = dtype == int8 || dtype == int16 || dtype == int32 || dtype == int64;
  OrderedChannel keys{
      {values, out}, 0, is_floating(dtype), is_signed ? std::uint64_t{1} << (bits - 1) : 0};
  for (; keys.channel < keys.channels.count; ++keys.channel) {
    write_modes(executor, segments, sort_by_value(executor, segments, inverse, keys, bits).data(),
                keys);
  }
}

const Implements reduce_registration(reduce_voxels_op, reduce_voxels);
const Implements lowest_registration(lowest_rows_op, lowest_rows);
const Implements modes_registration(voxel_modes_op, voxel_modes);

}  // namespace
}  // namespace voxnear::detail
