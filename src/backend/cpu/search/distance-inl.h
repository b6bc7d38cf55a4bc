// search/distance.h in vectors. Highway includes this once for each target.

#if defined(VOXNEAR_SEARCH_DISTANCE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef VOXNEAR_SEARCH_DISTANCE_INL_H
#undef VOXNEAR_SEARCH_DISTANCE_INL_H
#else
#define VOXNEAR_SEARCH_DISTANCE_INL_H
#endif

#include <hwy/highway.h>

#include "search/distance.h"
#include "search/exhaustive.h"

HWY_BEFORE_NAMESPACE();
namespace voxnear::detail::exhaustive::HWY_NAMESPACE {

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
    hn::TFromD<D> sums[kStrip];
    hn::TFromD<D> differences[kStrip];
    hn::StoreU(s, d, sums);
    hn::StoreU(difference, d, differences);
    for (std::size_t i = 0; i < hn::Lanes(d); ++i) {
      sums[i] = accumulate<kMetric>(sums[i], differences[i]);
    }
    return hn::LoadU(d, sums);
  }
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

}  // namespace voxnear::detail::exhaustive::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
