// The C++ interface, with channels on each device. tests/python/test_nvdb.py covers the format.

#include "voxnear/nvdb.h"

#include <unistd.h>

#include <filesystem>
#include <numeric>
#include <vector>

#include "core/interrupt.h"
#include "support/resources.h"
#include "support/targets.h"

namespace voxnear::testing {
namespace {

namespace fs = std::filesystem;

class NvdbFile : public DeviceTest {
 protected:
  void SetUp() override {
    DeviceTest::SetUp();
    fs::create_directories(folder);
  }

  void TearDown() override {
    fs::remove_all(folder);
    DeviceTest::TearDown();
  }

  [[nodiscard]] GridBatch make_grid() const {
    const std::vector<std::int32_t> ijk{0, 0, 0, -1, 7, 4096, 1, 2, 3, 1, 2, 4, 9, 9, 9};
    const std::vector<std::int64_t> splits{0, 2, 2, 5};
    return GridBatch::from_coords(to_device(ijk, 3), splits, {0.25, {1, 2, 3}}, stream())
        .with_names({"first", "", "last"});
  }

  [[nodiscard]] Array<float> make_normals() const {
    std::vector<float> normals(15);
    std::iota(normals.begin(), normals.end(), 0.5F);
    return to_device(normals, 3);
  }

  const fs::path folder = fs::temp_directory_path() / ("voxnear-test-" + std::to_string(getpid()));
  const fs::path path = folder / "grids.nvdb";
};
ON_EVERY_DEVICE(NvdbFile);

TEST_P(NvdbFile, GivesBackWhatWasSaved) {
  const GridBatch grid = make_grid();
  const Array<float> normals = make_normals();
  const std::vector<std::int16_t> labels{1, 2, 3, 4, 5};
  const Stream watched = stream().with_resource(std::make_shared<WatchedResource>());
  using enum NvdbCodec;
  for (const NvdbCodec codec : {none, zip, blosc, raw}) {
    save_nvdb(path, grid, {{"normals", normals}, {"labels", labels}}, {codec}, watched);
    const auto [loaded, channels] = load_nvdb(path, {device()}, watched);
    EXPECT_EQ(loaded.device(), device());
    EXPECT_TRUE(loaded.to_nanovdb(stream()).to_vector() == grid.to_nanovdb(stream()).to_vector());
    ASSERT_EQ(channels.size(), 2U);
    EXPECT_EQ(channels[0].name, "normals");
    EXPECT_EQ(channels[0].values.device(), device());
    EXPECT_EQ(channels[0].values.as<float>().to_vector(), normals.to_vector());
    EXPECT_EQ(channels[1].values.as<std::int16_t>().to_vector(), labels);
    EXPECT_EQ(inspect_nvdb(path).back().codec, codec);
  }
}

TEST_P(NvdbFile, RefusesTwoChannelsOfOneName) {
  const Array<float> normals = make_normals();
  EXPECT_ERROR(save_nvdb(path, make_grid(), {{"a", normals}, {"a", normals}}, {}, stream()),
               ValueError, "two channels are named 'a'");
  EXPECT_ERROR(load_nvdb(path), FileError, "cannot read " + path.string());
}

TEST_P(NvdbFile, SurvivesEveryAllocationFailure) {
  const GridBatch grid = make_grid();
  const Array<float> normals = make_normals();
  const auto save = [&](const Stream& on) {
    save_nvdb(path, grid, {{"normals", normals}}, {}, on);
  };
  if (device().is_cpu()) {  // a save takes no memory on a GPU
    expect_survives_every_allocation_failure(stream(), save,
                                             [&] { EXPECT_TRUE(fs::is_empty(folder)); });
  }
  save(stream());
  expect_survives_every_allocation_failure(
      stream(), [&](const Stream& on) { load_nvdb(path, {device()}, on); });
}

// An interrupt within a grid is such a failure, and its scope makes the loop go piece by piece.
TEST_P(NvdbFile, BeginsNoLaterGridAfterOneFails) {
  if (!device().is_cpu()) GTEST_SKIP() << "grids are encoded and decoded on the host";
  const GridBatch grid = make_grid();
  save_nvdb(path, grid);
  const auto resource = std::make_shared<WatchedResource>();
  const Stream watched = stream().with_resource(resource);
  const detail::InterruptScope scope([] {});
  set_num_threads(1);
  resource->fail_at(0);
  EXPECT_THROW(load_nvdb(path, {}, watched), MemoryError);
  EXPECT_EQ(resource->allocations(), 1);
  resource->fail_at(0);
  EXPECT_THROW(save_nvdb(path, grid, {}, {}, watched), MemoryError);
  EXPECT_EQ(resource->allocations(), 2);
  set_num_threads(0);
}

}  // namespace
}  // namespace voxnear::testing
