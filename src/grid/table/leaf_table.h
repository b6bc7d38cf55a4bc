#pragma once

// The topology of a batch: its leaves in NanoVDB's order, member after member, none of them empty.
// grid/builder/ makes tables.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "core/context.h"
#include "voxnear/kernel/grid_view.h"

namespace voxnear::detail {

/// Leaves are numbered in int32, and their hash slots in uint32.
inline constexpr std::int64_t kMostLeaves = std::int64_t{1} << 30;
inline constexpr std::int64_t kMostMembers = INT32_MAX;

/// At a third full, a look-up that misses reads 1.6 slots.
inline constexpr int kSlotsPerLeaf = 3;

/// Voxel coordinates from `low` to `high`, inclusive. Empty by default, in NanoVDB's manner.
struct Box {
  std::int32_t low[3] = {INT32_MAX, INT32_MAX, INT32_MAX};
  std::int32_t high[3] = {INT32_MIN, INT32_MIN, INT32_MIN};

  [[nodiscard]] VOXNEAR_HOST_DEVICE bool empty() const {
    return low[0] > high[0] || low[1] > high[1] || low[2] > high[2];
  }

  /// The smallest box around both.
  VOXNEAR_HOST_DEVICE friend Box operator+(const Box& a, const Box& b) {
    // DPC++ 2025.3 loses `high` if this is a loop that updates a by-value `a`.
    const auto lower = [](std::int32_t x, std::int32_t y) { return x < y ? x : y; };
    const auto higher = [](std::int32_t x, std::int32_t y) { return x > y ? x : y; };
    return {
        {lower(a.low[0], b.low[0]), lower(a.low[1], b.low[1]), lower(a.low[2], b.low[2])},
        {higher(a.high[0], b.high[0]), higher(a.high[1], b.high[1]), higher(a.high[2], b.high[2])}};
  }
};

/// What the members before this one hold. Lower and upper nodes are NanoVDB's: the occupied cubes
/// of 128 and of 4,096 voxels a side.
struct MemberStart {
  std::int64_t voxel = 0;
  std::int32_t leaf = 0;
  std::int32_t lower = 0;
  std::int32_t upper = 0;
  std::int32_t unused = 0;
};

/// A table as kernels see it. Only the builder writes through it.
struct TableView {
  LeafMask* masks = nullptr;
  Leaf* leaves = nullptr;
  LeafRows* rows = nullptr;
  MemberStart* starts = nullptr;         ///< `[members + 1]`
  Box* bounds = nullptr;                 ///< right after `starts`, so that one copy fetches both
  std::int32_t* slots = nullptr;         ///< a hash table of leaf numbers; -1 is free
  std::int32_t* lower_starts = nullptr;  ///< each lower node's first leaf, then the leaf count
  std::int32_t* upper_starts = nullptr;  ///< each upper node's first lower node, then their count
  std::int64_t leaf_count = 0;
  std::int64_t members = 0;

  [[nodiscard]] VOXNEAR_HOST_DEVICE std::uint32_t slot_count() const {
    return static_cast<std::uint32_t>(kSlotsPerLeaf * leaf_count);
  }
};

/// One allocation of 116 bytes a leaf and 24 a member, whose bytes mean the same on every device,
/// and the host's copy of its counts.
class VOXNEAR_API LeafTable {
 public:
  /// An uninitialised table. Fill in its leaves and masks, then call `finish_table`.
  LeafTable(Context& context, std::int64_t members, std::int64_t leaves);

  /// A finished table with no leaves.
  static LeafTable empty(Context& context, std::int64_t members);

  /// Throws a `MemoryError` that names the size, if no table can have this many leaves.
  static void check_size(double leaves);

  /// Fetches the counts and bounds that the builder left on the device, with one wait. `meanwhile`
  /// is as for `Context::download`.
  void read_summary(Context& context, const std::function<void()>& meanwhile);

  /// This table in `bytes`, a copy of `bytes()` on another device.
  [[nodiscard]] LeafTable moved_to(Array<std::uint8_t> bytes) const;

  /// All the memory. Every call that uses the table passes it to `Context::reads`.
  [[nodiscard]] const Array<std::uint8_t>& bytes() const { return bytes_; }

  [[nodiscard]] TableView view() const;
  [[nodiscard]] GridView lookup_view() const;

  [[nodiscard]] Device device() const { return bytes_.device(); }
  [[nodiscard]] std::int64_t members() const { return members_; }
  [[nodiscard]] std::int64_t leaves() const { return leaves_; }
  [[nodiscard]] std::int64_t voxels() const { return starts_.back().voxel; }
  [[nodiscard]] const std::vector<MemberStart>& starts() const { return starts_; }
  /// The tight box around the voxels of all members.
  [[nodiscard]] const Box& bounds() const { return bounds_; }

 private:
  Array<std::uint8_t> bytes_;
  std::int64_t members_;
  std::int64_t leaves_;
  std::vector<MemberStart> starts_;
  Box bounds_;
};

}  // namespace voxnear::detail
