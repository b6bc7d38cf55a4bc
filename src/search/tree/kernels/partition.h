#pragma once

// Cuts each member into the parts of its curve, and gives each part a frame.
//
// One block does it from a random sample of the member. A part's frame spans its samples. If two of
// them nearly share a cell, then many points do, and the part is cut in two. So even data stays one
// part, and clusters are cut apart until each has fine cells, whatever their number and scales.

#include <cstdint>

#include "backend/executor.h"
#include "search/tree/kernels/boxes.h"
#include "search/tree/kernels/curve.h"

namespace voxnear::detail::search::tree {

template <class T>
struct alignas(16) Sample {
  Point<T> point;
  /// To the nearest different one of the next few samples. It is NaN if the point is.
  T spacing;
};

/// The work on one member. The samples of each part lie together, in random order.
template <class T>
struct Partitioner {
  /// Each sample is compared with this many. The closest pair of a part is then as close as about
  /// `kRowsPerSample / kCompared` of its points are to each one.
  static constexpr int kCompared = 16;

  /// With fewer cells than this between that pair, a surface has over four points in each.
  static constexpr T kFewestCellsApart = 1.5;

  /// A large part takes cells little finer than it needs, which spares the CPU's sort a digit.
  static constexpr int kSamplesOfLargePart = 256;

  /// Draws rows at random, so that the order of the input does not matter.
  VOXNEAR_DEVICE void draw(const Block& block, const T* points, int dimension,
                           std::uint32_t rows) const {
    for (int i = block.thread(); i < size; i += block.size()) {
      std::uint32_t random = static_cast<std::uint32_t>(i + 1) * 0x9E3779B1U;
      random = (random ^ random >> 15) * 0x85EBCA6BU;
      random = (random ^ random >> 13) * 0xC2B2AE35U;
      const auto point = Point<T>::load(points, dimension, multiply_high(random, rows));
      samples[i].point = point.finite() ? point : Point<T>::nowhere();
    }
  }

  VOXNEAR_DEVICE void measure_spacing(const Block& block) const {
    for (int i = block.thread(); i < size; i += block.size()) {
      const Point<T> own = samples[i].point;
      T nearest = own.finite() ? Real<T>::kInfinity : Real<T>::kNaN;
      VOXNEAR_UNROLL
      for (int step = 1; step <= kCompared; ++step) {
        const Point<T> other = samples[minimum(i + step, size - 1)].point;
        const T distance = absolute(own.axis[0] - other.axis[0]) +
                           absolute(own.axis[1] - other.axis[1]) +
                           absolute(own.axis[2] - other.axis[2]);
        nearest = distance > 0 && distance < nearest ? distance : nearest;
      }
      samples[i].spacing = nearest;
    }
  }

  /// Centres a part's frame where its samples are densest, and cuts the part if that is too coarse.
  /// New parts go at `*count`.
  VOXNEAR_DEVICE void settle(const Group& group, Part<T>& slot, int* count) const {
    Part<T> part = slot;
    auto box = Box<T>::empty();
    T nearest = Real<T>::kInfinity;
    int densest = -1;
    for (int i = part.first + group.lane(); i < part.first + part.size; i += Group::kLanes) {
      const Sample<T> sample = samples[i];
      box.add({sample.point, sample.point});
      if (sample.spacing <= nearest) {
        nearest = sample.spacing;
        densest = i;
      }
    }
    box = enclose(group, box);
    const T spacing = least_of(group, nearest);
    densest = group.max(nearest == spacing ? densest : -1);
    if (densest < 0) return;

    part.frame.center = samples[densest].point;
    T reach = 0;
    VOXNEAR_UNROLL
    for (int axis = 0; axis < kAxes; ++axis) {
      const T far = maximum(box.high.axis[axis] - part.frame.center.axis[axis],
                            part.frame.center.axis[axis] - box.low.axis[axis]);
      if (far > reach) part.axis = axis;
      reach = maximum(reach, far);
    }
    // Samples that are all equal show no scale, and keep the one that their parent found.
    if (reach > 0) {
      constexpr T kReachesAcross = 2.5;  // leaves room for the points just beyond the samples
      part.frame.cells_per_unit = static_cast<T>(1 << axis_bits) / kReachesAcross / reach;
      // A part with few keys cannot tell the cells of the last levels apart.
      const int lost = maximum(axis_bits - (highest_bit(part.keys()) - 1) / kAxes, 0);
      const T wanted = kFewestCellsApart * static_cast<T>(1 << lost) / spacing;
      if (part.frame.cells_per_unit < wanted) {
        cut(group, part, wanted, count);
      } else if (part.size >= kSamplesOfLargePart && wanted > 0) {
        part.frame.cells_per_unit = minimum(part.frame.cells_per_unit, 4 * wanted);
      }
    }
    group.sync();
    if (group.lane() == 0) slot = part;
  }

