#pragma once

// Cuts each member into the parts of its curve, and gives each part a frame.
//
// One block does it from a random sample of the member. A part's frame spans its samples. If two of
// them nearly share a cell, then many points do, and the part is cut in two. So even data stays one
// part, and clusters are cut apart until each has fine cells, whatever their number and scales.

#include <cstdint>

#include "backend/executor.h"
#include "search/tree/kernels/curve.h"
#include "search/tree/kernels/team.h"

namespace voxnear::detail::search::tree {

/// The work on one member. The samples of each part lie together, in random order.
template <class T>
struct Partitioner {
  /// Each sample is compared with this many others, to find a part's closest pair. A typical point
  /// has about `kRowsPerSample / kCompared` neighbours within that pair's distance.
  static constexpr int kCompared = 16;

  /// With fewer cells than this between that pair, a surface has over four points in each.
  static constexpr T kFewestCellsApart = 1.5;

  /// A large part takes cells little finer than it needs, which spares the CPU's sort a digit.
  static constexpr int kSamplesOfLargePart = 256;

  /// A part with more samples than this takes the whole block.
  static constexpr int kMostSamplesOfGroup = 64;

  struct Shared {
    typename Team<T, true>::Scratch scratch;
    int count;  ///< of parts
  };

  /// Draws rows at random, so that the order of the input does not matter.
  VOXNEAR_DEVICE void draw(const Block& block, const T* points, int dimension,
                           std::uint32_t rows) const {
    for (int i = block.thread(); i < size; i += block.size()) {
      std::uint32_t random = static_cast<std::uint32_t>(i + 1) * 0x9E3779B1U;
      random = (random ^ random >> 15) * 0x85EBCA6BU;
      random = (random ^ random >> 13) * 0xC2B2AE35U;
      const auto point = Point<T>::load(points, dimension, multiply_high(random, rows));
      samples[i] = point.finite() ? point : Point<T>::nowhere();
    }
  }

  /// Settles the root and all that it is cut into: the large parts in turn, and then the others
  /// level by level, a group to each.
  VOXNEAR_DEVICE void settle_all(const Block& block, Shared& shared) const {
    int end = 1;
    for (int i = 0; i < end; ++i) {
      if (parts[i].size <= kMostSamplesOfGroup) continue;
      settle(Team<T, true>{block, &shared.scratch}, parts[i], &shared.count);
      block.sync();
      end = shared.count;
    }
    for (int done = 0; done < end; done = end, end = shared.count) {
      block.sync();
      for (int i = done + block.group_index(); i < end; i += block.size() / Group::kLanes) {
        if (parts[i].size > kMostSamplesOfGroup) continue;
        settle(Team<T, false>{block, nullptr}, parts[i], &shared.count);
      }
      block.sync();
    }
  }

  /// To the nearest different one of the next few samples. It is NaN if the sample is.
  [[nodiscard]] VOXNEAR_DEVICE T spacing_of(int i, int last) const {
    const Point<T> own = samples[i];
    T nearest = own.finite() ? Real<T>::kInfinity : Real<T>::kNaN;
    VOXNEAR_UNROLL
    for (int step = 1; step <= kCompared; ++step) {
      const Point<T> other = samples[minimum(i + step, last)];
      const T distance = absolute(own.axis[0] - other.axis[0]) +
                         absolute(own.axis[1] - other.axis[1]) +
                         absolute(own.axis[2] - other.axis[2]);
      nearest = distance > 0 && distance < nearest ? distance : nearest;
    }
    return nearest;
  }

  /// Centres a part's frame where its samples are densest, and cuts the part if that is too coarse.
  /// New parts go at `*count`.
  template <class Threads>
  VOXNEAR_DEVICE void settle(const Threads& team, Part<T>& slot, int* count) const {
    Part<T> part = slot;
    const int last = part.first + part.size - 1;
    auto box = Box<T>::empty();
    T nearest = Real<T>::kInfinity;
    int densest = -1;
    for (int i = part.first + team.thread(); i <= last; i += team.size()) {
      box.add({samples[i], samples[i]});
      const T own = spacing_of(i, last);
      if (own <= nearest) {
        nearest = own;
        densest = i;
      }
    }
    const T spacing = team.least(nearest);
    densest = team.highest(nearest == spacing ? densest : -1);
    if (densest < 0) return;

    part.frame.center = samples[densest];
    T reach = 0;
    VOXNEAR_UNROLL
    for (int axis = 0; axis < kAxes; ++axis) {
      const T center = part.frame.center.axis[axis];
      const T far = -team.least(minimum(center - box.high.axis[axis], box.low.axis[axis] - center));
      if (far > reach) {
        part.axis = axis;
        reach = far;
      }
    }
    // Samples that are all equal show no scale, and keep the one that their parent found.
    if (reach > 0) {
      constexpr T kReachesAcross = 2.5;  // leaves room for the points just beyond the samples
      part.frame.cells_per_unit = static_cast<T>(1 << axis_bits) / kReachesAcross / reach;
      // A part with few keys cannot tell the cells of the last levels apart.
      const int lost = maximum(axis_bits - (highest_bit(part.keys()) - 1) / kAxes, 0);
      const T wanted = kFewestCellsApart * static_cast<T>(1 << lost) / spacing;
      if (part.frame.cells_per_unit < wanted) {
        cut(team, part, wanted, count);
      } else if (part.size >= kSamplesOfLargePart && wanted > 0) {
        part.frame.cells_per_unit = minimum(part.frame.cells_per_unit, 4 * wanted);
      }
    }
    team.sync();
    if (team.thread() == 0) slot = part;
  }

