// Brute force on the CPU: one query against a strip of points, one point in each lane.

#include "search/brute.h"

#include <algorithm>

#include "backend/cpu/search/collector.h"
#include "core/checks.h"
#include "search/distance.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/search/brute.cpp"
#include "backend/cpu/search/exhaustive_targets.h"
// The targets must be chosen before these.
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backend/cpu/search/distance-inl.h"

HWY_BEFORE_NAMESPACE();
namespace voxnear::detail::exhaustive::HWY_NAMESPACE {
namespace {

// Independent sums hide the latency of an addition, and share each load of the query.
constexpr int kChains = 4;

template <class T>
using ChainTag = hn::CappedTag<T, kStrip / kChains>;

/// Sums every `step`-th axis from `axis` on, for `kChains` vectors of a strip's points.
template <Metric kMetric, class T>
HWY_INLINE void sum_axes(const T* query, const T* columns, std::int64_t axis, std::int64_t step,
                         std::int64_t dimension, T* HWY_RESTRICT sums) {
  const ChainTag<T> d;
  const std::size_t lanes = hn::Lanes(d);
  auto s0 = hn::Zero(d);
  auto s1 = s0;
  auto s2 = s0;
  auto s3 = s0;
  for (; axis < dimension; axis += step) {
    const auto x = hn::Set(d, query[axis]);
    const T* p = columns + axis * kStrip;
    s0 = accumulate_lanes<kMetric>(d, s0, hn::Sub(x, hn::Load(d, p)));
    s1 = accumulate_lanes<kMetric>(d, s1, hn::Sub(x, hn::Load(d, p + lanes)));
    s2 = accumulate_lanes<kMetric>(d, s2, hn::Sub(x, hn::Load(d, p + 2 * lanes)));
    s3 = accumulate_lanes<kMetric>(d, s3, hn::Sub(x, hn::Load(d, p + 3 * lanes)));
  }
  hn::Store(s0, d, sums);
  hn::Store(s1, d, sums + lanes);
  hn::Store(s2, d, sums + 2 * lanes);
  hn::Store(s3, d, sums + 3 * lanes);
}

/// Writes s from a finite query to each point of a strip.
template <Metric kMetric, class T>
HWY_INLINE void strip_separations(const T* query, const T* strip, std::int64_t dimension,
                                  T* HWY_RESTRICT s) {
  const ChainTag<T> d;
  const std::size_t lanes = hn::Lanes(d);
  if (dimension <= kPartialSums) {
    for (std::size_t first = 0; first < kStrip; first += kChains * lanes) {
      sum_axes<kMetric>(query, strip + first, 0, 1, dimension, s + first);
    }
    return;
  }
  HWY_ALIGN T partial[kPartialSums][kStrip];
  for (int j = 0; j < kPartialSums; ++j) {
    for (std::size_t first = 0; first < kStrip; first += kChains * lanes) {
      sum_axes<kMetric>(query, strip + first, j, kPartialSums, dimension, partial[j] + first);
    }
  }
  // Folding in halves is the order of `combine_partial_sums`.
  VOXNEAR_UNROLL
  for (int half = kPartialSums / 2; half > 0; half /= 2) {
    for (int j = 0; j < half; ++j) {
      for (std::size_t i = 0; i < kStrip; i += lanes) {
        const auto a = hn::Load(d, partial[j] + i);
        const auto b = hn::Load(d, partial[j + half] + i);
        hn::Store(kMetric == Metric::linf ? hn::Max(a, b) : hn::Add(a, b), d,
                  half == 1 ? s + i : partial[j] + i);
      }
    }
  }
}

/// Offers rows `begin` up to `end` to one query.
template <Metric kMetric, class T>
HWY_NOINLINE void scan_rows(const T* strips, std::int64_t dimension, std::int64_t begin,
                            std::int64_t end, Collector<T>& collector) {
  const ChainTag<T> d;
  for (std::int64_t first = begin / kStrip * kStrip; first < end && collector.limit() >= 0;
       first += kStrip) {
    const T* strip = strips + first * dimension;
    HWY_ALIGN T s[kStrip];
    strip_separations<kMetric>(collector.query(), strip, dimension, s);
    const auto limit = hn::Set(d, collector.limit());
    std::uint32_t inside = 0;
    for (std::size_t i = 0; i < kStrip; i += hn::Lanes(d)) {
      auto near = hn::Le(hn::Load(d, s + i), limit);
      // A sum keeps the NaN of a row that is not finite, but a maximum may drop it.
      if (kMetric == Metric::linf) near = hn::AndNot(hn::IsNaN(hn::Load(d, strip + i)), near);
      inside |= mask_bits(d, near) << i;
    }
    if (inside == 0) continue;
    if (first < begin) inside &= ~0U << (begin - first);
    if (first + kStrip > end) inside &= ~0U >> (first + kStrip - end);
    collector.offer(first, s, inside);
  }
}

template <class T>
void search_tile(const AnyView& strips, Metric metric, const QueryTile<T>& tile) {
  // All the tile's queries pass over one run of strips while it is in the first-level cache.
  constexpr std::int64_t kRunBytes = 16 << 10;
  const std::int64_t dimension = strips.shape()[1];
  const std::int64_t run = kStrip * (1 + kRunBytes / (kStrip * dimension * sizeof(T)));
  const auto scan = metric == Metric::l2   ? scan_rows<Metric::l2, T>
                    : metric == Metric::l1 ? scan_rows<Metric::l1, T>
                                           : scan_rows<Metric::linf, T>;
  const T* data = strips.data_as<T>();
  for (std::int64_t first = tile.begin / kStrip * kStrip; first < tile.end; first += run) {
    for (Collector<T>& collector : tile.collectors) {
      scan(data, dimension, std::max(first, tile.begin), std::min(first + run, tile.end),
           collector);
    }
  }
}

}  // namespace

void brute_tile_float(const AnyView& strips, Metric metric, const QueryTile<float>& tile) {
  search_tile(strips, metric, tile);
}

void brute_tile_double(const AnyView& strips, Metric metric, const QueryTile<double>& tile) {
  search_tile(strips, metric, tile);
}

}  // namespace voxnear::detail::exhaustive::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace voxnear::detail::exhaustive {

HWY_EXPORT(brute_tile_float);
HWY_EXPORT(brute_tile_double);

namespace {

// Enough queries to pay for bringing a run of points from memory.
constexpr std::int64_t kTileQueries = 32;

class Brute final : public ExhaustiveSearcher {
 public:
  Brute(Context& context, const Cloud& cloud)
      : cloud_(cloud), strips_(pack_strips(context, cloud.points)) {}

 private:
  void run(Context& /*context*/, const Pass& pass) const override {
    if (strips_.dtype() == DType::float32) {
      for_each_query_tile<float>(cloud_, pass, kTileQueries, [this](const auto& tile) {
        HWY_DYNAMIC_DISPATCH(brute_tile_float)(strips_, cloud_.metric, tile);
      });
    } else {
      for_each_query_tile<double>(cloud_, pass, kTileQueries, [this](const auto& tile) {
        HWY_DYNAMIC_DISPATCH(brute_tile_double)(strips_, cloud_.metric, tile);
      });
    }
  }

  const Cloud& cloud_;
  AnyArray strips_;
};

SearcherPointer build_brute(Context& context, const Cloud& cloud) {
  return std::make_shared<Brute>(context, cloud);
}

const Implements registration(build_brute_op, build_brute);

}  // namespace
}  // namespace voxnear::detail::exhaustive
#endif
