#pragma once

// Voxel look-ups from the caller's own CUDA, SYCL or CPU code. Header only.

#include <cstdint>

#include "voxnear/kernel/qualifiers.h"

namespace voxnear {
namespace detail {

/// A cube of 8 x 8 x 8 voxels of one member. The coordinates are multiples of 8.
struct alignas(16) Leaf {
  std::int32_t x, y, z;
  std::int32_t member;

  [[nodiscard]] VOXNEAR_HOST_DEVICE static Leaf holding(std::int32_t member, std::int32_t x,
                                                        std::int32_t y, std::int32_t z) {
    return {x & ~7, y & ~7, z & ~7, member};
  }

  [[nodiscard]] VOXNEAR_HOST_DEVICE bool same_as(const Leaf& other) const {
    return ((x ^ other.x) | (y ^ other.y) | (z ^ other.z) | (member ^ other.member)) == 0;
  }

  /// Where probing starts in a table of `slots` entries. Each round folds the high bits down, so
  /// that lattices of any step spread evenly.
  [[nodiscard]] VOXNEAR_HOST_DEVICE std::uint32_t home_slot(std::uint32_t slots) const {
    std::uint32_t hash = static_cast<std::uint32_t>(member) * 0x9E3779B1U;
    const std::int32_t parts[] = {x, y, z};
    for (const std::int32_t part : parts) {
      hash = (hash ^ (hash >> 15) ^ (static_cast<std::uint32_t>(part) >> 3)) * 0x85EBCA6BU;
    }
    hash = (hash ^ (hash >> 15)) * 0xC2B2AE35U;
    return static_cast<std::uint32_t>((std::uint64_t{hash} * slots) >> 32);
  }
};

/// A leaf's active voxels: (x, y, z) is bit `8 * y + z` of word x.
struct alignas(16) LeafMask {
  std::uint64_t words[8];
};

struct alignas(16) LeafRows {
  std::int64_t first;     ///< the row of the leaf's first active voxel
  std::uint64_t running;  ///< bits 9j to 9j + 8 count the active voxels of words 0 to j

  /// The leaf's active voxels in the words before `word`.
  [[nodiscard]] VOXNEAR_HOST_DEVICE int before(int word) const {
    return static_cast<int>((running >> ((9 * word - 9) & 63)) & (word == 0 ? 0 : 511));
  }
};

}  // namespace detail

/// A read-only, trivially copyable handle to a `GridBatch`, for code that runs on its device. Pass
/// it to kernels by value. It is valid while the grid, or any copy of it, lives.
class GridView {
 public:
  /// A view with no voxels.
  GridView() = default;

  /// Use `GridBatch::view`.
  GridView(const detail::Leaf* leaves, const detail::LeafMask* masks, const detail::LeafRows* rows,
           const std::int32_t* slots, std::uint32_t slot_count)
      : leaves_(leaves), masks_(masks), rows_(rows), slots_(slots), slot_count_(slot_count) {}

  /// The row of a member's voxel, or -1 if it is not active or there is no such member.
  [[nodiscard]] VOXNEAR_HOST_DEVICE std::int64_t lookup(std::int32_t member, std::int32_t x,
                                                        std::int32_t y, std::int32_t z) const {
    return lookup_in_leaf(find_leaf(member, x, y, z), x, y, z);
  }

  /// The position in `GridBatch::leaves` of the leaf that holds a voxel, or -1. Stencils can find a
  /// leaf once for all their voxels in it.
  [[nodiscard]] VOXNEAR_HOST_DEVICE std::int32_t find_leaf(std::int32_t member, std::int32_t x,
                                                           std::int32_t y, std::int32_t z) const {
    if (slot_count_ == 0) return -1;
    const auto wanted = detail::Leaf::holding(member, x, y, z);
    for (std::uint32_t slot = wanted.home_slot(slot_count_);;) {
      const std::int32_t leaf = slots_[slot];
      if (leaf < 0 || wanted.same_as(leaves_[leaf])) return leaf;
      if (++slot == slot_count_) slot = 0;
    }
  }

  /// The row of a voxel in a leaf that `find_leaf` gave, or -1. Only the low three bits of each
  /// coordinate count.
  [[nodiscard]] VOXNEAR_HOST_DEVICE std::int64_t lookup_in_leaf(std::int32_t leaf, std::int32_t x,
                                                                std::int32_t y,
                                                                std::int32_t z) const {
    if (leaf < 0) return -1;
    const std::uint64_t word = masks_[leaf].words[x & 7];
    const std::uint64_t bit = std::uint64_t{1} << ((y & 7) * 8 + (z & 7));
    const detail::LeafRows rows = rows_[leaf];
    const std::int64_t row = rows.first + (rows.before(x & 7) + count_bits(word & (bit - 1)));
    return row | -std::int64_t{(word & bit) == 0};  // no branch: a stencil's hits follow no pattern
  }

 private:
  VOXNEAR_HOST_DEVICE static int count_bits(std::uint64_t word) {
#ifdef __CUDA_ARCH__
    return __popcll(word);
#else
    return __builtin_popcountll(word);
#endif
  }

  const detail::Leaf* leaves_ = nullptr;
  const detail::LeafMask* masks_ = nullptr;
  const detail::LeafRows* rows_ = nullptr;
  const std::int32_t* slots_ = nullptr;
  std::uint32_t slot_count_ = 0;
};

}  // namespace voxnear