  /// Cuts across the part's axis at the mean, which tends to lie between clusters, and reaches the
  /// core of a long tail in a few cuts. It does nothing if rounding leaves a side without samples.
  template <class Threads>
  VOXNEAR_DEVICE void cut(const Threads& team, Part<T>& part, T cells_per_unit, int* count) const {
    Point<T>* own = samples + part.first;
    Point<T>* copies = spare + part.first;
    const T center = part.along(part.frame.center);
    const T weight = 1 / static_cast<T>(part.size);
    T offset = 0;
    for (int i = team.thread(); i < part.size; i += team.size()) {
      const Point<T> point = own[i];
      copies[i] = point;
      if (point.finite()) offset += part.along(point) * weight - center * weight;
    }
    part.cut = center + team.sum(offset);
    team.sync();

    // The low side fills the range from its start, and the high side from its end.
    int low = 0;
    for (int first = 0; first < part.size; first += team.size()) {
      const int i = first + team.thread();
      const Point<T> point = i < part.size ? copies[i] : Point<T>::nowhere();
      const bool is_low = i < part.size && part.side_of(point) == 0;
      const int before = team.number(is_low, low);
      if (i < part.size) own[is_low ? before : part.size - 1 - (i - before)] = point;
    }
    if (low == 0 || low == part.size || team.thread() != 0) return;

    Part<T> child = part;
    child.frame.cells_per_unit = cells_per_unit;
    part.children = atomic_add(count, 2);
    child.size = low;
    parts[part.children] = child;
    child.first += low;
    child.size = part.size - low;
    parts[part.children + 1] = child;
  }

  Point<T>* samples;
  Point<T>* spare;
  Part<T>* parts;
  int size;
  int axis_bits;
};

template <int kThreads, class T>
void partition_in_blocks(Executor& executor, const T* points, int dimension, const Curve<T> curve) {
  using Shared = typename Partitioner<T>::Shared;
  const auto scratch = executor.context().allocate<Point<T>>(2 * curve.samples());
  Point<T>* samples = scratch.data();
  Point<T>* spare = samples + curve.samples();
  executor.for_each_block<kThreads, Shared>(
      "tree parts", curve.splits.members, [=] VOXNEAR_DEVICE(const Block& block, Shared& shared) {
        const std::int64_t begin = curve.splits.begin(block.index());
        const auto rows = static_cast<std::uint32_t>(curve.splits.end(block.index()) - begin);
        const std::int64_t first = curve.first_sample(block.index());
        const auto size = static_cast<int>(curve.first_sample(block.index() + 1) - first);
        const Partitioner<T> member{samples + first, spare + first, curve.parts + 2 * first, size,
                                    curve.format.axis_bits};
        if (block.thread() == 0) {
          member.parts[0] = {.size = size, .keys_per_sample = curve.format.last_key() / size};
          shared.count = 1;
        }
        if (rows == 0) return;
        member.draw(block, points + begin * dimension, dimension, rows);
        block.sync();
        member.settle_all(block, shared);
      });
}

/// The samples that were cut off in parts of only a few. It reads the parts on the host.
template <class T>
std::int64_t stray_samples(const Part<T>* root, const Part<T>& part) {
  constexpr int kFewSamples = 4;
  if (part.children == 0) return &part != root && part.size <= kFewSamples ? part.size : 0;
  return stray_samples(root, root[part.children]) + stray_samples(root, root[part.children + 1]);
}

/// Whether so many clusters got only a few samples that others are likely to have got none.
template <class T>
bool misses_clusters(const Curve<T>& curve) {
  std::int64_t strays = 0;
  for (std::int64_t member = 0; member < curve.splits.members; ++member) {
    const Part<T>* root = curve.parts + 2 * curve.first_sample(member);
    strays += stray_samples(root, *root);
  }
  return 4 * strays > curve.samples();
}

/// Fills in the curve's parts, with one launch.
template <class T>
void partition(Executor& executor, const T* points, int dimension, const Curve<T>& curve) {
  // More wide blocks than this would wait for each other, most of their threads idle.
  constexpr std::int64_t kMostWideBlocks = 128;
  if constexpr (Executor::kIsGpu) {
    if (curve.splits.members <= kMostWideBlocks) {
      return partition_in_blocks<512>(executor, points, dimension, curve);
    }
  }
  partition_in_blocks<32>(executor, points, dimension, curve);
}

}  // namespace voxnear::detail::search::tree
