// `reduce_rows` and its gradient. Both are bound by memory, so a thread moves a *pack* of
// neighbouring channels at a time.

#include <cstring>

#include "algorithms/reduce/ops.h"
#include "backend/executor.h"
#include "primitives/kernels/elements.h"
#include "primitives/kernels/half.h"
#include "primitives/kernels/reduce_segments.h"

namespace voxnear::detail {
namespace {

/// With 32 rows to a thread, one segment of a million rows still fills a GPU.
constexpr int kFanBits = 5;

template <class T, int kWidth>
struct alignas(Executor::kIsGpu && sizeof(T) * kWidth >= 16 ? 16 : alignof(T)) Pack {
  T at[kWidth];
};

/// Rows of channels as columns of packs. On a GPU the packs divide a row and are aligned. On the
/// CPU the last may be short, and is read with whatever follows it.
template <int kWidth>
struct Packs {
  explicit Packs(const AnyView& source)
      : channels(source.shape().row_size()), source_size(source.size()) {}

  [[nodiscard]] std::int64_t columns() const { return (channels + kWidth - 1) / kWidth; }

  /// From an array of the source's shape.
  template <class T>
  VOXNEAR_DEVICE Pack<T, kWidth> load(const T* data, std::int64_t row, std::int64_t column) const {
    const std::int64_t first = row * channels + column * kWidth;
    if constexpr (Executor::kIsGpu) {
      return *reinterpret_cast<const Pack<T, kWidth>*>(data + first);
    } else {
      Pack<T, kWidth> pack{};
      if (first + kWidth <= source_size) [[likely]] {
        std::memcpy(&pack, data + first, sizeof(pack));
        return pack;
      }
      for (int i = 0; i < kWidth; ++i) pack.at[i] = data[minimum(first + i, source_size - 1)];
      return pack;
    }
  }

  template <class T>
  VOXNEAR_DEVICE void store(T* data, std::int64_t row, std::int64_t column,
                            const Pack<T, kWidth>& pack) const {
    T* first = data + row * channels + column * kWidth;
    const std::int64_t left = channels - column * kWidth;
    if constexpr (Executor::kIsGpu) {
      *reinterpret_cast<Pack<T, kWidth>*>(first) = pack;
    } else if (left >= kWidth) {
      std::memcpy(first, &pack, sizeof(pack));
    } else {
      VOXNEAR_UNROLL
      for (int i = 0; i < kWidth; ++i) {
        if (i < left) first[i] = pack.at[i];
      }
    }
  }

  std::int64_t channels;
  std::int64_t source_size;
};

template <class To, class From, int kWidth>
VOXNEAR_DEVICE inline Pack<To, kWidth> converted(const Pack<From, kWidth>& from) {
  Pack<To, kWidth> to;
  VOXNEAR_UNROLL
  for (int i = 0; i < kWidth; ++i) to.at[i] = static_cast<To>(from.at[i]);
  return to;
}

template <class T, int kWidth>
VOXNEAR_DEVICE inline Pack<T, kWidth> divided(Pack<T, kWidth> pack, std::int32_t rows) {
  const auto divisor = static_cast<T>(maximum(rows, 1));
  for (T& value : pack.at) value /= divisor;
  return pack;
}

/// Calls `body(T{}, packs)` with the widest packs that the arrays allow.
template <class Body>
void visit_packs(const AnyView& source, const void* also_read, const Body& body) {
  visit_floating(source.dtype(), [&]<class T>(T type) {
    constexpr int kWide = Executor::kIsGpu ? 16 / sizeof(T) : 8;
    const std::int64_t channels = source.shape().row_size();
    const auto addresses = reinterpret_cast<std::uintptr_t>(source.data()) |
                           reinterpret_cast<std::uintptr_t>(also_read);
    const bool wide =
        Executor::kIsGpu ? channels % kWide == 0 && addresses % 16 == 0 : channels > 2;
    wide ? body(type, Packs<kWide>(source)) : body(type, Packs<1>(source));
  });
}

template <class T, int kWidth>
struct Totals {
  using Value = Pack<Sum<T>, kWidth>;

  [[nodiscard]] VOXNEAR_DEVICE Value load(std::int64_t row, std::int64_t column) const {
    return converted<Sum<T>>(packs.load(features, row, column));
  }

  [[nodiscard]] VOXNEAR_DEVICE Value combine(const Value& earlier, const Value& later) const {
    Value sum;
    VOXNEAR_UNROLL
    for (int i = 0; i < kWidth; ++i) sum.at[i] = earlier.at[i] + later.at[i];
    return sum;
  }

  VOXNEAR_DEVICE void store(std::int64_t segment, std::int64_t column, const Value& sum,
                            std::int32_t rows) const {
    packs.store(out, segment, column, converted<T>(mean ? divided(sum, rows) : sum));
    if (counts != nullptr && column == 0) counts[segment] = rows;
  }

