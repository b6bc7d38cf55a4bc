#pragma once

// Word-wide operations on a leaf's 512 bits.

#include <cstdint>

#include "backend/executor.h"
#include "grid/table/leaf_table.h"

namespace voxnear::detail {

/// The bits of a word with z = 0.
inline constexpr std::uint64_t kFirstColumn = 0x0101010101010101;

/// The voxels (y, z) that are active at any x.
VOXNEAR_DEVICE inline std::uint64_t flatten(const LeafMask& mask) {
  std::uint64_t any = 0;
  VOXNEAR_UNROLL
  for (int x = 0; x < 8; ++x) any |= mask.words[x];
  return any;
}

VOXNEAR_DEVICE inline bool is_empty(const LeafMask& mask) { return flatten(mask) == 0; }

/// The bitwise or of a word's eight bytes.
VOXNEAR_DEVICE inline std::uint32_t fold_bytes(std::uint64_t word) {
  auto folded = static_cast<std::uint32_t>(word | word >> 32);
  folded |= folded >> 16;
  return (folded | folded >> 8) & 0xFF;
}

/// The tight box around the voxels of a leaf that is not empty.
VOXNEAR_DEVICE inline Box box_of(const Leaf& leaf, const LeafMask& mask) {
  std::uint32_t xs = 0;
  VOXNEAR_UNROLL
  for (int x = 0; x < 8; ++x) xs |= mask.words[x] != 0 ? 1U << x : 0U;
  const std::uint64_t plane = flatten(mask);
  const std::uint32_t zs = fold_bytes(plane);
  return {{leaf.x + lowest_bit(xs), leaf.y + (lowest_bit(plane) >> 3), leaf.z + lowest_bit(zs)},
          {leaf.x + highest_bit(xs), leaf.y + (highest_bit(plane) >> 3), leaf.z + highest_bit(zs)}};
}

VOXNEAR_DEVICE inline bool fits_int32(std::int64_t value) {
  return value == static_cast<std::int32_t>(value);
}

/// The leaf of a member that holds a voxel, or -1, also if the voxel is outside int32.
VOXNEAR_DEVICE inline std::int32_t find_leaf(const GridView& grid, std::int32_t member,
                                             std::int64_t x, std::int64_t y, std::int64_t z) {
  if (!fits_int32(x) || !fits_int32(y) || !fits_int32(z)) return -1;
  return grid.find_leaf(member, static_cast<std::int32_t>(x), static_cast<std::int32_t>(y),
                        static_cast<std::int32_t>(z));
}

/// A leaf's active voxels in row order, each as `64 * x + 8 * y + z`. With it, neighbouring lanes
/// write neighbouring rows.
struct VoxelList {
  std::uint16_t slots[512];

  /// Lists the voxels of leaf `i`, and returns their number. The whole group calls it.
  VOXNEAR_DEVICE int fill(const Group& group, const TableView& table, std::int64_t i) {
    constexpr int kBits = Group::kLanes == 1 ? 64 : 512 / Group::kLanes;  // for each lane at a time
    const LeafRows rows = table.rows[i];
    for (int first = group.lane() * kBits; first < 512; first += Group::kLanes * kBits) {
      const std::uint64_t word = table.masks[i].words[first / 64];
      const int shift = first % 64;
      int at = rows.before(first / 64) + popcount(word & ((std::uint64_t{1} << shift) - 1));
      for (std::uint64_t bits = (word >> shift) & (~std::uint64_t{0} >> (64 - kBits)); bits != 0;
           bits &= bits - 1) {
        slots[at++] = static_cast<std::uint16_t>(first + lowest_bit(bits));
      }
    }
    group.sync();
    return rows.before(7) + popcount(table.masks[i].words[7]);
  }
};

}  // namespace voxnear::detail
