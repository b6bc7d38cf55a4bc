// Brute force on the CPU: one query against a strip of points, one point in each lane.

#include "search/brute/brute.h"

#include <algorithm>

#include "core/checks.h"
#include "search/common/cpu/collector.h"
#include "search/common/distance.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "search/brute/cpu/brute.cpp"
#include "backend/cpu/targets.h"
// The targets must be chosen before these.
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "search/common/cpu/strips-inl.h"

HWY_BEFORE_NAMESPACE();
namespace voxnear::detail::search::HWY_NAMESPACE {
namespace {

/// Offers rows `begin` up to `end` to one query.
template <Metric kMetric, class T>
HWY_NOINLINE void scan_rows(const T* strips, std::int64_t dimension, std::int64_t begin,
                            std::int64_t end, Collector<T>& collector) {
  for (std::int64_t first = begin / kWidth * kWidth; first < end; first += kWidth) {
    const T limit = collector.limit_from(first);
    if (limit < 0) return;
    const T* strip = strips + first * dimension;
    HWY_ALIGN T s[kWidth];
    strip_separations<kMetric>(collector.query(), PointStrip<T>{strip}, dimension, s);
    std::uint32_t inside = lanes_within(s, limit);
    if (inside == 0) continue;
    // A sum keeps the NaN of a row that is not finite, but a maximum may drop it.
    if (kMetric == Metric::linf) inside &= lanes_within(strip, Real<T>::kInfinity);
    collector.offer_from(first, s, inside & lanes_between(first, begin, end));
  }
}

template <class T>
void search_tile(const AnyView& strips, Metric metric, const QueryTile<T>& tile) {
  // All the tile's queries pass over one run of strips while it is in the first-level cache.
  constexpr std::int64_t kRunBytes = 16 << 10;
  const std::int64_t dimension = strips.shape()[1];
  const std::int64_t run = kWidth * (1 + kRunBytes / (kWidth * dimension * sizeof(T)));
  const auto scan = metric == Metric::l2   ? scan_rows<Metric::l2, T>
                    : metric == Metric::l1 ? scan_rows<Metric::l1, T>
                                           : scan_rows<Metric::linf, T>;
  const T* data = strips.data_as<T>();
  for (std::int64_t first = tile.begin / kWidth * kWidth; first < tile.end; first += run) {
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

}  // namespace voxnear::detail::search::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace voxnear::detail::search {

HWY_EXPORT(brute_tile_float);
HWY_EXPORT(brute_tile_double);

namespace {

// Enough queries to pay for bringing a run of points from memory.
constexpr std::int64_t kTileQueries = 32;

class Brute final : public Searcher {
 public:
  Brute(Context& context, const Cloud& cloud) : strips_(pack_strips(context, cloud.points)) {}

 private:
  void run(Context& /*context*/, const Search& search, const Pass& pass) const override {
    if (strips_.dtype() == DType::float32) {
      for_each_query_tile<float>(search, pass, kTileQueries, [&](const auto& tile) {
        HWY_DYNAMIC_DISPATCH(brute_tile_float)(strips_, search.metric, tile);
      });
    } else {
      for_each_query_tile<double>(search, pass, kTileQueries, [&](const auto& tile) {
        HWY_DYNAMIC_DISPATCH(brute_tile_double)(strips_, search.metric, tile);
      });
    }
  }

  AnyArray strips_;
};

SearcherPointer build_brute(Context& context, const Cloud& cloud) {
  return std::make_shared<Brute>(context, cloud);
}

const Implements registration(build_brute_op, build_brute);

}  // namespace
}  // namespace voxnear::detail::search
#endif
