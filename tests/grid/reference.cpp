#include "grid/reference.h"

#include <algorithm>
#include <random>

#include "support/resources.h"

namespace voxnear::testing {

std::vector<Ijk> in_order(const VoxelSet& voxels) {
  const auto key = [](const Ijk& v) {
    std::array<std::int64_t, 12> digits{};
    std::size_t next = 0;
    for (const int shift : {12, 7, 3, 0}) {
      for (const std::int64_t coordinate : v) digits[next++] = coordinate >> shift;
    }
    return digits;
  };
  std::vector<Ijk> sorted(voxels.begin(), voxels.end());
  std::ranges::sort(sorted, {}, key);
  return sorted;
}

Sets expand(const Sets& sets, const std::function<std::vector<Ijk>(const Ijk&)>& image) {
  Sets result(sets.size());
  for (std::size_t member = 0; member < sets.size(); ++member) {
    for (const Ijk& voxel : sets[member]) {
      for (const Ijk& reached : image(voxel)) result[member].insert(reached);
    }
  }
  return result;
}

Sets filter(const Sets& sets, const std::function<bool(std::size_t, const Ijk&)>& keep) {
  Sets result = sets;
  for (std::size_t member = 0; member < sets.size(); ++member) {
    std::erase_if(result[member], [&](const Ijk& voxel) { return !keep(member, voxel); });
  }
  return result;
}

std::vector<Ijk> block(const Ijk& first, const Ijk& last) {
  std::vector<Ijk> points;
  for (std::int64_t x = first[0]; x <= last[0]; ++x) {
    for (std::int64_t y = first[1]; y <= last[1]; ++y) {
      for (std::int64_t z = first[2]; z <= last[2]; ++z) points.push_back({x, y, z});
    }
  }
  return points;
}

std::vector<Ijk> neighbourhood(const Ijk& voxel, int connectivity) {
  const int most_axes = connectivity == 6 ? 1 : connectivity == 18 ? 2 : 3;
  std::vector<Ijk> points;
  for (const auto& [x, y, z] : block({-1, -1, -1}, {1, 1, 1})) {
    if (x * x + y * y + z * z <= most_axes)
      points.push_back({voxel[0] + x, voxel[1] + y, voxel[2] + z});
  }
  return points;
}

VoxelSet clumps(unsigned seed, int count, std::int64_t reach, const Ijk& centre) {
  std::mt19937 random(seed);
  std::uniform_int_distribution<std::int64_t> far(-reach, reach);
  std::uniform_int_distribution<std::int64_t> near(-2, 2);
  VoxelSet voxels;
  Ijk clump{};
  for (int i = 0; i < count; ++i) {
    if (i % 8 == 0)
      clump = {centre[0] + far(random), centre[1] + far(random), centre[2] + far(random)};
    voxels.insert({clump[0] + near(random), clump[1] + near(random), clump[2] + near(random)});
  }
  return voxels;
}

std::vector<Sets> scenes(unsigned seed) {
  const VoxelSet borders = [] {
    VoxelSet voxels;
    for (const std::int64_t x : {-4097, -4096, -1, 0, 4095, 4096}) {
      for (const std::int64_t y : {-129, 7, 128}) voxels.insert({x, y, x % 3});
    }
    return voxels;
  }();
  const std::int64_t far = (1 << 26) - 3;
  return {
      {{}, clumps(seed, 600, 20), {}, {}, clumps(seed + 1, 300, 9), {{0, 0, 0}}, {}},
      {clumps(seed, 1500, 140, {4096, -4096, 64}), clumps(seed + 2, 100, 3, {4096, -4096, 0})},
      {borders, {}, clumps(seed, 300, 6000), clumps(seed + 3, 200, 12)},
      {clumps(seed, 200, far), {}, clumps(seed + 4, 200, 12), borders},
  };
}

::testing::AssertionResult holds(const GridBatch& grid, const Sets& sets, const Stream& stream) {
  std::vector<std::int64_t> splits{0};
  std::vector<Ijk> expected;
  std::int64_t leaves = 0;
  for (const VoxelSet& voxels : sets) {
    VoxelSet cubes;
    for (const Ijk& v : in_order(voxels)) {
      expected.push_back(v);
      cubes.insert({v[0] >> 3, v[1] >> 3, v[2] >> 3});
    }
    splits.push_back(std::ssize(expected));
    leaves += std::ssize(cubes);
  }
  if (grid.row_splits() != splits || grid.num_leaves() != leaves) {
    return ::testing::AssertionFailure() << "splits " << ::testing::PrintToString(grid.row_splits())
                                         << " and " << grid.num_leaves() << " leaves, not "
                                         << ::testing::PrintToString(splits) << " and " << leaves;
  }
  const Array<std::int32_t> coords = grid.coords(stream);
  const std::vector<std::int32_t> ijk = coords.to_vector();
  const std::vector<std::int64_t> rows = rows_of(grid.lookup(coords, splits, {}, stream));
  for (std::int64_t row = 0; row < splits.back(); ++row) {
    const Ijk found{ijk[3 * row], ijk[3 * row + 1], ijk[3 * row + 2]};
    if (found == expected[row] && rows[row] == row) continue;
    return ::testing::AssertionFailure()
           << "row " << row << " is " << ::testing::PrintToString(found) << ", looked up as "
           << rows[row] << ", not " << ::testing::PrintToString(expected[row]);
  }
  return ::testing::AssertionSuccess();
}

std::vector<std::int64_t> rows_of(const AnyArray& rows) {
  if (rows.dtype() == DType::int64) return rows.as<std::int64_t>().to_vector();
  const std::vector<std::int32_t> narrow = rows.as<std::int32_t>().to_vector();
  return {narrow.begin(), narrow.end()};
}

GridBatch GridTest::make(const Sets& sets, GridOptions options) const {
  static std::mt19937 random(1);
  std::vector<std::int32_t> ijk;
  std::vector<std::int64_t> splits{0};
  for (const VoxelSet& voxels : sets) {
    std::vector<Ijk> listed(voxels.begin(), voxels.end());
    for (std::size_t i = 0; i < voxels.size(); i += 5) listed.push_back(Ijk(listed[i]));
    std::ranges::shuffle(listed, random);
    for (const Ijk& voxel : listed) ijk.insert(ijk.end(), voxel.begin(), voxel.end());
    splits.push_back(std::ssize(ijk) / 3);
  }
  options.device = device();
  return GridBatch::from_coords(View(ijk.data(), {splits.back(), 3}), splits, options, stream());
}

void GridTest::SetUp() {
  DeviceTest::SetUp();
  watched_ = DeviceTest::stream().with_resource(std::make_shared<WatchedResource>());
}

void GridTest::TearDown() {
  watched_ = {};
  DeviceTest::TearDown();
}

}  // namespace voxnear::testing
