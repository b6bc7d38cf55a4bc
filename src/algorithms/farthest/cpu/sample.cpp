// Farthest points on the CPU, with a thread for each member.
//
// A member's points lie in a wide BVH of their own, whose nodes also hold each child's farthest
// point. A new sample enters only the children whose box is nearer to it than that point was.

#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>

#include "algorithms/farthest/ops.h"
#include "core/interrupt.h"
#include "search/common/distance.h"
#include "search/common/geometry.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "algorithms/farthest/cpu/sample.cpp"
#include "backend/cpu/targets.h"
// The targets must be chosen before these.
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "search/common/cpu/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace voxnear::detail::farthest::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using namespace search;
using namespace search::HWY_NAMESPACE;

constexpr std::int64_t kSmall = most_unboxed_points(DeviceKind::cpu);

/// The s of 32 points, or of the farthest point of 32 children.
template <class T>
struct Ranks {
  /// Finds the greatest s, and the lowest row among equals.
  HWY_INLINE void elect() {
    const Tag<T> d;
    auto most = hn::LoadU(d, s);
    for (std::size_t slot = hn::Lanes(d); slot < kWidth; slot += hn::Lanes(d)) {
      most = hn::Max(most, hn::LoadU(d, s + slot));
    }
    most = hn::MaxOfLanes(d, most);
    std::uint32_t equal = 0;
    for (std::size_t slot = 0; slot < kWidth; slot += hn::Lanes(d)) {
      equal |= mask_bits(d, hn::Eq(hn::LoadU(d, s + slot), most)) << slot;
    }
    best = lowest_bit(equal);
    while ((equal &= equal - 1) != 0) {
      if (row[lowest_bit(equal)] < row[best]) best = lowest_bit(equal);
    }
  }

  T s[kWidth];
  std::uint32_t row[kWidth];
  int best;
};

template <class T>
struct alignas(64) SampledLeaf {
  T axis[kAxes][kWidth];
  Ranks<T> ranks;
};

template <class T>
struct alignas(64) SampledNode {
  T low[kAxes][kWidth];
  T high[kAxes][kWidth];
  Ranks<T> ranks;
};

template <class T>
class BoxedSampler {
 public:
  /// Where the leaves and the nodes of a member that is not small may start, given its first row.
  static std::int64_t first_leaf(std::int64_t begin) { return begin / kWidth + begin / kSmall; }
  static std::int64_t first_node(std::int64_t begin) { return 3 * (begin / kSmall); }

  BoxedSampler(const Sampling& job, const MemberSamples& member, SampledLeaf<T>* leaves,
               SampledNode<T>* nodes)
      : leaves_(leaves) {
    std::int64_t items = (member.rows + kWidth - 1) / kWidth;
    levels_[0] = nodes;
    for (std::int64_t leaf = 0; leaf < items; ++leaf) {
      describe(0, leaf, fill_leaf(job, member, leaf), leaves_[leaf].ranks);
    }
    for (;; ++root_level_) {
      for (; items % kWidth != 0; ++items)
        describe(root_level_, items, Box<T>::empty(), -1, kNoRow);
      items /= kWidth;
      SampledNode<T>* level = levels_[root_level_];
      for (std::int64_t node = 0; node < items; ++node) level[node].ranks.elect();
      if (items == 1) break;
      levels_[root_level_ + 1] = level + items;
      for (std::int64_t node = 0; node < items; ++node) {
        describe(root_level_ + 1, node, box_of(level[node]), level[node].ranks);
      }
    }
  }

  /// Takes the next sample, and returns its row; or -1 if no point is left.
  HWY_INLINE std::int64_t take() {
    const Ranks<T>& root = levels_[root_level_]->ranks;
    if (root.s[root.best] < 0) return -1;
    std::int64_t position = start_;
    if (start_ < 0) {
      position = 0;
      for (int level = root_level_; level >= 0; --level) {
        position = position * kWidth + levels_[level][position].ranks.best;
      }
      position = position * kWidth + leaves_[position].ranks.best;
    }
    start_ = -1;

    SampledLeaf<T>& leaf = leaves_[position / kWidth];
    const std::int64_t slot = position % kWidth;
    leaf.ranks.s[slot] = -1;
    // The way to the sample must be walked even among duplicates, where no s can fall.
    for (int level = 0; level <= root_level_; ++level) {
      position /= kWidth;
      levels_[level][position / kWidth].ranks.s[position % kWidth] = Real<T>::kInfinity;
    }
    update_node(root_level_, 0, {{leaf.axis[0][slot], leaf.axis[1][slot], leaf.axis[2][slot]}});
    return leaf.ranks.row[slot];
  }

