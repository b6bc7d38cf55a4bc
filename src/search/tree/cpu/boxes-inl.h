// Testing 32 boxes or points of the BVH against the box around some queries. Highway includes this
// once for each instruction set.

#if defined(VOXNEAR_TREE_BOXES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef VOXNEAR_TREE_BOXES_INL_H
#undef VOXNEAR_TREE_BOXES_INL_H
#else
#define VOXNEAR_TREE_BOXES_INL_H
#endif

#include <cstdint>

#include "search/common/cpu/lanes-inl.h"
#include "search/tree/layout.h"

HWY_BEFORE_NAMESPACE();
namespace voxnear::detail::search::tree::HWY_NAMESPACE {

using namespace search::HWY_NAMESPACE;

/// One bit for each child whose box is within the limit of some point of another box.
template <Metric kMetric, class T>
HWY_INLINE std::uint32_t near_box(const Node<T>& node, const Box<T>& box, T limit) {
  const Tag<T> d;
  std::uint32_t within = 0;
  for (std::size_t slot = 0; slot < kWidth; slot += hn::Lanes(d)) {
    const auto gap = [&](int axis) HWY_ATTR {
      const auto above =
          hn::Sub(hn::LoadU(d, node.low[axis] + slot), hn::Set(d, box.high.axis[axis]));
      const auto below =
          hn::Sub(hn::Set(d, box.low.axis[axis]), hn::LoadU(d, node.high[axis] + slot));
      return hn::Max(hn::Max(above, below), hn::Zero(d));
    };
    within |=
        mask_bits(d, hn::Le(separations<kMetric>(d, gap(0), gap(1), gap(2)), hn::Set(d, limit)))
        << slot;
  }
  return within;
}

template <class T>
HWY_INLINE std::uint32_t near_box(Metric metric, const Node<T>& node, const Box<T>& box, T limit) {
  if (HWY_LIKELY(metric == Metric::l2)) return near_box<Metric::l2>(node, box, limit);
  if (metric == Metric::l1) return near_box<Metric::l1>(node, box, limit);
  return near_box<Metric::linf>(node, box, limit);
}

/// One bit for each finite point of a leaf that is within the limit of some point of a box.
template <Metric kMetric, class T>
HWY_INLINE std::uint32_t near_box(const Leaf<T>& leaf, const Box<T>& box, T limit) {
  const Tag<T> d;
  std::uint32_t within = 0;
  for (std::size_t slot = 0; slot < kWidth; slot += hn::Lanes(d)) {
    const auto gap = [&](int axis) HWY_ATTR {
      const auto point = hn::LoadU(d, leaf.axis[axis] + slot);
      const auto not_above = hn::Min(point, hn::Set(d, box.high.axis[axis]));
      return hn::Sub(point, hn::Max(not_above, hn::Set(d, box.low.axis[axis])));
    };
    within |=
        mask_bits(d, hn::Le(separations<kMetric>(d, gap(0), gap(1), gap(2)), hn::Set(d, limit)))
        << slot;
  }
  return within;
}

/// One bit for each child whose whole box is within the limit of a query, as `to_far_corner` has
/// it.
template <Metric kMetric, class T>
HWY_INLINE std::uint32_t wholly_within(const Node<T>& node, const Point<T>& query, T limit) {
  const Tag<T> d;
  std::uint32_t within = 0;
  for (std::size_t slot = 0; slot < kWidth; slot += hn::Lanes(d)) {
    const auto far = [&](int axis) HWY_ATTR {
      const auto at = hn::Set(d, query.axis[axis]);
      return hn::Max(hn::Sub(at, hn::LoadU(d, node.low[axis] + slot)),
                     hn::Sub(hn::LoadU(d, node.high[axis] + slot), at));
    };
    within |=
        mask_bits(d, hn::Le(separations<kMetric>(d, far(0), far(1), far(2)), hn::Set(d, limit)))
        << slot;
  }
  return within;
}

template <class T>
HWY_INLINE std::uint32_t wholly_within(Metric metric, const Node<T>& node, const Point<T>& query,
                                       T limit) {
  if (HWY_LIKELY(metric == Metric::l2)) return wholly_within<Metric::l2>(node, query, limit);
  if (metric == Metric::l1) return wholly_within<Metric::l1>(node, query, limit);
  return wholly_within<Metric::linf>(node, query, limit);
}

}  // namespace voxnear::detail::search::tree::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
