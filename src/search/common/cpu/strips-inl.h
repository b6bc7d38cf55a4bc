// search/common/distance.h in vectors. Highway includes this once for each target.

#if defined(VOXNEAR_SEARCH_STRIPS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef VOXNEAR_SEARCH_STRIPS_INL_H
#undef VOXNEAR_SEARCH_STRIPS_INL_H
#else
#define VOXNEAR_SEARCH_STRIPS_INL_H
#endif

#include <hwy/highway.h>

#include "search/common/distance.h"
#include "search/common/strips.h"

HWY_BEFORE_NAMESPACE();
namespace voxnear::detail::search::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// One bit for each of at most 16 lanes.
template <class D>
HWY_INLINE std::uint32_t mask_bits(D d, hn::Mask<D> mask) {
  std::uint8_t bytes[8] = {};
  hn::StoreMaskBits(d, mask, bytes);
  // Reading more than was stored would stall the load.
  return hn::MaxLanes(d) <= 8 ? bytes[0] : bytes[0] | std::uint32_t{bytes[1]} << 8;
}

/// `accumulate` in every lane.
template <Metric kMetric, class D>
HWY_INLINE hn::Vec<D> accumulate_lanes([[maybe_unused]] D d, hn::Vec<D> s, hn::Vec<D> difference) {
  if constexpr (kMetric == Metric::l1) {
    return hn::Add(s, hn::Abs(difference));
  } else if constexpr (kMetric == Metric::linf) {
    return hn::Max(s, hn::Abs(difference));
  } else if constexpr (HWY_NATIVE_FMA) {
    return hn::MulAdd(difference, difference, s);
  } else {
    hn::TFromD<D> sums[kWidth];
    hn::TFromD<D> differences[kWidth];
    hn::StoreU(s, d, sums);
    hn::StoreU(difference, d, differences);
    for (std::size_t i = 0; i < hn::Lanes(d); ++i) {
      sums[i] = accumulate<kMetric>(sums[i], differences[i]);
    }
    return hn::LoadU(d, sums);
  }
}

// Independent sums hide the latency of an addition, and share each load of the query.
constexpr int kChains = 4;

template <class T>
using ChainTag = hn::CappedTag<T, kWidth / kChains>;

/// A strip of points.
template <class T>
struct PointStrip {
  [[nodiscard]] HWY_INLINE auto nearest_to(hn::Vec<ChainTag<T>> /*x*/, std::int64_t at) const {
    return hn::Load(ChainTag<T>(), coordinates + at);
  }

  const T* coordinates;
};

/// A strip of boxes. The s to a box is that to its nearest point, so none inside has a smaller one.
template <class T>
struct BoxStrip {
  [[nodiscard]] HWY_INLINE auto nearest_to(hn::Vec<ChainTag<T>> x, std::int64_t at) const {
    const ChainTag<T> d;
    return hn::Min(hn::Max(x, hn::Load(d, lows + at)), hn::Load(d, highs + at));
  }

  const T* lows;
  const T* highs;
};

/// Sums every `step`-th axis from `axis` on, for `kChains` vectors from lane `first` on.
template <Metric kMetric, class T, class Strip>
HWY_INLINE void sum_axes(const T* query, Strip strip, std::int64_t first, std::int64_t axis,
                         std::int64_t step, std::int64_t dimension, T* HWY_RESTRICT sums) {
  const ChainTag<T> d;
  const std::size_t lanes = hn::Lanes(d);
  auto s0 = hn::Zero(d);
  auto s1 = s0;
  auto s2 = s0;
  auto s3 = s0;
  for (; axis < dimension; axis += step) {
    const auto x = hn::Set(d, query[axis]);
    const std::int64_t at = axis * kWidth + first;
    s0 = accumulate_lanes<kMetric>(d, s0, hn::Sub(x, strip.nearest_to(x, at)));
    s1 = accumulate_lanes<kMetric>(d, s1, hn::Sub(x, strip.nearest_to(x, at + lanes)));
    s2 = accumulate_lanes<kMetric>(d, s2, hn::Sub(x, strip.nearest_to(x, at + 2 * lanes)));
    s3 = accumulate_lanes<kMetric>(d, s3, hn::Sub(x, strip.nearest_to(x, at + 3 * lanes)));
  }
  hn::Store(s0, d, sums);
  hn::Store(s1, d, sums + lanes);
  hn::Store(s2, d, sums + 2 * lanes);
  hn::Store(s3, d, sums + 3 * lanes);
}

/// Writes s from a finite query to each entry of a strip.
template <Metric kMetric, class T, class Strip>
HWY_INLINE void strip_separations(const T* query, Strip strip, std::int64_t dimension,
                                  T* HWY_RESTRICT s) {
  const ChainTag<T> d;
  const std::size_t lanes = hn::Lanes(d);
  if (dimension <= kPartialSums) {
    for (std::size_t first = 0; first < kWidth; first += kChains * lanes) {
      sum_axes<kMetric>(query, strip, first, 0, 1, dimension, s + first);
    }
    return;
  }
  HWY_ALIGN T partial[kPartialSums][kWidth];
  for (int j = 0; j < kPartialSums; ++j) {
    for (std::size_t first = 0; first < kWidth; first += kChains * lanes) {
      sum_axes<kMetric>(query, strip, first, j, kPartialSums, dimension, partial[j] + first);
    }
  }
  // Folding in halves is the order of `combine_partial_sums`.
  VOXNEAR_UNROLL
  for (int half = kPartialSums / 2; half > 0; half /= 2) {
    for (int j = 0; j < half; ++j) {
      for (std::size_t i = 0; i < kWidth; i += lanes) {
        const auto a = hn::Load(d, partial[j] + i);
        const auto b = hn::Load(d, partial[j + half] + i);
        hn::Store(kMetric == Metric::linf ? hn::Max(a, b) : hn::Add(a, b), d,
                  half == 1 ? s + i : partial[j] + i);
      }
    }
  }
}

/// One bit for each of a strip's values that is at most `limit`.
template <class T>
HWY_INLINE std::uint32_t lanes_within(const T* s, T limit) {
  const ChainTag<T> d;
  std::uint32_t lanes = 0;
  for (std::size_t i = 0; i < kWidth; i += hn::Lanes(d)) {
    lanes |= mask_bits(d, hn::Le(hn::Load(d, s + i), hn::Set(d, limit))) << i;
  }
  return lanes;
}

/// `separation`, with the partial sums side by side in lanes.
template <Metric kMetric, class T>
HWY_INLINE T row_separation(const T* a, const T* b, std::int64_t dimension) {
  if (dimension <= kPartialSums) return separation<kMetric>(a, b, dimension);
  const hn::CappedTag<T, kPartialSums> d;
  const std::int64_t whole = dimension / kPartialSums * kPartialSums;
  T partial[kPartialSums];
  for (std::size_t j = 0; j < kPartialSums; j += hn::Lanes(d)) {
    auto s = hn::Zero(d);
    for (std::int64_t axis = j; axis < whole; axis += kPartialSums) {
      s = accumulate_lanes<kMetric>(d, s, hn::Sub(hn::LoadU(d, a + axis), hn::LoadU(d, b + axis)));
    }
    hn::StoreU(s, d, partial + j);
  }
  for (std::int64_t axis = whole; axis < dimension; ++axis) {
    partial[axis - whole] = accumulate<kMetric>(partial[axis - whole], a[axis] - b[axis]);
  }
  return combine_partial_sums<kMetric>(partial);
}

}  // namespace voxnear::detail::search::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
