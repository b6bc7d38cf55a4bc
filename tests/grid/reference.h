#pragma once

// Grids as plain sets of coordinates: slow, and obviously right.

#include <array>
#include <cstdint>
#include <functional>
#include <set>
#include <vector>

#include "support/targets.h"
#include "voxnear/grid_batch.h"

namespace voxnear::testing {

using Ijk = std::array<std::int64_t, 3>;
using VoxelSet = std::set<Ijk>;
using Sets = std::vector<VoxelSet>;

/// A member's voxels in NanoVDB's order.
std::vector<Ijk> in_order(const VoxelSet& voxels);

/// For each member, the union of `image(voxel)` over its voxels.
Sets expand(const Sets& sets, const std::function<std::vector<Ijk>(const Ijk&)>& image);

/// The voxels for which `keep(member, voxel)` holds.
Sets filter(const Sets& sets, const std::function<bool(std::size_t, const Ijk&)>& keep);

/// The points from `first` to `last`, inclusive, z fastest.
std::vector<Ijk> block(const Ijk& first, const Ijk& last);

/// A voxel and its 6, 18 or 26 neighbours.
std::vector<Ijk> neighbourhood(const Ijk& voxel, int connectivity);

/// About `count` voxels in small clumps, which lie within `reach` of `centre`.
VoxelSet clumps(unsigned seed, int count, std::int64_t reach, const Ijk& centre = {});

/// Batches that take each of the builder's routes: the bitmap, a sort of narrow keys, and one of
/// wide keys. All have empty members, negative octants and tile borders, and stay within 2^26.
std::vector<Sets> scenes(unsigned seed = 1);

/// Whether the grid has exactly these voxels, in NanoVDB's order.
::testing::AssertionResult holds(const GridBatch& grid, const Sets& sets, const Stream& stream);

/// Rows of either width as int64.
std::vector<std::int64_t> rows_of(const AnyArray& rows);

/// Runs on junk-filled memory.
class GridTest : public DeviceTest {
 public:
  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): so that no test forgets it.
  [[nodiscard]] const Stream& stream() const { return watched_; }

  /// The batch of these voxels, given shuffled and with repeats.
  [[nodiscard]] GridBatch make(const Sets& sets, GridOptions options = {}) const;

 protected:
  void SetUp() override;
  void TearDown() override;

 private:
  Stream watched_;
};

}  // namespace voxnear::testing
