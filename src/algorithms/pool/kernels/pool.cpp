// Pooling and its gradient. Both gather, so every value is written once and summed in tap order.

#include "algorithms/conv/kernels/tile_taps.h"
#include "algorithms/pool/ops.h"
#include "primitives/integers.h"
#include "primitives/kernels/elements.h"

namespace voxnear::detail::pool {
namespace {

using conv::kTileSlots;
using conv::MapView;

/// A thread takes a *run* of this many channels of one row: 16 bytes or more.
constexpr int kRun = 8;

/// Calls `visit(source)` for each active tap of a slot.
template <class Visit>
VOXNEAR_DEVICE void for_each_source(const MapView& map, std::int64_t slot, Visit visit) {
  conv::TileTaps<> taps(map, slot / kTileSlots);
  for (int tap = taps.next(); tap >= 0; tap = taps.next()) {
    const std::int64_t source = map.sources_of(slot / kTileSlots, tap)[slot % kTileSlots];
    if (source >= 0) visit(source);
  }
}

template <class T>
struct Run {
  Sum<T> at[kRun] = {};
};

/// Rows of features, read and written a run at a time.
template <class T>
struct Rows {
  T* data;
  std::int64_t width;
  bool whole_vectors;

  explicit Rows(const AnyView& array)
      : data(static_cast<T*>(const_cast<void*>(array.data()))),
        width(array.shape()[1]),
        whole_vectors(width % kRun == 0 && reinterpret_cast<std::uintptr_t>(data) % 16 == 0) {}

  struct alignas(16) Stored {
    T at[kRun];
  };

  [[nodiscard]] VOXNEAR_DEVICE Run<T> load(std::int64_t row, std::int64_t first) const {
    const T* from = data + row * width + first;
    Stored stored{};
    if (whole_vectors) {
      stored = *reinterpret_cast<const Stored*>(from);
    } else {
      VOXNEAR_UNROLL
      for (int i = 0; i < kRun; ++i) stored.at[i] = from[first + i < width ? i : 0];
    }
    Run<T> run;
    VOXNEAR_UNROLL
    for (int i = 0; i < kRun; ++i) run.at[i] = static_cast<Sum<T>>(stored.at[i]);
    return run;
  }

  VOXNEAR_DEVICE void store(std::int64_t row, std::int64_t first, const Run<T>& run) const {
    T* to = data + row * width + first;
    Stored stored;
    VOXNEAR_UNROLL
    for (int i = 0; i < kRun; ++i) stored.at[i] = T(run.at[i]);
    if (whole_vectors) {
      *reinterpret_cast<Stored*>(to) = stored;
    } else {
      VOXNEAR_UNROLL
      for (int i = 0; i < kRun; ++i) {
        if (first + i < width) to[i] = stored.at[i];
      }
    }
  }
};

/// Stores `compute(slot, row, first channel)` in each run of each target.
template <class T, class Compute>
void fill_targets(Executor& executor, const char* name, MapView map, Rows<T> out, Compute compute) {
  const std::int64_t runs = ceil_div(out.width, kRun);
  executor.for_each(name, map.tiles * kTileSlots * runs, [=] VOXNEAR_DEVICE(std::int64_t i) {
    const std::int64_t slot = i / runs;
    const std::int64_t first = i % runs * kRun;
    const std::int64_t row = map.targets[slot];
    if (row >= 0) out.store(row, first, compute(slot, row, first));
  });
}

template <class T>
struct Reduce {
  VOXNEAR_DEVICE Run<T> operator()(std::int64_t slot, std::int64_t /*row*/,
                                   std::int64_t first) const {
    Run<T> total;
    int count = 0;
    for_each_source(map, slot, [&](std::int64_t source) {
      const Run<T> run = sources.load(source, first);
      VOXNEAR_UNROLL
      for (int i = 0; i < kRun; ++i) {
        const Sum<T> joined =
            take_maximum ? larger_or_nan(total.at[i], run.at[i]) : total.at[i] + run.at[i];
        total.at[i] = count == 0 ? run.at[i] : joined;
      }
      ++count;
    });
    if (take_maximum || count == 0) return total;
    VOXNEAR_UNROLL
    for (Sum<T>& sum : total.at) sum /= static_cast<Sum<T>>(count);
    return total;
  }

  MapView map;
  Rows<T> sources;
  bool take_maximum;
};

template <class T>
struct Spread {
  VOXNEAR_DEVICE Run<T> operator()(std::int64_t slot, std::int64_t row, std::int64_t first) const {
    const Run<T> own = counts == nullptr ? features.load(row, first) : Run<T>{};
    Run<T> total;
    for_each_source(reverse, slot, [&](std::int64_t output) {
      const Run<T> run = gradient.load(output, first);
      if (counts != nullptr) {
        VOXNEAR_UNROLL
        for (int i = 0; i < kRun; ++i)
          total.at[i] += run.at[i] / static_cast<Sum<T>>(counts[output]);
      } else {
        const Run<T> best = result.load(output, first);
        VOXNEAR_UNROLL
        for (int i = 0; i < kRun; ++i) total.at[i] += best.at[i] == own.at[i] ? run.at[i] : 0;
      }
    });
    return total;
  }

  MapView reverse;
  Rows<T> gradient;
  Rows<T> features;
  Rows<T> result;
  const std::int32_t* counts;  ///< each output's active taps for a mean, and null for a maximum
};

void pool(Context& context, const MapView& map, Reduction reduce, const AnyView& sources,
          const AnyView& out) {
  Executor executor(context);
  visit_floating(out.dtype(), [&]<class T>(T) {
    fill_targets(executor, "pool", map, Rows<T>(out),
                 Reduce<T>{map, Rows<T>(sources), reduce == Reduction::max});
  });
}

Array<std::int32_t> count_taps(Executor& executor, MapView map, std::int64_t rows) {
  auto array = executor.context().allocate<std::int32_t>(rows);
  std::int32_t* counts = array.data();
  executor.for_each("count taps", map.tiles * kTileSlots, [=] VOXNEAR_DEVICE(std::int64_t slot) {
    if (map.targets[slot] < 0) return;
    int count = 0;
    for_each_source(map, slot, [&](std::int64_t /*source*/) { ++count; });
    counts[map.targets[slot]] = count;
  });
  return array;
}

void spread(Context& context, const Gradient& job) {
  Executor executor(context);
  const auto counts = job.reduce == Reduction::mean
                          ? count_taps(executor, job.forward, job.gradient.rows())
                          : Array<std::int32_t>();
  visit_floating(job.out.dtype(), [&]<class T>(T) {
    fill_targets(executor, "pool gradient", job.reverse, Rows<T>(job.out),
                 Spread<T>{job.reverse, Rows<T>(job.gradient), Rows<T>(job.features),
                           Rows<T>(job.result), counts.data()});
  });
}

const Implements pool_registration(pool_op, pool);
const Implements gradient_registration(gradient_op, spread);

}  // namespace
}  // namespace voxnear::detail::pool
