// Tiles of neighbour lists, and what normals and outliers cost. Their values are tested from
// Python, against LAPACK, SciPy and Open3D.

#include "algorithms/neighborhoods/neighborhoods.h"

#include <cmath>
#include <cstring>
#include <random>

#include "search/index_state.h"
#include "support/resources.h"
#include "support/targets.h"
#include "voxnear/normals.h"
#include "voxnear/outliers.h"

namespace voxnear::testing {
namespace {

using Longs = std::vector<std::int64_t>;

std::vector<float> make_cloud(std::int64_t rows) {
  std::mt19937 random(1);
  std::normal_distribution<float> normal;
  std::vector<float> points(3 * rows);
  for (float& x : points) x = normal(random);
  points[30] = NAN;
  return points;
}

using Neighborhoods = DeviceTest;
ON_EVERY_DEVICE(Neighborhoods);

TEST_P(Neighborhoods, TilesHoldEachPointsListOnce) {
  constexpr std::int64_t kK = 5;
  for (const std::int64_t rows : {900, 9000}) {
    const auto splits = to_device(Longs{0, 0, 3, 500, rows});
    const NeighborIndex index(to_device(make_cloud(rows), 3), splits, {.check = false}, stream());
    const auto expected =
        index.hybrid({}, 0.3, kK, {}, {}, stream()).indices.as<std::int32_t>().to_vector();
    for (const std::int64_t tiles : {1, 3}) {
      std::vector<std::int32_t> found(expected.size(), -2);
      std::int64_t seen = 0;
      detail::Context context(device(), stream());
      detail::for_each_neighborhood_tile(
          context, detail::IndexState::of(index), {kK, 0.3, false, rows * kK / tiles},
          [&](detail::Neighborhoods tile) {
            EXPECT_EQ(tile.size, rows / tiles);
            const auto lists = context.download(tile.indices, tile.size * kK);
            const auto order = context.download(tile.rows, tile.rows != nullptr ? tile.size : 0);
            EXPECT_EQ(order.empty(), rows == 900);
            if (!order.empty()) tile.rows = order.data();
            for (std::int64_t i = 0; i < tile.size; ++i, ++seen) {
              std::copy_n(&lists[tile.list(i)], kK, &found[tile.row(i) * kK]);
            }
          });
      EXPECT_EQ(seen, rows);
      EXPECT_EQ(found, expected);
    }
  }
}

TEST_P(Neighborhoods, MemoryDoesNotGrowWithK) {
  if (device().kind == DeviceKind::sycl) GTEST_SKIP() << "tens of millions of neighbours are slow";
  const std::int64_t rows = device().is_cpu() ? 16384 : 131072;
  const NeighborIndex index(to_device(make_cloud(rows), 3), {}, {}, stream());
  const auto peak = [&](std::int64_t k) {
    const auto resource = std::make_shared<WatchedResource>();
    normals(index, k, {}, stream().with_resource(resource));
    return static_cast<double>(resource->peak_bytes());
  };
  EXPECT_LT(peak(1024), 1.2 * peak(512));
}

TEST_P(Neighborhoods, NormalsAndOutliersNeverWaitAndSurviveExhaustedMemory) {
  const auto points = to_device(make_cloud(1000), 3);
  const auto call = [&](std::int64_t members, const Stream& on) {
    Longs splits(members + 1, 1000);
    for (std::int64_t g = 0; g < members; ++g) splits[g] = g;
    normals(points, 8, {.row_splits = splits, .toward = points}, on);
    outliers(points, 8, {.row_splits = splits}, on);
  };
  const detail::Counters few = count_work([&] { call(2, stream()); });
  EXPECT_EQ(few.waits, 0);
  EXPECT_EQ(count_work([&] { call(50, stream()); }).launches, few.launches);
  expect_survives_every_allocation_failure(stream(), [&](const Stream& on) { call(2, on); });
}

TEST_P(Neighborhoods, NormalsAndOutliersDoNotWaitForUncheckedSplits) {
  const auto points = to_device(make_cloud(1000), 3);
  const auto splits = to_device(Longs{0, 3, 1000});
  Normals fit;
  Array<bool> marks;
  const detail::Counters work = count_work([&] {
    fit = normals(points, 8, {.row_splits = splits, .check = false}, stream());
    marks = outliers(points, 8, {.row_splits = splits, .check = false}, stream());
  });
  EXPECT_EQ(work.waits, 0);
  const auto bits = [](const AnyArray& floats) {
    const std::vector<float> values = floats.as<float>().to_vector();
    std::vector<std::uint32_t> words(values.size());
    std::memcpy(words.data(), values.data(), floats.bytes());
    return words;
  };
  EXPECT_EQ(bits(fit.normals), bits(normals(points, 8, {splits}, stream()).normals));
  EXPECT_EQ(marks.to_vector(), outliers(points, 8, {splits}, stream()).to_vector());
}

TEST_P(Neighborhoods, AnIndexRefusesTheOptionsOfPoints) {
  const NeighborIndex index(to_device(make_cloud(20), 3), {}, {}, stream());
  EXPECT_ERROR(normals(index, 8, {.row_splits = Longs{0, 20}}), ValueError, "has its own");
  EXPECT_ERROR(outliers(index, 8, {.device = Device::cuda(9)}), ValueError, "but the index is on");
}

}  // namespace
}  // namespace voxnear::testing