  Packs<kWidth> packs;
  const T* features;
  T* out;
  std::int32_t* counts;
  bool mean;
};

/// The greatest of `sign` times the features. A NaN beats every number, and the earlier row of two
/// equal ones wins.
template <class T, int kWidth>
struct Extremes {
  struct Value {
    Pack<Sum<T>, kWidth> best;
    Pack<std::int32_t, kWidth> rows;
  };

  [[nodiscard]] VOXNEAR_DEVICE Value load(std::int64_t row, std::int64_t column) const {
    Value value{converted<Sum<T>>(packs.load(features, row, column)), {}};
    VOXNEAR_UNROLL
    for (int i = 0; i < kWidth; ++i) {
      value.best.at[i] *= sign;
      value.rows.at[i] = static_cast<std::int32_t>(row);
    }
    return value;
  }

  [[nodiscard]] VOXNEAR_DEVICE Value combine(const Value& earlier, const Value& later) const {
    // By bits, because a CPU would mispredict branches here, and GCC makes them of `?:`.
    using Bits = std::conditional_t<sizeof(Sum<T>) == 4, std::int32_t, std::int64_t>;
    Value value;
    for (int i = 0; i < kWidth; ++i) {
      const Sum<T> a = earlier.best.at[i];
      const Sum<T> b = later.best.at[i];
      const Bits take =
          -static_cast<Bits>(!(b <= a) & (a == a));  // NOLINT(misc-redundant-expression)
      value.best.at[i] = bit_cast<Sum<T>>((bit_cast<Bits>(b) & take) | (bit_cast<Bits>(a) & ~take));
      value.rows.at[i] =
          static_cast<std::int32_t>((later.rows.at[i] & take) | (earlier.rows.at[i] & ~take));
    }
    return value;
  }

  VOXNEAR_DEVICE void store(std::int64_t segment, std::int64_t column, Value value,
                            std::int32_t rows) const {
    VOXNEAR_UNROLL
    for (int i = 0; i < kWidth; ++i) {
      value.best.at[i] = rows > 0 ? value.best.at[i] * sign : 0;
      value.rows.at[i] = rows > 0 ? value.rows.at[i] : -1;
    }
    packs.store(out, segment, column, converted<T>(value.best));
    if (sources != nullptr) packs.store(sources, segment, column, value.rows);
  }

  Packs<kWidth> packs;
  const T* features;
  T* out;
  std::int32_t* sources;
  Sum<T> sign;
};

void reduce(Context& context, const Segments& segments, const AnyView& features,
            Reduction reduction, const AnyView& result, std::int32_t* saved) {
  Executor executor(context);
  visit_packs(features, nullptr, [&]<class T, int kWidth>(T, const Packs<kWidth>& packs) {
    const auto* in = static_cast<const T*>(features.data());
    auto* out = static_cast<T*>(result.mutable_data());
    if (reduction == Reduction::mean || reduction == Reduction::sum) {
      reduce_segments<kFanBits>(
          executor, segments, packs.columns(),
          Totals<T, kWidth>{packs, in, out, saved, reduction == Reduction::mean});
    } else {
      const Sum<T> sign = reduction == Reduction::max ? 1 : -1;
      reduce_segments<kFanBits>(executor, segments, packs.columns(),
                                Extremes<T, kWidth>{packs, in, out, saved, sign});
    }
  });
}

template <class T, int kWidth>
void spread(Executor& executor, const Packs<kWidth> packs, const AnyView& gradient,
            const AnyView& rows, Reduction reduction, const std::int32_t* saved, T* out) {
  const auto* in = static_cast<const T*>(gradient.data());
  const std::int64_t count = gradient.rows();
  const void* segment_of = rows.data();
  const DType index_type = rows.dtype();
  const std::int64_t columns = packs.columns();
  executor.for_each("spread rows", rows.size() * columns, [=] VOXNEAR_DEVICE(std::int64_t item) {
    const auto [row, column] = RowAndColumn(item, columns);
    const std::int64_t segment = load_integer(segment_of, index_type, row);
    Pack<T, kWidth> pack{};
    if (segment >= 0 && segment < count) {
      pack = packs.load(in, segment, column);
      if (reduction == Reduction::mean) {
        pack = converted<T>(divided(converted<Sum<T>>(pack), saved[segment]));
      } else if (reduction != Reduction::sum) {
        const Pack<std::int32_t, kWidth> sources = packs.load(saved, segment, column);
        VOXNEAR_UNROLL
        for (int i = 0; i < kWidth; ++i) pack.at[i] = sources.at[i] == row ? pack.at[i] : T{};
      }
    }
    packs.store(out, row, column, pack);
  });
}

void reduce_gradient(Context& context, const AnyView& gradient, const AnyView& rows,
                     Reduction reduction, const std::int32_t* saved, const AnyView& out) {
  Executor executor(context);
  visit_packs(gradient, saved, [&]<class T>(T, const auto& packs) {
    spread(executor, packs, gradient, rows, reduction, saved, static_cast<T*>(out.mutable_data()));
  });
}

const Implements reduce_registration(reduce_rows_op, reduce);
const Implements gradient_registration(reduce_rows_gradient_op, reduce_gradient);

}  // namespace
}  // namespace voxnear::detail
