#include <cstring>
#include <random>
#include <vector>

#include "support/resources.h"
#include "support/targets.h"
#include "voxnear/grid_batch.h"

namespace voxnear::testing {
namespace {

using Bytes = std::vector<std::uint8_t>;

/// Members of 0, 1, 2, ... voxels, around the origin or inside one lower node.
Bytes chain_of(int members, std::int32_t low, std::int32_t high) {
  std::mt19937 random(1);
  std::uniform_int_distribution<std::int32_t> coordinate(low, high);
  std::vector<std::int32_t> ijk;
  std::vector<std::int64_t> splits{0};
  for (int member = 0; member < members; ++member) {
    for (int i = 0; i < 3 * (member % 5); ++i) ijk.push_back(coordinate(random));
    splits.push_back(std::ssize(ijk) / 3);
  }
  const GridOptions place{{0.1, 0.2, 0.3}, {1.5, -2, 1e7}};
  return GridBatch::from_coords(View(ijk.data(), {splits.back(), 3}), splits, place)
      .with_names(std::vector<std::string>(members, "name"))
      .to_nanovdb()
      .to_vector();
}

constexpr std::int64_t kGrid = 832;
constexpr std::int64_t kUpper = 864;
constexpr std::int64_t kLower = kUpper + 270400;

/// An empty grid, then one with a voxel at the origin and `value` at its byte `at`.
Bytes patched(std::int64_t at, std::int64_t value, Bytes bytes = chain_of(2, 0, 0)) {
  std::memcpy(bytes.data() + kGrid + at, &value, sizeof(value));
  return bytes;
}

class FromNanovdb : public DeviceTest {
 protected:
  [[nodiscard]] GridBatch read(const Bytes& bytes) const {
    return GridBatch::from_nanovdb(to_device(bytes), {},
                                   stream().with_resource(std::make_shared<WatchedResource>()));
  }
};
ON_EVERY_DEVICE(FromNanovdb);

TEST_P(FromNanovdb, InvertsToNanovdb) {
  for (const Bytes& bytes :
       {chain_of(7, -4200, 4200), chain_of(5, INT32_MIN, INT32_MAX), chain_of(1, 0, 0), Bytes{}}) {
    EXPECT_TRUE(read(bytes).to_nanovdb(stream()).to_vector() == bytes);
  }
}

TEST_P(FromNanovdb, ReadsABufferThatIsNotAlignedOrIsElsewhere) {
  const Bytes bytes = chain_of(3, -9, 9);
  Bytes shifted{0};
  shifted.insert(shifted.end(), bytes.begin(), bytes.end());
  const auto odd = to_device(shifted).slice(1, std::ssize(shifted));
  EXPECT_EQ(GridBatch::from_nanovdb(odd, {}, stream()).num_voxels(), 3);
  EXPECT_EQ(GridBatch::from_nanovdb(odd, Device::cpu(), stream()).device(), Device::cpu());
  EXPECT_EQ(GridBatch::from_nanovdb(bytes, device(), stream()).device(), device());
}

TEST_P(FromNanovdb, ExpandsActiveTiles) {
  constexpr std::int64_t kVoxels = 1 + 8 * 8 * 8 + 128 * 128 * 128;
  const GridBatch grid =
      read(patched(728, kVoxels, patched(kUpper + 32, 2, patched(kLower + 32, 4))));
  const std::vector<std::int32_t> ijk{0, 0, 15, 0, 0, 16, 127, 127, 255};
  const std::vector<std::int64_t> splits{0, 0, 3};
  EXPECT_THAT(grid.lookup(to_device(ijk, 3), splits, {}, stream()).as<std::int32_t>().to_vector(),
              ::testing::ElementsAre(-1, 1, kVoxels - 1));
}

TEST_P(FromNanovdb, NamesThePlaceOfEveryKindOfBadLink) {
  for (const std::int64_t link : {std::int64_t{840}, kUpper + 8256, kLower + 1088}) {
    for (const std::int64_t value :
         {INT64_MIN, INT64_MAX, -std::int64_t{kGrid}, std::int64_t{160}}) {
      EXPECT_ERROR(read(patched(link, value)), FormatError,
                   "grid 1 (at byte 832 of buffer), byte " + std::to_string(link) + ": a link");
    }
  }
  const Bytes shared = patched(kLower + 544, 3, patched(kLower + 1096, 33856));
  EXPECT_ERROR(read(patched(728, 512, shared)), FormatError, "two links lead to this node");
  EXPECT_ERROR(read(shared), FormatError, "the masks give 2 leaves");
  EXPECT_ERROR(read(patched(848, 1, patched(840, 0))), FormatError, "32768 lower nodes");
  EXPECT_ERROR(read(patched(672, INT64_MAX - 31)), FormatError, "byte 672: 1 leaves");
  EXPECT_ERROR(read(patched(760, 1 << 20)), FormatError, "byte 760: 1048576 root tiles");
  EXPECT_ERROR(read(patched(728, 2)), FormatError, "gives 2 active voxels, but the nodes hold 1");
  EXPECT_ERROR(read(patched(32, -32)), FormatError, "the data is cut");
  EXPECT_ERROR(read(patched(24, 0)), FormatError, "needs grid 1 of 2");
}

TEST_P(FromNanovdb, RefusesEveryCut) {
  const Bytes bytes = chain_of(2, 0, 0);
  for (const std::size_t size : {1UL, 800UL, 832UL, 840UL, 2000UL, bytes.size() - 1}) {
    EXPECT_ERROR(read(Bytes(bytes.begin(), bytes.begin() + size)), FormatError, "is cut");
  }
}

TEST_P(FromNanovdb, LaunchesAndWaitsDoNotGrowWithTheBatch) {
  const auto work = [&](int members) {
    const auto buffer = to_device(chain_of(members, 0, 100));
    const auto counts = count_work([&] { GridBatch::from_nanovdb(buffer, {}, stream()); });
    return std::pair(counts.launches, counts.waits);
  };
  EXPECT_EQ(work(2), work(200));
}

TEST_P(FromNanovdb, SurvivesEveryAllocationFailure) {
  const auto buffer = to_device(chain_of(3, -9, 9));
  expect_survives_every_allocation_failure(
      stream(), [&](const Stream& on) { GridBatch::from_nanovdb(buffer, {}, on); });
}

}  // namespace
}  // namespace voxnear::testing
