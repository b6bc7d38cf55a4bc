#include "voxnear/dbscan.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>

#include "search/common/route.h"
#include "support/resources.h"
#include "support/targets.h"

namespace voxnear::testing {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

using Labels = std::vector<std::int32_t>;

constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Coordinates are small whole numbers, so every distance is exact and many lie on the radius.
struct Batch {
  std::vector<double> values;
  std::int64_t dimension;
  std::vector<std::int64_t> splits;

  [[nodiscard]] std::int64_t rows() const { return std::ssize(values) / dimension; }
};

/// Blobs of many widths that touch and overlap, among scattered points and a few that are not
/// finite.
Batch blobs(std::int64_t rows, std::int64_t dimension, std::vector<std::int64_t> splits) {
  std::mt19937 random(rows + dimension);
  const double side =
      4 * std::pow(static_cast<double>(rows) / (splits.size() - 1), 1.0 / dimension);
  Batch batch{std::vector<double>(rows * dimension), dimension, std::move(splits)};
  std::vector<double> centers(12 * dimension);
  for (double& center : centers) center = std::uniform_real_distribution(0.0, side)(random);
  for (std::int64_t row = 0; row < rows; ++row) {
    const auto blob = static_cast<int>(random() % 18);
    for (std::int64_t axis = 0; axis < dimension; ++axis) {
      batch.values[row * dimension + axis] =
          std::round(blob < 12 ? std::normal_distribution(centers[blob * dimension + axis],
                                                          side * (blob + 1) / 150)(random)
                               : std::uniform_real_distribution(0.0, side)(random));
    }
    if (row % 211 == 5) batch.values[row * dimension] = row % 2 == 0 ? kNaN : kInfinity;
  }
  return batch;
}

bool are_neighbors(const Batch& batch, std::int64_t a, std::int64_t b, double radius,
                   Metric metric) {
  double total = 0;
  for (std::int64_t axis = 0; axis < batch.dimension; ++axis) {
    const double apart = std::abs(batch.values[a * batch.dimension + axis] -
                                  batch.values[b * batch.dimension + axis]);
    if (!std::isfinite(apart)) return false;
    if (metric == Metric::linf) {
      total = std::max(total, apart);
    } else {
      total += metric == Metric::l2 ? apart * apart : apart;
    }
  }
  return total <= (metric == Metric::l2 ? radius * radius : radius);
}

/// The textbook algorithm: each core point that has no label yet floods a new cluster.
Labels reference(const Batch& batch, double radius, std::int64_t min_points,
                 Metric metric = Metric::l2) {
  std::vector<std::vector<std::int64_t>> neighbors(batch.rows());
  for (std::size_t member = 0; member + 1 < batch.splits.size(); ++member) {
    for (std::int64_t a = batch.splits[member]; a < batch.splits[member + 1]; ++a) {
      for (std::int64_t b = batch.splits[member]; b < batch.splits[member + 1]; ++b) {
        if (are_neighbors(batch, a, b, radius, metric)) neighbors[a].push_back(b);
      }
    }
  }
  Labels labels(batch.rows(), -1);
  std::int32_t clusters = 0;
  for (std::int64_t seed = 0; seed < batch.rows(); ++seed) {
    if (labels[seed] >= 0 || std::ssize(neighbors[seed]) < min_points) continue;
    for (std::vector pending{seed}; !pending.empty();) {
      const std::int64_t row = pending.back();
      pending.pop_back();
      if (labels[row] >= 0) continue;
      labels[row] = clusters;
      if (std::ssize(neighbors[row]) < min_points) continue;
      pending.insert(pending.end(), neighbors[row].begin(), neighbors[row].end());
    }
    ++clusters;
  }
  return labels;
}

class Dbscan : public DeviceTest {
 protected:
  [[nodiscard]] AnyArray points_of(const Batch& batch, DType dtype = DType::float32) const {
    if (dtype == DType::float64) return to_device(batch.values, batch.dimension);
    return to_device(std::vector<float>(batch.values.begin(), batch.values.end()), batch.dimension);
  }

  [[nodiscard]] Stream watched() const { return stream().with_resource(resource); }

  [[nodiscard]] Labels labels_of(const Batch& batch, double radius, std::int64_t min_points,
                                 const IndexOptions& options = {},
                                 DType dtype = DType::float32) const {
    const NeighborIndex index(points_of(batch, dtype), batch.splits, options, watched());
    return dbscan(index, radius, min_points, {}, watched()).to_vector();
  }

