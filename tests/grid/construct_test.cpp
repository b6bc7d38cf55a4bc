#include <limits>
#include <random>
#include <string>

#include "grid/reference.h"

namespace voxnear::testing {
namespace {

using ::testing::ElementsAre;

using Construct = GridTest;
ON_EVERY_DEVICE(Construct);

TEST_P(Construct, NumbersVoxelsInNanoVdbOrder) {
  for (const Sets& sets : scenes()) EXPECT_TRUE(holds(make(sets), sets, stream()));
}

TEST_P(Construct, TakesNoMembersAndNoVoxels) {
  for (const Sets& sets : {Sets{}, Sets{{}}, Sets(3)})
    EXPECT_TRUE(holds(make(sets), sets, stream()));
}

TEST_P(Construct, TakesAllOfInt32) {
  const std::vector<Ijk> corners = block({0, 0, 0}, {1, 1, 1});
  Sets sets = expand({{corners.begin(), corners.end()}}, [](const Ijk& v) {
    const auto end = [](std::int64_t high) { return high != 0 ? INT32_MAX : INT32_MIN; };
    return std::vector<Ijk>{{end(v[0]), end(v[1]), end(v[2])}};
  });
  sets.push_back(clumps(1, 2000, INT32_MAX - 2));
  EXPECT_TRUE(holds(make(sets), sets, stream()));
  for (const Ijk& corner : sets[0]) EXPECT_TRUE(holds(make({{corner}}), {{corner}}, stream()));
}

TEST_P(Construct, SpansManyChunksOfTheScans) {
  const std::vector<Ijk> lattice = block({-35, -35, -35}, {34, 34, 34});
  std::vector<std::int32_t> ijk;
  for (const Ijk& v : lattice) {
    for (const std::int64_t coordinate : v)
      ijk.push_back(static_cast<std::int32_t>(8 * coordinate));
  }
  const GridBatch grid = GridBatch::from_coords(to_device(ijk, 3), {}, {}, stream());
  ASSERT_EQ(grid.num_leaves(), std::ssize(lattice));
  std::vector<std::int64_t> rows = rows_of(grid.lookup(to_device(ijk, 3), {}, {}, stream()));
  const std::vector<std::int32_t> coords = grid.coords(stream()).to_vector();
  for (std::size_t i = 0; i < ijk.size(); ++i)
    ASSERT_EQ(coords.at(3 * rows[i / 3] + i % 3), ijk[i]);
}

// The CPU joins rows into leaves as far as its room lasts, which here is all, some or few of them.
TEST_P(Construct, TakesLongInputOfEveryDensity) {
  for (const std::int64_t apart : {0, 1 << 24}) {  // for the bitmap, and for the sort
    std::mt19937 random(1);
    std::vector<std::int64_t> ijk;
    std::vector<std::int64_t> splits{0};
    Sets sets;
    for (const std::int64_t side : {40, 120, 1, 700, 80}) {
      const std::int64_t corner = apart * std::ssize(sets) - side / 2;
      std::uniform_int_distribution<std::int64_t> any(corner, corner + side - 1);
      VoxelSet& voxels = sets.emplace_back();
      for (int row = 0; row < 41'001; ++row) {
        const Ijk voxel{any(random), any(random), any(random)};
        voxels.insert(voxel);
        ijk.insert(ijk.end(), voxel.begin(), voxel.end());
      }
      splits.push_back(std::ssize(ijk) / 3);
    }
    const auto build = [&] {
      return GridBatch::from_coords(to_device(ijk, 3), splits, {}, stream());
    };
    EXPECT_TRUE(holds(build(), sets, stream()));
    for (const std::size_t row : {200'000, 140'000, 100'000, 33'000}) {
      ijk[3 * row] = std::int64_t{1} << 31;
      EXPECT_ERROR(build(), ValueError, "ijk[" + std::to_string(row) + "] is (2147483648, ");
    }
  }
}

TEST_P(Construct, RefusesCoordinatesOutsideInt32) {
  const auto ijk = to_device<std::int64_t>({0, 0, 0, 1, 2147483648, 3, 0, 0, -2147483649}, 3);
  EXPECT_ERROR(GridBatch::from_coords(ijk, {}, {}, stream()), ValueError,
               "ijk[1] is (1, 2147483648, 3)");
  const GridBatch grid = GridBatch::from_coords(ijk.slice(0, 1), {}, {}, stream());
  const auto wrapping = to_device<std::int64_t>({0, 0, 0, 0, 4294967296, 0}, 3);
  EXPECT_THAT(rows_of(grid.lookup(wrapping, {}, {}, stream())), ElementsAre(0, -1));
}

template <class T>
void expect_rounding(const GridTest& test) {
  const T nan = std::numeric_limits<T>::quiet_NaN();
  const T infinity = std::numeric_limits<T>::infinity();
  const auto points = test.to_device<T>(
      {0.25, -0.25, -0.26, nan, 0, 0, 0, 1e30, -infinity, 0.24, 0, 0, 11, 22, 27}, 3);
  const std::vector<std::int32_t> splits{0, 4, 5};
  const GridOptions options{std::vector<Vec3>{{0.5, 0.5, 0.5}, {1, 2, 3}},
                            std::vector<Vec3>{{0, 0, 0}, {10, 20, 30}}};
  const GridBatch grid = GridBatch::from_points(points, splits, options, test.stream());
  EXPECT_TRUE(holds(grid, {{{1, 0, -1}, {0, 0, 0}}, {{1, 1, -1}}}, test.stream()));
  EXPECT_THAT(rows_of(grid.lookup_points(points, splits, {}, test.stream())),
              ElementsAre(0, -1, -1, 1, 2));
  EXPECT_THAT(grid.centers(dtype_of<T>(), test.stream()).template as<T>().to_vector(),
              ElementsAre(0.5, 0, -0.5, 0, 0, 0, 11, 22, 27));

  const auto far = test.to_device<T>({0, 0, 0, 0, 0, 1e30}, 3);
  EXPECT_ERROR(GridBatch::from_points(far, {}, {}, test.stream()), ValueError,
               "points[1] is (0, 0, 1e+30)");
  EXPECT_THAT(rows_of(grid.slice(0, 1, test.stream()).lookup_points(far, {}, {}, test.stream())),
              ElementsAre(1, -1));
  EXPECT_EQ(GridBatch::from_points(points.slice(1, 3), {}, {}, test.stream()).num_voxels(), 0);
}

TEST_P(Construct, RoundsPointsHalfUpAndSkipsThoseNotFinite) {
  expect_rounding<float>(*this);
  expect_rounding<double>(*this);
}

TEST_P(Construct, LeavesRebuildTheGrid) {
  for (const Sets& sets : scenes()) {
    const auto [origins, masks, splits] = make(sets).leaves(stream());
    EXPECT_TRUE(
        holds(GridBatch::from_leaves(origins, masks, splits, {}, stream()), sets, stream()));
  }
}

TEST_P(Construct, LeavesMayRepeatBeEmptyAndComeInAnyOrder) {
  std::vector<std::uint64_t> words(32);
  words[1] = 1U << (8 * 2 + 3);
  words[16 + 7] = std::uint64_t{1} << 63;
  words[24] = 1;
  const auto masks = to_device(words, 8);
  const auto origins = to_device<std::int64_t>({8, 0, 0, 800, 0, 0, -8, -8, -8, 8, 0, 0}, 3);
  EXPECT_TRUE(holds(GridBatch::from_leaves(origins, masks, {}, {}, stream()),
                    {{{9, 2, 3}, {-1, -1, -1}, {8, 0, 0}}}, stream()));
  EXPECT_ERROR(GridBatch::from_leaves(to_device<std::int32_t>({0, 4, 0}, 3), masks.slice(0, 1), {},
                                      {}, stream()),
               ValueError, "origins[0] is (0, 4, 0), but origins must be multiples of 8");
}

TEST_P(Construct, ReadsDenseMasksOfOddShapes) {
  const Shape shape{3, 9, 17, 11};
  std::vector<std::uint8_t> mask(shape.size());
  Sets sets(3);
  std::size_t next = 0;
  for (std::int64_t member = 0; member < 3; ++member) {
    for (const Ijk& v : block({0, 0, 0}, {8, 16, 10})) {
      mask[next] = member != 1 && next * next % 7 < 2 ? 1 : 0;
      if (mask[next++] != 0) sets[member].insert(v);
    }
  }
  const auto from = [&](const Shape& given) {
    return GridBatch::from_dense({mask.data(), DType::boolean, given, Device::cpu()},
                                 {.device = device()}, stream());
  };
  EXPECT_TRUE(holds(from(shape), sets, stream()));
  EXPECT_TRUE(holds(from({9, 17, 11}), {sets[0]}, stream()));
  EXPECT_TRUE(holds(from({2, 4, 0, 4}), Sets(2), stream()));
}

TEST_P(Construct, PicksAndJoinsMembersWithTheirTransformsAndNames) {
  const Sets sets = scenes()[2];
  const GridBatch grid = make(sets, {std::vector<Vec3>{{1, 1, 1}, {2, 2, 2}, {3, 3, 3}, {4, 4, 4}}})
                             .with_names({"a", "b", "", "d"});
  EXPECT_TRUE(holds(grid.slice(1, 4, stream()), {sets[1], sets[2], sets[3]}, stream()));
  EXPECT_TRUE(holds(grid.slice(1, 2, stream()), Sets(1), stream()));
  EXPECT_TRUE(holds(grid.slice(2, 2, stream()), {}, stream()));
  EXPECT_ERROR(grid.slice(2, 5, stream()), ValueError, "members 2 to 5");

  const std::vector parts{grid.select(std::vector<std::int64_t>{3, 1, 3}, stream()), make({}),
                          make({sets[0]})};
  const GridBatch joined = GridBatch::concat(parts, stream());
  EXPECT_TRUE(holds(joined, {sets[3], sets[1], sets[3], sets[0]}, stream()));
  EXPECT_THAT(joined.with_transform(1, 0).names(), ElementsAre("d", "b", "d", ""));
  EXPECT_THAT(joined.voxel_size(),
              ElementsAre(Vec3{4, 4, 4}, Vec3{2, 2, 2}, Vec3{4, 4, 4}, Vec3{1, 1, 1}));
}

TEST_P(Construct, MovesBetweenDevicesAndStreams) {
  const Sets sets = scenes()[2];
  const GridBatch host = make(sets).to(Device::cpu(), stream());
  EXPECT_TRUE(holds(host, sets, {}));
  const GridBatch back = host.to(device(), Stream::create(device()));
  EXPECT_EQ(back.device(), device());
  EXPECT_TRUE(holds(back, sets, stream()));
}

TEST(GridView, LooksUpVoxelsFromTheCallersCode) {
  static_assert(std::is_trivially_copyable_v<GridView>);
  const std::vector<std::int32_t> ijk{5, 5, 5, -1, 2, 3, 5, 5, 5};
  const GridBatch grid = GridBatch::from_coords(View(ijk.data(), {3, 3}), std::vector{0, 2, 3});
  const GridView view = grid.view();
  EXPECT_EQ(view.lookup(0, 5, 5, 5), 1);
  EXPECT_EQ(view.lookup(1, 5, 5, 5), 2);
  EXPECT_EQ(view.lookup_in_leaf(view.find_leaf(0, -8, 0, 0), -1, 2, 3), 0);
  EXPECT_EQ(view.lookup(1, -1, 2, 3), -1);
  EXPECT_EQ(view.lookup(2, 5, 5, 5), -1);
  EXPECT_EQ(GridView().lookup(0, 0, 0, 0), -1);
}

}  // namespace
}  // namespace voxnear::testing