  /// Cuts across the part's axis at the mean, which tends to lie between clusters, and reaches the
  /// core of a long tail in a few cuts. It does nothing if rounding leaves a side without samples.
  VOXNEAR_DEVICE void cut(const Group& group, Part<T>& part, T cells_per_unit, int* count) const {
    Sample<T>* own = samples + part.first;
    Point<T>* copies = spare + part.first;
    const T center = part.along(part.frame.center);
    const T weight = 1 / static_cast<T>(part.size);
    T offset = 0;
    for (int i = group.lane(); i < part.size; i += Group::kLanes) {
      copies[i] = own[i].point;
      if (copies[i].finite()) offset += part.along(copies[i]) * weight - center * weight;
    }
    for (int mask = Group::kLanes / 2; mask > 0; mask /= 2) {
      offset += group.shuffle_xor(offset, mask);
    }
    part.cut = center + offset;
    group.sync();

    // The low side fills the range from its start, and the high side from its end.
    int low = 0;
    for (int first = 0; first < part.size; first += Group::kLanes) {
      const int i = first + group.lane();
      const bool is_low = i < part.size && part.side_of(copies[i]) == 0;
      const std::uint32_t lows = group.ballot(is_low);
      const int before = low + popcount(lows & ((1U << group.lane()) - 1));
      if (i < part.size) own[is_low ? before : part.size - 1 - (i - before)].point = copies[i];
      low += popcount(lows);
    }
    if (low == 0 || low == part.size || group.lane() != 0) return;

    Part<T> child = part;
    child.frame.cells_per_unit = cells_per_unit;
    part.children = atomic_add(count, 2);
    child.size = low;
    parts[part.children] = child;
    child.first += low;
    child.size = part.size - low;
    parts[part.children + 1] = child;
  }

  Sample<T>* samples;
  Point<T>* spare;
  Part<T>* parts;
  int size;
  int axis_bits;
};

/// Fills in the curve's parts, with one launch. A block's groups share the parts of each level.
template <class T>
void partition(Executor& executor, const T* points, int dimension, const Curve<T> curve) {
  const auto sample_array = executor.context().allocate<Sample<T>>(curve.samples());
  const auto spare_array = executor.context().allocate<Point<T>>(curve.samples());
  Sample<T>* samples = sample_array.data();
  Point<T>* spare = spare_array.data();
  executor.for_each_block<256, int>(
      "tree parts", curve.splits.members, [=] VOXNEAR_DEVICE(const Block& block, int& count) {
        const std::int64_t begin = curve.splits.begin(block.index());
        const auto rows = static_cast<std::uint32_t>(curve.splits.end(block.index()) - begin);
        const std::int64_t first = curve.first_sample(block.index());
        const auto size = static_cast<int>(curve.first_sample(block.index() + 1) - first);
        const Partitioner<T> member{samples + first, spare + first, curve.parts + 2 * first, size,
                                    curve.format.axis_bits};
        if (block.thread() == 0) {
          member.parts[0] = {.size = size, .keys_per_sample = curve.format.last_key() / size};
          count = 1;
        }
        if (rows == 0) return;
        member.draw(block, points + begin * dimension, dimension, rows);
        block.sync();
        for (int done = 0, end = 1; done < end; done = end, end = count) {
          member.measure_spacing(block);
          block.sync();
          for (int i = done + block.group_index(); i < end; i += block.size() / Group::kLanes) {
            member.settle(block.group(), member.parts[i], &count);
          }
          block.sync();
        }
      });
}

}  // namespace voxnear::detail::search::tree
