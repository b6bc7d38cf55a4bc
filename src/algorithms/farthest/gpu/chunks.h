#pragma once

// A large member's points as the rounds of farthest-point sampling hold them: along the index's
// curve, under two levels of boxes that also know their farthest point.

#include "algorithms/farthest/gpu/block_sampler.h"
#include "primitives/partition_point.h"
#include "search/common/boxes.h"

namespace voxnear::detail::farthest {

using search::Box;
using search::kAxes;
using search::kWidth;

/// 32 leaves, which a group works on with a leaf or a point in each lane.
template <class T>
struct alignas(128) Chunk {
  using Bits = typename Rank<T>::Bits;
  static constexpr int kPoints = kWidth * kWidth;

  /// Where the chunks of a large member whose rows start at `begin` start. Each such member may
  /// end in a chunk that is not full.
  VOXNEAR_HOST_DEVICE static std::int64_t first_of(std::int64_t begin) {
    return begin / kPoints + begin / most_unboxed_points(kDeviceKind);
  }

  /// None for a small member, or one that wants no samples.
  VOXNEAR_DEVICE static int count_of(const MemberSamples& member) {
    const bool large = member.rows > most_unboxed_points(kDeviceKind) && member.places > 0;
    return large ? static_cast<int>((member.rows - 1) / kPoints + 1) : 0;
  }

  [[nodiscard]] VOXNEAR_DEVICE Point<T> point(int leaf, int slot) const {
    const auto& axis = leaves[leaf].axis;
    return {{axis[0][slot], axis[1][slot], axis[2][slot]}};
  }

  [[nodiscard]] VOXNEAR_DEVICE Rank<T> rank(int leaf, int slot) const {
    return {s[leaf][slot], leaves[leaf].row[slot]};
  }

  /// Takes the best rank of each lane's leaf, and returns the chunk's.
  VOXNEAR_DEVICE Rank<T> store_best(const Group& group, const Rank<T>& of_leaf) {
    leaf_best[group.lane()] = of_leaf;
    const Rank<T> of_all = of_leaf.best_in(group);
    if (group.lane() == 0) best = of_all;
    return of_all;
  }

  search::Leaf<T> leaves[kWidth];
  Bits s[kWidth][kWidth];
  Rank<T> leaf_best[kWidth];
  Box<T> leaf_box[kWidth];
  Rank<T> best;
  Box<T> box;
};

template <class T>
VOXNEAR_DEVICE void fill_chunk(const Group& group, const Sampling& job, const MemberSamples& member,
                               std::int64_t number, Chunk<T>& chunk) {
  const auto dimension = static_cast<int>(job.dimension);
  const T* points = static_cast<const T*>(job.points) + member.begin * dimension;
  const int lane = group.lane();
  Box<T> own_box = Box<T>::empty();
  Rank<T> own_best = Rank<T>::none();
  for (int leaf = 0; leaf < kWidth; ++leaf) {
    const std::int64_t position = number * Chunk<T>::kPoints + leaf * kWidth + lane;
    const std::uint32_t row = member.row_at(minimum(position, member.rows - 1));
    const auto point = Point<T>::load(points, dimension, row);
    const bool real = position < member.rows && point.finite();
    const auto rank = Rank<T>::at_first(member, row, real);
    for (int axis = 0; axis < kAxes; ++axis) chunk.leaves[leaf].axis[axis][lane] = point.axis[axis];
    chunk.leaves[leaf].row[lane] = row;
    chunk.s[leaf][lane] = rank.s;
    const Box<T> box = search::enclose(group, real ? Box<T>{point, point} : Box<T>::empty());
    const Rank<T> best = rank.best_in(group);
    if (lane == leaf) {
      own_box = box;
      own_best = best;
    }
  }
  chunk.leaf_box[lane] = own_box;
  const Box<T> box = search::enclose(group, own_box);
  if (lane == 0) chunk.box = box;
  chunk.store_best(group, own_best);
}

/// The chunks of all large members, before their first sample.
template <class T>
Array<Chunk<T>> make_chunks(Executor& executor, const Sampling job) {
  auto all = executor.context().allocate<Chunk<T>>(Chunk<T>::first_of(job.splits.rows));
  Chunk<T>* chunks = all.data();
  executor.for_each_group(
      "fill chunks", all.size(), [=] VOXNEAR_DEVICE(const Group& group, std::int64_t i) {
        const auto has_begun = [&](std::int64_t m) {
          return Chunk<T>::first_of(job.splits.begin(m)) <= i;
        };
        const std::int64_t g = partition_point(1, job.splits.members, has_begun) - 1;
        const MemberSamples member = job.member(g);
        const std::int64_t number = i - Chunk<T>::first_of(member.begin);
        if (number < Chunk<T>::count_of(member)) fill_chunk(group, job, member, number, chunks[i]);
      });
  return all;
}

}  // namespace voxnear::detail::farthest