 private:
  Box<T> fill_leaf(const Sampling& job, const MemberSamples& member, std::int64_t number) {
    const auto dimension = static_cast<int>(job.dimension);
    const T* points = static_cast<const T*>(job.points) + member.begin * dimension;
    SampledLeaf<T>& leaf = leaves_[number];
    // More cache misses are in flight in a loop that does nothing else.
    Point<T> given[kWidth];
    for (int slot = 0; slot < kWidth; ++slot) {
      leaf.ranks.row[slot] = member.row_at(std::min(number * kWidth + slot, member.rows - 1));
      given[slot] = Point<T>::load(points, dimension, leaf.ranks.row[slot]);
    }
    Box<T> box = Box<T>::empty();
    for (int slot = 0; slot < kWidth; ++slot) {
      const bool real = number * kWidth + slot < member.rows && given[slot].finite();
      for (int axis = 0; axis < kAxes; ++axis) leaf.axis[axis][slot] = given[slot].axis[axis];
      leaf.ranks.s[slot] = real ? Real<T>::kInfinity : -1;
      if (real) box.add({given[slot], given[slot]});
      if (real && leaf.ranks.row[slot] == member.start) start_ = number * kWidth + slot;
    }
    leaf.ranks.elect();
    return box;
  }

  static Box<T> box_of(const SampledNode<T>& node) {
    Box<T> box;
    for (int axis = 0; axis < kAxes; ++axis) {
      box.low.axis[axis] = std::ranges::min(node.low[axis]);
      box.high.axis[axis] = std::ranges::max(node.high[axis]);
    }
    return box;
  }

  /// Writes what a node of `level` holds about one child.
  void describe(int level, std::int64_t child, const Box<T>& box, T s, std::uint32_t row) {
    SampledNode<T>& node = levels_[level][child / kWidth];
    for (int axis = 0; axis < kAxes; ++axis) {
      node.low[axis][child % kWidth] = box.low.axis[axis];
      node.high[axis][child % kWidth] = box.high.axis[axis];
    }
    node.ranks.s[child % kWidth] = s;
    node.ranks.row[child % kWidth] = row;
  }

  void describe(int level, std::int64_t child, const Box<T>& box, const Ranks<T>& ranks) {
    describe(level, child, box, ranks.s[ranks.best], ranks.row[ranks.best]);
  }

  /// Calls `use(slot, nearer, s)` for each vector of a leaf's points or a node's boxes.
  template <class Item, class Use>
  static HWY_INLINE void measure_slots(const Item& item, const Point<T>& sample, const Use& use) {
    const Tag<T> d;
    for (std::size_t slot = 0; slot < kWidth; slot += hn::Lanes(d)) {
      const auto s =
          separations<Metric::l2>(d, offsets(d, item, 0, slot, hn::Set(d, sample.axis[0])),
                                  offsets(d, item, 1, slot, hn::Set(d, sample.axis[1])),
                                  offsets(d, item, 2, slot, hn::Set(d, sample.axis[2])));
      use(slot, hn::Lt(s, hn::LoadU(d, item.ranks.s + slot)), s);
    }
  }

  static HWY_INLINE const Ranks<T>& update_leaf(SampledLeaf<T>& leaf, const Point<T>& sample) {
    const Tag<T> d;
    measure_slots(leaf, sample, [&](std::size_t slot, auto nearer, auto s) HWY_ATTR {
      T* own = leaf.ranks.s + slot;
      hn::StoreU(hn::IfThenElse(nearer, s, hn::LoadU(d, own)), d, own);
    });
    leaf.ranks.elect();
    return leaf.ranks;
  }

  HWY_NOINLINE const Ranks<T>& update_node(int level, std::int64_t number, const Point<T> sample) {
    SampledNode<T>& node = levels_[level][number];
    std::uint32_t children = 0;
    measure_slots(node, sample, [&](std::size_t slot, auto nearer, auto /*s*/) HWY_ATTR {
      children |= mask_bits(Tag<T>(), nearer) << slot;
    });
    // The other children's ranks can only have fallen.
    const bool loses_best = (children >> node.ranks.best & 1) != 0;
    for (; children != 0; children &= children - 1) {
      const int slot = lowest_bit(children);
      const std::int64_t child = number * kWidth + slot;
      const Ranks<T>& ranks =
          level == 0 ? update_leaf(leaves_[child], sample) : update_node(level - 1, child, sample);
      node.ranks.s[slot] = ranks.s[ranks.best];
      node.ranks.row[slot] = ranks.row[ranks.best];
    }
    if (loses_best) node.ranks.elect();
    return node.ranks;
  }

  SampledLeaf<T>* leaves_;
  std::array<SampledNode<T>*, 6> levels_{};  // enough for 2^31 points
  int root_level_ = 0;
  std::int64_t start_ = -1;  // the position of the first sample, until it is taken
};

