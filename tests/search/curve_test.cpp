// How well the BVH's order keeps neighbours together. No result shows that, so these tests count
// the distances that a search cannot avoid.

#include <algorithm>
#include <cmath>
#include <random>

#include "search/fixture.h"
#include "search/request.h"
#include "search/walk.h"

namespace voxnear::testing {
namespace {

constexpr std::int64_t kRows = 1 << 16;
constexpr std::int64_t kLeafSize = 32;
constexpr std::int64_t kNeighbors = 16;

/// The unit cube's points, dealt to clusters. Cluster c is `width(c)` wide, and lies at random
/// within `span`.
template <class Width>
Batch in_clusters(int clusters, double span, const Width& width) {
  Batch batch = uniform_points(kRows, 3, DType::float64, 1);
  const Batch places = uniform_points(clusters, 3, DType::float64, 2);
  for (std::int64_t i = 0; i < 3 * kRows; ++i) {
    const int cluster = static_cast<int>(i / 3 % clusters);
    batch.values[i] = batch.values[i] * width(cluster) + span * places.values[3 * cluster + i % 3];
  }
  return batch;
}

Batch in_clusters(int clusters, double span) {
  return in_clusters(clusters, span, [](int) { return 1.0; });
}

class Curve : public SearchTest {
 protected:
  /// The mean number of points in the leaves whose boxes are nearer to a point of the last member
  /// than its last neighbour is.
  [[nodiscard]] double distances_a_query(const Batch& batch) const {
    const NeighborIndex index(coordinates(batch),
                              batch.splits.empty() ? RowSplits() : RowSplits(batch.splits),
                              {.method = SearchMethod::tree}, watched());
    detail::Context context(device(), stream());
    std::vector<std::uint32_t> order;
    detail::Request(context, detail::IndexState::of(index), {}, {}, {})
        .with_walk(context, [&](const detail::search::Walk& walk) {
          order = context.download(walk.order(), kRows);
        });
    const std::int64_t begin = batch.splits.empty() ? 0 : batch.splits.end()[-2];
    const double* points = batch.values.data();

    std::vector<double> low(3 * kRows / kLeafSize, kInfinity);
    std::vector<double> high(low.size(), -kInfinity);
    for (std::int64_t i = 3 * begin; i < 3 * kRows; ++i) {
      const std::int64_t at = i / 3 / kLeafSize * 3 + i % 3;
      low[at] = std::min(low[at], points[3 * order[i / 3] + i % 3]);
      high[at] = std::max(high[at], points[3 * order[i / 3] + i % 3]);
    }

    constexpr int kQueries = 60;
    std::mt19937 random(3);
    std::int64_t leaves = 0;
    std::vector<double> distances(kRows - begin);
    for (int i = 0; i < kQueries; ++i) {
      const double* query = points + 3 * (begin + random() % distances.size());
      const auto to_box = [&](const double* from, const double* to) {
        double sum = 0;
        for (int axis = 0; axis < 3; ++axis) {
          const double gap = std::max({from[axis] - query[axis], query[axis] - to[axis], 0.0});
          sum += gap * gap;
        }
        return sum;
      };
      for (std::int64_t row = begin; row < kRows; ++row) {
        distances[row - begin] = to_box(points + 3 * row, points + 3 * row);
      }
      std::ranges::nth_element(distances, distances.begin() + kNeighbors);
      for (std::size_t at = 0; at < low.size(); at += 3) {
        leaves += to_box(&low[at], &high[at]) < distances[kNeighbors] ? 1 : 0;
      }
    }
    return static_cast<double>(leaves * kLeafSize) / kQueries;
  }

  /// A cube that is ordered well takes about 250.
  static constexpr double kMostDistances = 400;
};
ON_EVERY_DEVICE(Curve);

TEST_P(Curve, ResolvesAnyNumberOfClustersFarApart) {
  for (const int clusters : {1, 12, 20, 40}) {
    EXPECT_LE(distances_a_query(in_clusters(clusters, 1e6)), kMostDistances) << clusters;
  }
  // These are too small for the sample to find them all, which bounds what they can cost.
  for (const int clusters : {100, 400}) {
    EXPECT_LE(distances_a_query(in_clusters(clusters, 1e6)), 2 * kMostDistances) << clusters;
  }
}

TEST_P(Curve, DrawsMoreSamplesOnTheCpuWhereItMissesClusters) {
  if (!device().is_cpu()) GTEST_SKIP() << "a GPU would have to wait to know that";
  EXPECT_LE(distances_a_query(in_clusters(100, 1e6)), kMostDistances);
}

TEST_P(Curve, ResolvesClustersOfEveryScaleWithinEachOther) {
  const auto width = [](int cluster) { return std::ldexp(1.0, 16 * cluster - 200); };
  EXPECT_LE(distances_a_query(in_clusters(24, 0, width)), kMostDistances);
}

TEST_P(Curve, IsNotCoarsenedByMarksForMissingData) {
  Batch batch = in_clusters(20, 1e6);
  for (std::int64_t row = 0; row < kRows; row += 41) batch.values[3 * row + 2] = -3.4e38;
  EXPECT_LE(distances_a_query(batch), kMostDistances);
}

TEST_P(Curve, GivesEachMemberItsOwnParts) {
  Batch batch = in_clusters(20, 1e6);
  for (std::int64_t i = 0; i < 3 * 9000; ++i) batch.values[i] *= -7;
  batch.splits = {0, 0, 5, 9000, kRows};
  EXPECT_LE(distances_a_query(batch), kMostDistances);
  // So many members get narrower blocks on a GPU.
  batch.splits.insert(batch.splits.begin() + 2, 200, 5);
  EXPECT_LE(distances_a_query(batch), kMostDistances);
}

}  // namespace
}  // namespace voxnear::testing
