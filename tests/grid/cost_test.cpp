// Launches, waits and memory, for every public operation.

#include <random>
#include <tuple>

#include "grid/reference.h"
#include "grid/table/members.h"
#include "support/resources.h"

namespace voxnear::testing {
namespace {

struct Operation {
  const char* name;
  std::int64_t waits;  ///< where the builder needs no sort
  std::function<void(const Stream&)> run;
};

class Cost : public GridTest {
 public:
  /// Every operation, on a batch whose arrays are on the device.
  [[nodiscard]] std::vector<Operation> operations(const Sets& sets) const {
    const GridBatch grid = make(sets);
    const GridBatch other = grid.dilate(1, 6, stream());
    const auto ijk = grid.coords(stream());
    const auto points = grid.centers(DType::float32, stream());
    const auto splits = grid.row_splits();
    const auto device_splits = to_device(splits);
    const Leaves leaves = grid.leaves(stream());
    const auto leaf_splits = leaves.row_splits.to_vector();
    const auto ones = to_device(std::vector<std::uint8_t>(grid.num_voxels(), 1));
    const auto bools = [=](const Shape& shape) {
      return AnyView(ones.data(), DType::boolean, shape, device());
    };
    using S = const Stream&;
    return {
        {"from_coords", 3, [=](S s) { GridBatch::from_coords(ijk, splits, {}, s); }},
        {"from_points", 3, [=](S s) { GridBatch::from_points(points, splits, {}, s); }},
        {"from_leaves", 3,
         [=](S s) { GridBatch::from_leaves(leaves.origins, leaves.masks, leaf_splits, {}, s); }},
        {"from_dense", 2,
         [=](S s) { GridBatch::from_dense(bools({grid.size(), 1, 2, 2}), {}, s); }},
        {"concat", 1, [=](S s) { GridBatch::concat(std::vector{grid, other}, s); }},
        {"slice", 1, [=](S s) { std::ignore = grid.slice(1, grid.size(), s); }},
        {"refine", 2, [=](S s) { std::ignore = grid.refine(2, s); }},
        {"coarsen", 2, [=](S s) { std::ignore = grid.coarsen(2, s); }},
        {"dilate", 2, [=](S s) { std::ignore = grid.dilate(1, 18, s); }},
        {"erode", 2, [=](S s) { std::ignore = other.erode(1, 6, s); }},
        {"prune", 2, [=](S s) { std::ignore = grid.prune(bools(grid.num_voxels()), s); }},
        {"merge", 2, [=](S s) { std::ignore = grid.merge(other, s); }},
        {"intersect", 2, [=](S s) { std::ignore = grid.intersect(other, s); }},
        {"subtract", 2, [=](S s) { std::ignore = other.subtract(grid, s); }},
        {"conv_grid", 2, [=](S s) { std::ignore = grid.conv_grid(3, 2, s); }},
        {"conv_transpose_grid", 2, [=](S s) { std::ignore = grid.conv_transpose_grid(3, 2, s); }},
        {"kernel_map", 0, [=](S s) { std::ignore = grid.kernel_map(grid, 3, 1, {}, s); }},
        {"kernel_pairs", 1, [=](S s) { std::ignore = grid.kernel_pairs(grid, 3, 1, {}, s); }},
        {"coords", 0, [=](S s) { std::ignore = grid.coords(s); }},
        {"centers", 0, [=](S s) { std::ignore = grid.centers(DType::float64, s); }},
        {"leaves", 0, [=](S s) { std::ignore = grid.leaves(s); }},
        {"lookup", 0,
         [=](S s) { std::ignore = grid.lookup(ijk, device_splits, {.check = false}, s); }},
        {"lookup_points", 0, [=](S s) { std::ignore = grid.lookup_points(points, splits, {}, s); }},
        {"rows_in", 0, [=](S s) { std::ignore = grid.rows_in(other, {}, s); }},
        {"to_nanovdb", 0, [=](S s) { std::ignore = grid.to_nanovdb(s); }},
    };
  }
};
ON_EVERY_DEVICE(Cost);

TEST_P(Cost, LaunchesAndWaitsDoNotGrowWithTheBatch) {
  const VoxelSet member = clumps(1, 8, 10, {40, 40, 40});
  const std::vector<Operation> few = operations(Sets(2, member));
  const std::vector<Operation> many = operations(Sets(2000, member));
  for (std::size_t i = 0; i < few.size(); ++i) {
    SCOPED_TRACE(few[i].name);
    const detail::Counters small = count_work([&] { few[i].run(stream()); });
    // 2,000 NanoVDB grids take 600 MB, so they are not filled with junk first.
    const detail::Counters large = count_work([&] { many[i].run(DeviceTest::stream()); });
    EXPECT_EQ(small.waits, few[i].waits);
    EXPECT_EQ(large.waits, few[i].waits);
    EXPECT_EQ(large.launches, count_work([&] { few[i].run(DeviceTest::stream()); }).launches);
  }
}

TEST_P(Cost, SurvivesEveryAllocationFailure) {
  const Sets dense{clumps(1, 16, 10), clumps(2, 16, 10)};
  const Sets wide{clumps(1, 16, 1 << 29), clumps(2, 16, 1 << 29)};
  for (const Sets& sets : {dense, wide}) {
    for (const Operation& operation : operations(sets)) {
      SCOPED_TRACE(operation.name);
      expect_survives_every_allocation_failure(stream(), operation.run);
    }
  }
}

TEST_P(Cost, AllMemoryComesFromTheStreamsResource) {
  const std::vector<Operation> all = operations({clumps(1, 16, 10), clumps(2, 16, 9000)});
  const auto fallback = std::make_shared<WatchedResource>();
  const auto injected = std::make_shared<WatchedResource>();
  set_memory_resource(device(), fallback);
  for (const Operation& operation : all) operation.run(stream().with_resource(injected));
  set_memory_resource(device(), nullptr);
  EXPECT_EQ(fallback->allocations(), 0);
  EXPECT_GE(injected->allocations(), std::ssize(all));
  EXPECT_EQ(injected->live_bytes(), 0U);
}

TEST_P(Cost, ManyStepsTakeNoMoreMemoryThanAsManyCalls) {
  constexpr int kSteps = 12;
  const auto peak_of = [&](int steps_a_call) {
    const auto resource = std::make_shared<WatchedResource>();
    const Stream watched = stream().with_resource(resource);
    const GridBatch seed = make({{{0, 0, 0}}});
    GridBatch grid = seed;
    for (int i = 0; i < kSteps; i += steps_a_call) grid = grid.dilate(steps_a_call, 6, watched);
    const GridBatch ball = grid;
    for (int i = 0; i < kSteps; i += steps_a_call) grid = grid.erode(steps_a_call, 6, watched);
    EXPECT_EQ(grid.num_voxels(), 1);
    return resource->peak_bytes();
  };
  EXPECT_LE(peak_of(kSteps), peak_of(1));
}

TEST_P(Cost, TheCpuTakesAFewStepsOneByOne) {
  if (device() != Device::cpu()) GTEST_SKIP() << "GPUs take them at once, with fewer waits";
  const GridBatch grid = make({clumps(1, 64, 10, {20, 20, 20})});
  const auto launches = [](const auto& call) { return count_work(call).launches; };
  EXPECT_EQ(launches([&] { std::ignore = grid.dilate(3); }),
            launches([&] { std::ignore = grid.dilate().dilate().dilate(); }));
  EXPECT_EQ(launches([&] { std::ignore = grid.refine(4); }),
            launches([&] { std::ignore = grid.refine().refine(); }));
  EXPECT_EQ(launches([&] { std::ignore = grid.coarsen(4); }),
            launches([&] { std::ignore = grid.coarsen().coarsen(); }));
}

TEST_P(Cost, TakesTenThousandMembersInOnePass) {
  const VoxelSet member = clumps(1, 100, 30);
  std::vector<std::int32_t> ijk;
  std::vector<std::int64_t> splits{0};
  for (int g = 0; g < 10000; ++g) {
    for (const Ijk& v : member) ijk.insert(ijk.end(), v.begin(), v.end());
    splits.push_back(std::ssize(ijk) / 3);
  }
  const auto input = to_device(ijk, 3);
  const detail::Counters work = count_work([&] {
    EXPECT_EQ(GridBatch::from_coords(input, splits, {}, DeviceTest::stream()).row_splits(), splits);
  });
  EXPECT_LE(work.launches, 16);
}

TEST_P(Cost, TinyMembersTakeNeitherABitmapNorATransformEach) {
  constexpr std::int64_t kMembers = 50000;
  std::vector<std::int32_t> ijk;
  std::vector<std::int64_t> splits{0};
  for (std::int64_t g = 0; g < kMembers; ++g) {
    ijk.insert(ijk.end(), {-1, -1, -1, 0, 0, 0});  // a box across eight root tiles
    splits.push_back(std::ssize(ijk) / 3);
  }
  const auto input = to_device(ijk, 3);
  const auto watched = std::make_shared<WatchedResource>();
  const GridBatch grid =
      GridBatch::from_coords(input, splits, {.voxel_size = 0.5}, stream().with_resource(watched));
  EXPECT_EQ(grid.row_splits(), splits);
  EXPECT_LE(watched->peak_bytes(), 256 * grid.num_voxels());
  EXPECT_EQ(grid.members().transforms().size(), 1U);
  EXPECT_EQ(grid.voxel_size(), std::vector<Vec3>(kMembers, {0.5, 0.5, 0.5}));
}

TEST_P(Cost, ScratchDoesNotFollowTheRootTiles) {
  // Each member lies around the origin, and so in many tiles.
  const GridBatch grid = make(Sets(256, clumps(1, 64, 40)));
  ASSERT_GT(grid.nanovdb_offsets().back(), 256 * 4 * 270400);
  const auto watched = std::make_shared<WatchedResource>();
  const GridBatch dilated = grid.dilate(1, 26, stream().with_resource(watched));
  EXPECT_LE(watched->live_bytes(), 128 * (dilated.num_leaves() + dilated.size()));
  EXPECT_LE(watched->peak_bytes() - watched->live_bytes(), 4U << 20);
}

TEST_P(Cost, TheCpuSortsLeavesRatherThanTheirVoxels) {
  if (device() != Device::cpu()) GTEST_SKIP() << "GPUs sort a piece for each row";
  Sets sets;
  for (const std::int64_t at : {0, 1 << 24}) {
    const std::vector<Ijk> cube = block({at, at, at}, {at + 39, at + 39, at + 39});
    sets.emplace_back(cube.begin(), cube.end());
  }
  const GridBatch grid = make(sets);
  const auto watched = std::make_shared<WatchedResource>();
  GridBatch::from_coords(grid.coords(stream()), grid.row_splits(), {},
                         stream().with_resource(watched));
  EXPECT_LE(watched->peak_bytes(), 8 * grid.num_voxels());
}

TEST_P(Cost, ScatteredVoxelsTakeMemoryInProportion) {
  constexpr std::size_t kVoxels = 100000;
  std::mt19937 random(1);
  std::vector<std::int32_t> ijk(3 * kVoxels);
  for (std::int32_t& value : ijk) value = static_cast<std::int32_t>(random());
  const auto watched = std::make_shared<WatchedResource>();
  const GridBatch grid =
      GridBatch::from_coords(to_device(ijk, 3), {}, {}, stream().with_resource(watched));
  EXPECT_EQ(grid.num_leaves(), kVoxels);
  EXPECT_LE(watched->live_bytes(), 128 * kVoxels);
  EXPECT_LE(watched->peak_bytes(), 256 * kVoxels);
  EXPECT_ERROR(grid.to_nanovdb(stream().with_resource(std::make_shared<SmallResource>())),
               MemoryError, "28.3 GiB");
}

}  // namespace
}  // namespace voxnear::testing
