// Measuring 32 points or boxes of three axes at once, for the CPU's walks of the BVH and the grid.
// Highway includes this once for each instruction set.

#if defined(VOXNEAR_SEARCH_LANES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef VOXNEAR_SEARCH_LANES_INL_H
#undef VOXNEAR_SEARCH_LANES_INL_H
#else
#define VOXNEAR_SEARCH_LANES_INL_H
#endif

#include <hwy/highway.h>

#include <cstdint>

#include "search/common/cpu/strips-inl.h"
#include "search/common/geometry.h"

HWY_BEFORE_NAMESPACE();
namespace voxnear::detail::search::HWY_NAMESPACE {

inline constexpr int kMostLanes = 16;

template <class T>
using Tag = hn::CappedTag<T, kMostLanes>;

/// s from the differences along each axis. It is NaN if they all are.
template <Metric kMetric, class D>
HWY_INLINE hn::Vec<D> separations(D d, hn::Vec<D> x, hn::Vec<D> y, hn::Vec<D> z) {
  const auto first = kMetric == Metric::l2 ? hn::Mul(x, x) : hn::Abs(x);
  return accumulate_lanes<kMetric>(d, accumulate_lanes<kMetric>(d, first, y), z);
}

/// Along one axis, from the query to points, or to the nearest point of each of a node's boxes.
template <class D, class Item>
HWY_INLINE hn::Vec<D> offsets(D d, const Item& item, int axis, std::size_t slot, hn::Vec<D> query) {
  if constexpr (requires { item.axis; }) {
    return hn::Sub(query, hn::LoadU(d, item.axis[axis] + slot));
  } else {
    const auto not_above = hn::Min(query, hn::LoadU(d, item.high[axis] + slot));
    return hn::Sub(query, hn::Max(not_above, hn::LoadU(d, item.low[axis] + slot)));
  }
}

template <Metric kMetric, class T, class Item>
HWY_INLINE std::uint32_t measure(const Item& item, const Point<T>& query, T limit,
                                 T* HWY_RESTRICT s) {
  const Tag<T> d;
  const auto x = hn::Set(d, query.axis[0]);
  const auto y = hn::Set(d, query.axis[1]);
  const auto z = hn::Set(d, query.axis[2]);
  const auto limits = hn::Set(d, limit);
  std::uint32_t within = 0;
  _Pragma("GCC unroll 4") for (std::size_t slot = 0; slot < kWidth; slot += hn::Lanes(d)) {
    const auto found =
        separations<kMetric>(d, offsets(d, item, 0, slot, x), offsets(d, item, 1, slot, y),
                             offsets(d, item, 2, slot, z));
    hn::StoreU(found, d, s + slot);
    within |= mask_bits(d, hn::Le(found, limits)) << slot;
  }
  return within;
}

/// Writes s for each slot of a leaf or a node, and returns a bit for each that is within the limit.
/// The metric is a branch that is always predicted, which spares compiling each walk three times.
template <class T, class Item>
HWY_INLINE std::uint32_t measure(Metric metric, const Item& item, const Point<T>& query, T limit,
                                 T* HWY_RESTRICT s) {
  if (HWY_LIKELY(metric == Metric::l2)) return measure<Metric::l2>(item, query, limit, s);
  if (metric == Metric::l1) return measure<Metric::l1>(item, query, limit, s);
  return measure<Metric::linf>(item, query, limit, s);
}

/// Up to 64 leaves: those of `items` whose bits are set.
struct LeafSet {
  const int* items;
  std::uint64_t bits;
};

/// The slots of a leaf without those of other members, which few leaves have.
HWY_INLINE std::uint32_t in_span(std::uint32_t slots, Span span, int leaf) {
  if (HWY_LIKELY(leaf * kWidth >= span.begin && leaf * kWidth <= span.end - kWidth)) return slots;
  return slots & span.slots(-1, leaf);
}

template <class Points>
HWY_INLINE std::uint32_t slots_of_row(const Points& leaf, std::uint32_t row) {
  const Tag<std::uint32_t> d;
  std::uint32_t slots = 0;
  for (std::size_t slot = 0; slot < kWidth; slot += hn::Lanes(d)) {
    slots |= mask_bits(d, hn::Eq(hn::LoadU(d, leaf.row + slot), hn::Set(d, row))) << slot;
  }
  return slots;
}

}  // namespace voxnear::detail::search::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
