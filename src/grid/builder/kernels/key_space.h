#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "backend/executor.h"
#include "grid/nanovdb/layout.h"
#include "grid/table/leaf_table.h"

namespace voxnear::detail {

/// Numbers the leaves that members may have inside a box, in NanoVDB's order and with few gaps.
///
/// A full key has 87 bits and the member. Here a *cell* is a place for a lower node, numbered in
/// mixed radix: the member, the root tile along x, y and z, then the place in the tile along x, y
/// and z. Each digit counts from the box's corner, and has only the values that the box reaches. A
/// leaf's key is its cell, then its 12-bit slot.
class KeySpace {
 public:
  static constexpr int kSlotBits = 12;

  KeySpace() = default;

  KeySpace(std::int64_t members, const Box& box) : cells_(static_cast<double>(members)) {
    for (int axis = 0; axis < 3; ++axis) {
      const std::int32_t first = box.low[axis] >> 7;
      const std::int32_t last = box.high[axis] >> 7;
      const std::int32_t tiles = (last >> 5) - (first >> 5) + 1;
      first_[axis] = first;
      tiles_[axis] = tiles;
      places_[axis] = tiles == 1   ? last - first + 1
                      : tiles == 2 ? std::max(32 - (first & 31), (last & 31) + 1)
                                   : 32;
      cells_ *= static_cast<double>(tiles_[axis] * places_[axis]);
    }
  }

  /// The number of cells. It is exact up to 2^53.
  [[nodiscard]] double cells() const { return cells_; }

  /// `Cell` is an unsigned type that holds `cells()`.
  template <class Cell>
  [[nodiscard]] VOXNEAR_DEVICE Cell cell_of(const Leaf& leaf) const {
    const std::int32_t lower[3] = {leaf.x >> 7, leaf.y >> 7, leaf.z >> 7};
    auto tile = static_cast<Cell>(leaf.member);
    std::uint32_t place = 0;
    VOXNEAR_UNROLL
    for (int axis = 0; axis < 3; ++axis) {
      tile = tile * tiles_[axis] + static_cast<Cell>((lower[axis] >> 5) - (first_[axis] >> 5));
      place = place * places_[axis] + (lower[axis] - maximum(lower[axis] & ~31, first_[axis]));
    }
    return tile * (places_[0] * places_[1] * places_[2]) + place;
  }

  [[nodiscard]] VOXNEAR_DEVICE static std::uint32_t slot_of(const Leaf& leaf) {
    return nvdb::IndexLower::slot_of(leaf.x, leaf.y, leaf.z);
  }

  /// The whole key, where there are at most 2^20 cells.
  [[nodiscard]] VOXNEAR_DEVICE std::uint32_t key_of(const Leaf& leaf) const {
    return cell_of<std::uint32_t>(leaf) << kSlotBits | slot_of(leaf);
  }

  /// The leaf in slot 0 of a cell.
  [[nodiscard]] VOXNEAR_DEVICE Leaf corner_of(std::uint32_t cell) const {
    std::int32_t at[3];
    VOXNEAR_UNROLL
    for (int axis = 2; axis >= 0; --axis) {
      at[axis] = static_cast<std::int32_t>(cell % places_[axis]);
      cell /= places_[axis];
    }
    VOXNEAR_UNROLL
    for (int axis = 2; axis >= 0; --axis) {
      const std::int32_t tile =
          (first_[axis] >> 5) + static_cast<std::int32_t>(cell % tiles_[axis]);
      at[axis] = (at[axis] + maximum(tile * 32, first_[axis])) * 128;
      cell /= tiles_[axis];
    }
    return {at[0], at[1], at[2], static_cast<std::int32_t>(cell)};
  }

 private:
  double cells_ = 0;
  std::int32_t first_[3] = {};  // the box's corner, in lower nodes
  std::uint32_t tiles_[3] = {};
  std::uint32_t places_[3] = {};
};

/// A key is a sum of one term for the member and one for each axis. A CPU looks the terms up
/// several times faster than it works them out.
class KeyTable {
 public:
  struct Reader {
    VOXNEAR_DEVICE std::uint32_t operator()(const Leaf& leaf) const {
      return leaf.member * of_member + terms[start[0] + (leaf.x >> 3)] +
             terms[start[1] + (leaf.y >> 3)] + terms[start[2] + (leaf.z >> 3)];
    }

    const std::uint32_t* terms;
    std::int64_t start[3];
    std::uint32_t of_member;
  };

  /// Tables a space of at most 2^20 cells, which was made from `box`. For the CPU alone.
  template <class Space>
  Reader fill(const Space& space, const Box& box) {
    const std::int32_t corner[3] = {box.low[0] & ~127, box.low[1] & ~127, box.low[2] & ~127};
    Reader reader{nullptr, {}, space.key_of({corner[0], corner[1], corner[2], 1})};
    for (int axis = 0; axis < 3; ++axis) {
      reader.start[axis] = std::ssize(terms_) - (corner[axis] >> 3);
      std::int32_t at[3] = {corner[0], corner[1], corner[2]};
      for (std::int32_t leaf = corner[axis] >> 3; leaf <= (box.high[axis] | 127) >> 3; ++leaf) {
        at[axis] = leaf * 8;
        terms_.push_back(space.key_of({at[0], at[1], at[2], 0}));
      }
    }
    reader.terms = terms_.data();
    return reader;
  }

 private:
  std::vector<std::uint32_t> terms_;
};

}  // namespace voxnear::detail