/// Any dimension and metric: each sample measures every point, on all threads.
template <class T>
class PlainSampler {
 public:
  PlainSampler(const Sampling& job, const MemberSamples& member, T* s)
      : job_(job),
        points_(static_cast<const T*>(job.points) + member.begin * job.dimension),
        rows_(member.rows),
        s_(s + member.begin) {
    for (std::int64_t row = rows_ - 1; row >= 0; --row) {
      s_[row] =
          row_is_finite(points_ + row * job.dimension, job.dimension) ? Real<T>::kInfinity : -1;
      if (s_[row] > 0) next_ = row;
    }
    if (member.start >= 0 && s_[member.start] > 0) next_ = member.start;
  }

  std::int64_t take() {
    constexpr std::int64_t kGrainCoordinates = 1 << 15;
    const std::int64_t sample = std::exchange(next_, -1);
    if (sample < 0) return -1;
    s_[sample] = -1;
    std::mutex mutex;
    parallel_ranges(
        rows_, kGrainCoordinates / job_.dimension + 1, [&](std::int64_t begin, std::int64_t end) {
          const std::int64_t best = approach(sample, begin, end);
          const std::scoped_lock lock(mutex);
          if (best >= 0 && (next_ < 0 || std::pair(s_[best], next_) > std::pair(s_[next_], best)))
            next_ = best;
        });
    return sample;
  }

 private:
  /// Returns the farthest of these rows, or -1.
  HWY_FLATTEN std::int64_t approach(std::int64_t sample, std::int64_t begin, std::int64_t end) {
    const std::int64_t d = job_.dimension;
    std::int64_t best = -1;
    T most = -1;
    for (std::int64_t row = begin; row < end; ++row) {
      const T s =
          std::min(s_[row], separation(job_.metric, points_ + row * d, points_ + sample * d, d));
      s_[row] = s;
      if (s > most) {
        most = s;
        best = row;
      }
    }
    return best;
  }

  const Sampling& job_;
  const T* points_;
  std::int64_t rows_;
  T* s_;
  std::int64_t next_ = -1;
};

/// Only the calling thread hears an interrupt, and it tells the others through `stopped`.
template <class Sampler>
void fill_places(Sampler sampler, const MemberSamples& member, std::atomic<bool>& stopped) try {
  for (std::int64_t place = 0; place < member.places && !stopped; ++place) {
    const std::int64_t row = sampler.take();
    if (row < 0) return;
    member.put(place, row);
    if (place % 64 == 63) InterruptScope::check();
  }
} catch (...) {
  stopped = true;
  throw;
}

template <class T>
void sample_members(Context& context, const Sampling& job) {
  using Boxed = BoxedSampler<T>;
  const bool boxes = suits_boxes(job.metric, job.dimension);
  const std::int64_t boxed_rows = boxes && job.largest_member > kSmall ? job.splits.rows : 0;
  const auto leaves = context.allocate<SampledLeaf<T>>(Boxed::first_leaf(boxed_rows));
  const auto nodes = context.allocate<SampledNode<T>>(Boxed::first_node(boxed_rows));
  const auto s = context.allocate<T>(boxes ? 0 : job.splits.rows);
  std::atomic<bool> stopped = false;
  parallel_ranges(job.splits.members, 1, [&](std::int64_t begin, std::int64_t end) {
    SampledLeaf<T> small_leaves[kSmall / kWidth];
    SampledNode<T> small_root;
    for (std::int64_t g = begin; g < end; ++g) {
      const MemberSamples member = job.member(g);
      if (member.rows == 0 || member.places == 0) continue;
      if (!boxes) {
        fill_places(PlainSampler<T>(job, member, s.data()), member, stopped);
      } else if (member.rows <= kSmall) {
        fill_places(Boxed(job, member, small_leaves, &small_root), member, stopped);
      } else {
        fill_places(Boxed(job, member, leaves.data() + Boxed::first_leaf(member.begin),
                          nodes.data() + Boxed::first_node(member.begin)),
                    member, stopped);
      }
    }
  });
}

void sample_all(Context& context, const Sampling& job) {
  job.dtype == DType::float32 ? sample_members<float>(context, job)
                              : sample_members<double>(context, job);
}

}  // namespace
}  // namespace voxnear::detail::farthest::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace voxnear::detail::farthest {
namespace {

HWY_EXPORT(sample_all);

void sample_farthest(Context& context, const Sampling& job) {
  ++counters().launches;
  HWY_DYNAMIC_DISPATCH(sample_all)(context, job);
}

const Implements registration(sample_farthest_op, sample_farthest);

}  // namespace
}  // namespace voxnear::detail::farthest
#endif
