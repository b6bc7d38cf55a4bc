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

/// The same for a leaf's finite points.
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

}  // namespace voxnear::detail::search::tree::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