  std::shared_ptr<WatchedResource> resource = std::make_shared<WatchedResource>();
  detail::search::RouteLog log;
};
ON_EVERY_DEVICE(Dbscan);

TEST_P(Dbscan, NumbersClustersByLowestCoreRowAndGivesBordersToTheLowest) {
  // Row 0 borders both clusters and row 1 only the one at the left, which has the later cores.
  const Batch line{{4, -1, 6, 7, 8, 7, 2, 1, 1, 30, kNaN}, 1, {0, 11}};
  EXPECT_THAT(dbscan(points_of(line), 2, 4, {}, stream()).to_vector(),
              ElementsAre(0, 1, 0, 0, 0, 0, 1, 1, 1, -1, -1));
}

TEST_P(Dbscan, AgreesWithTheTextbookByEveryMethodAndMetric) {
  const std::int64_t rows = sized(900, 400);
  using enum SearchMethod;
  // A GPU takes the same two walks whatever the method, and emulating one is slow.
  const bool few = device().kind == DeviceKind::sycl;
  const auto methods = few ? std::vector{tree} : std::vector{tree, grid, brute, gemm};
  for (const std::int64_t dimension : few ? std::vector{2, 5} : std::vector{1, 2, 3, 5}) {
    const Batch batch = blobs(rows, dimension, {0, 0, 2, rows / 3, rows});
    for (const Metric metric : {Metric::l2, Metric::l1, Metric::linf}) {
      for (const std::int64_t min_points : {1, 6}) {
        const Labels expected = reference(batch, 2, min_points, metric);
        ASSERT_GT(std::ranges::max(expected), 2);
        for (const SearchMethod method : methods) {
          const DType dtype = metric == Metric::l1 ? DType::float64 : DType::float32;
          ASSERT_EQ(labels_of(batch, 2, min_points, {metric, method, 2}, dtype), expected)
              << "d = " << dimension << ", metric " << static_cast<int>(metric) << ", method "
              << static_cast<int>(method) << ", " << min_points << " points";
        }
      }
    }
  }
  EXPECT_THAT(log.names(), Contains(device().is_cpu() ? "visit in bundles" : "visit by warps"));
  EXPECT_THAT(log.names(), Contains(device().is_cpu() ? "k-d tree" : "visit every point"));
}

TEST_P(Dbscan, AgreesWithTheTextbookInPacketsFromSparseToDense) {
  const std::int64_t rows = device().kind == DeviceKind::cuda ? 33'000 : 4500;
  std::vector<std::int64_t> splits{0};
  while (splits.back() < rows) splits.push_back(std::min(splits.back() + 3001, rows));
  for (const DType dtype : {DType::float32, DType::float64}) {
    const Batch batch = blobs(rows, dtype == DType::float32 ? 3 : 2, splits);
    for (const auto& [radius, min_points] : {std::pair(1, 2), {3, 10}, {8, 100}}) {
      const Labels expected = reference(batch, radius, min_points);
      ASSERT_GT(std::ranges::max(expected), 0);
      EXPECT_TRUE(labels_of(batch, radius, min_points, {.method = SearchMethod::tree}, dtype) ==
                  expected)
          << "radius " << radius;
    }
  }
  EXPECT_THAT(log.names(), Contains(device().is_cpu() ? "visit in bundles" : "visit in packets"));
}

// Each set of the union-find is joined to the next by one pair, from many threads at once.
TEST_P(Dbscan, FollowsOneLongThreadThroughShuffledRows) {
  const std::int64_t side = sized(400, 100);
  std::vector<std::array<double, 2>> snake;
  for (std::int64_t y = 0; y < side; ++y) {
    for (std::int64_t x = 0; x < side; ++x) {
      if (y % 2 == 0 || x == (y % 4 == 1 ? side - 1 : 0)) snake.push_back({1.0 * x, 1.0 * y});
    }
  }
  std::ranges::shuffle(snake, std::mt19937(1));
  Batch batch{{}, 2, {0, std::ssize(snake)}};
  for (const auto& point : snake)
    batch.values.insert(batch.values.end(), point.begin(), point.end());
  EXPECT_EQ(std::ranges::count(labels_of(batch, 1, 2), 0), batch.rows());
}

// Looking at all their pairs would not end within the test's time.
TEST_P(Dbscan, TakesTimeAndMemoryForThePointsAndNotForThePairs) {
  const std::int64_t rows = sized(1'000'000, 6000);
  Batch sites{std::vector<double>(3 * rows), 3, {0, rows}};
  Labels expected(rows);
  for (std::int64_t row = 0; row < rows; ++row) {
    // Two sites that join, a third apart, and a fourth with too few points.
    const int site = std::array{0, 1, 5, 0, 1, 5, 9}[row % 7];
    sites.values[3 * row] = site;
    expected[row] = site == 9 ? -1 : site / 5;
  }
  EXPECT_TRUE(labels_of(sites, 1, rows / 5) == expected);
  EXPECT_LT(resource->peak_bytes(), 80 * rows + (1 << 20));
}

TEST_P(Dbscan, TakesRadiiOfZeroAndInfinityAndAnyMinimum) {
  const Batch batch{{1, 2, 1, kInfinity, 2, 3}, 1, {0, 4, 6}};
  EXPECT_THAT(labels_of(batch, 0, 1), ElementsAre(0, 1, 0, -1, 2, 3));
  EXPECT_THAT(labels_of(batch, 0, 2), ElementsAre(0, -1, 0, -1, -1, -1));
  EXPECT_THAT(labels_of(batch, kInfinity, 3), ElementsAre(0, 0, 0, -1, -1, -1));
  EXPECT_THAT(labels_of(batch, kInfinity, INT64_MAX), ElementsAre(-1, -1, -1, -1, -1, -1));
  EXPECT_THAT(labels_of({{}, 3, {0, 0}}, 1, 1), IsEmpty());
}

TEST_P(Dbscan, NeverWaitsAndLaunchesNoMoreForMoreMembers) {
  const AnyArray points = points_of(blobs(2000, 3, {0, 2000}));
  const auto work_for = [&](std::int64_t members) {
    std::vector<std::int64_t> splits;
    for (std::int64_t g = 0; g <= members; ++g) splits.push_back(g * 2000 / members);
    const NeighborIndex index(points, splits, {.method = SearchMethod::tree}, stream());
    return count_work([&] { dbscan(index, 2, 3, {}, stream()); });
  };
  EXPECT_EQ(work_for(2).waits, 0);
  EXPECT_EQ(work_for(500).launches, work_for(2).launches);
}

TEST_P(Dbscan, DoesNotWaitForUncheckedSplits) {
  const AnyArray points = to_device(std::vector<float>{0, 1, 1, 2, 9}, 1);
  const auto splits = to_device(std::vector<std::int64_t>{0, 2, 5});
  Array<std::int32_t> labels;
  const auto work = count_work(
      [&] { labels = dbscan(points, 1, 2, {.row_splits = splits, .check = false}, stream()); });
  EXPECT_EQ(work.waits, 0);
  EXPECT_THAT(labels.to_vector(), ElementsAre(0, 0, 1, 1, -1));
}

TEST_P(Dbscan, AnswersInTheMemoryOfThePoints) {
  const std::vector<float> points{0, 1, 5};
  const auto labels = dbscan(View(points.data(), {3, 1}), 1, 2, {.device = device()}, stream());
  EXPECT_EQ(labels.device(), Device::cpu());
  EXPECT_THAT(labels.to_vector(), ElementsAre(0, 0, -1));
}

TEST_P(Dbscan, NamesABadArgument) {
  const AnyArray points = to_device(std::vector<float>(6), 3);
  const std::vector<std::int64_t> splits{0, 2};
  EXPECT_ERROR(dbscan(points, -1, 2), ValueError, "radius must be 0 or more");
  EXPECT_ERROR(dbscan(points, kNaN, 2), ValueError, "radius must be 0 or more");
  EXPECT_ERROR(dbscan(points, 1, 0), ValueError, "min_points must be at least 1");
  EXPECT_ERROR(dbscan(points.reshape(6), 1, 2), ValueError, "points must have shape [N, d]");
  EXPECT_ERROR(dbscan(NeighborIndex(points, {}, {}, stream()), 1, 2, {splits}), ValueError,
               "row_splits cannot be given with an index");
}

TEST_P(Dbscan, SurvivesEveryAllocationFailure) {
  const Batch batch = blobs(300, 3, {0, 100, 300});
  const AnyArray points = points_of(batch);
  expect_survives_every_allocation_failure(stream(), [&](const Stream& failing) {
    const NeighborIndex index(points, batch.splits, {.method = SearchMethod::tree}, failing);
    dbscan(index, 2, 4, {}, failing);
  });
}

}  // namespace
}  // namespace voxnear::testing
