#pragma once

// The bytes of a NanoVDB 32.x index grid, little-endian. A grid is, without gaps: GridHeader,
// TreeHeader, IndexRoot, one IndexTile for each upper node, the upper nodes, the lower nodes, and
// the leaves. Everything that has no value here is zero.

#include <cstddef>
#include <cstdint>

#include "grid/table/leaf_table.h"
#include "voxnear/kernel/qualifiers.h"

namespace voxnear::detail::nvdb {

inline constexpr std::uint64_t kOldMagic = 0x304244566F6E614E;   // "NanoVDB0", grids and files
inline constexpr std::uint64_t kGridMagic = 0x314244566F6E614E;  // "NanoVDB1"
inline constexpr std::uint64_t kFileMagic = 0x324244566F6E614E;  // "NanoVDB2"
inline constexpr std::uint32_t kVersion = 32U << 21 | 9U << 10;
inline constexpr std::uint32_t kNoChecksum = 0xFFFFFFFF;
inline constexpr std::uint32_t kHasBoxes = 2;       // in the flags of grids, nodes and leaves
inline constexpr std::uint32_t kBreadthFirst = 32;  // in the flags of grids
inline constexpr std::uint32_t kIndexClass = 8;
inline constexpr std::uint32_t kOnIndexType = 20;
inline constexpr std::size_t kNameBytes = 256;  // with the NUL
inline constexpr std::int64_t kAlignment = 32;

/// World = matrix * ijk + translation, row-major.
template <class T>
struct Map {
  T matrix[9];
  T inverse[9];
  T translation[3];
  T taper;
};

struct GridHeader {
  std::uint64_t magic;
  std::uint32_t checksum_head;
  std::uint32_t checksum_tail;
  std::uint32_t version;
  std::uint32_t flags;
  std::uint32_t grid_index;
  std::uint32_t grid_count;
  std::uint64_t grid_size;
  char name[kNameBytes];
  Map<float> map32;
  Map<double> map64;
  double world_low[3];
  double world_high[3];
  double voxel_size[3];
  std::uint32_t grid_class;
  std::uint32_t grid_type;
  std::int64_t blind_offset;
  std::uint32_t blind_count;
  std::uint32_t data0;
  std::uint64_t value_count;
  std::uint64_t data2;
};

/// Each array runs from the leaves up. Offsets count from this header.
struct TreeHeader {
  std::int64_t node_offsets[4];
  std::uint32_t node_counts[3];
  std::uint32_t tile_counts[3];
  std::uint64_t voxel_count;
};

struct IndexRoot {
  Box box;
  std::uint32_t tile_count;
  std::uint32_t padding;
  std::uint64_t background_and_statistics[8];
};

struct IndexTile {
  std::uint64_t key;
  std::int64_t child;  ///< from the root; 0 for a constant tile
  std::uint64_t active;
  std::uint64_t value;
};

/// A node of `2^Bits` slots a side, each of `2^ChildBits` voxels a side.
template <int Bits, int ChildBits>
struct IndexNode {
  static constexpr int kSlots = 1 << (3 * Bits);

  VOXNEAR_HOST_DEVICE static int slot_of(std::int32_t x, std::int32_t y, std::int32_t z) {
    constexpr int kLast = (1 << Bits) - 1;
    return ((x >> ChildBits) & kLast) << (2 * Bits) | ((y >> ChildBits) & kLast) << Bits |
           ((z >> ChildBits) & kLast);
  }

  Box box;
  std::uint64_t flags;
  std::uint64_t tile_mask[kSlots / 64];
  std::uint64_t child_mask[kSlots / 64];
  std::uint64_t statistics[4];
  std::int64_t table[kSlots];  ///< a child's offset from this node, or a tile's value
};

using IndexUpper = IndexNode<5, 7>;
using IndexLower = IndexNode<4, 3>;

struct alignas(16) IndexLeaf {
  std::int32_t low[3];  ///< of the active voxels
  std::uint8_t extent[3];
  std::uint8_t flags;
  LeafMask mask;
  LeafRows rows;  ///< `first` counts from 1 in each grid
};

static_assert(sizeof(GridHeader) == 672 && offsetof(GridHeader, map64) == 384 &&
              offsetof(GridHeader, grid_class) == 632);
static_assert(sizeof(TreeHeader) == 64 && sizeof(IndexRoot) == 96 && sizeof(IndexTile) == 32);
static_assert(sizeof(IndexUpper) == 270400 && sizeof(IndexLower) == 33856);
static_assert(sizeof(IndexLeaf) == 96);

inline constexpr std::int64_t kTreeOffset = sizeof(GridHeader);
inline constexpr std::int64_t kRootOffset = kTreeOffset + sizeof(TreeHeader);
inline constexpr std::int64_t kEmptyGridBytes = kRootOffset + sizeof(IndexRoot);

/// The key of the root tile that holds a voxel. Tiles are not sorted by it: it is unsigned.
VOXNEAR_HOST_DEVICE inline std::uint64_t tile_key(std::int32_t x, std::int32_t y, std::int32_t z) {
  const auto field = [](std::int32_t v) {
    return std::uint64_t{static_cast<std::uint32_t>(v) >> 12};
  };
  return field(x) << 42 | field(y) << 21 | field(z);
}

/// The byte at which a member's grid starts in a chain without blind data.
VOXNEAR_HOST_DEVICE inline std::int64_t grid_offset(std::int64_t member, const MemberStart& start) {
  return static_cast<std::int64_t>(
      member * kEmptyGridBytes + start.upper * (sizeof(IndexTile) + sizeof(IndexUpper)) +
      start.lower * sizeof(IndexLower) + start.leaf * sizeof(IndexLeaf));
}

}  // namespace voxnear::detail::nvdb
