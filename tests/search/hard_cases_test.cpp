// Inputs on which other libraries have crashed, stalled or answered wrongly.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "search/fixture.h"
#include "support/resources.h"

namespace voxnear::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;

using HardSearch = SearchTest;
ON_EVERY_DEVICE(HardSearch);

constexpr DType kFloat = DType::float32;

Batch first_rows(Batch batch, std::int64_t rows) {
  batch.values.resize(rows * batch.dimension);
  return batch;
}

TEST_P(HardSearch, OneNanRowChangesNoOtherRow) {
  Batch points = uniform_points(sized(10'000, 1000), 3, kFloat, 1);
  points.values[3 * 7 + 1] = kNaN;
  expect_exact({.points = points, .queries = first_rows(points, 40), .ks = {8}, .radii = {0.1}});
}

TEST_P(HardSearch, IdenticalPointsGiveTheLowestIndices) {
  const std::int64_t rows = sized(200'000, 3000);
  expect_exact({.points = {std::vector(3 * rows, 0.25)},
                .queries = Batch{{0.25, 0.25, 0.25, 1, 2, 3}},
                .ks = {8, 40},
                .radii = {0}});
}

TEST_P(HardSearch, AFarOutlierALineAndAPlaneAreExact) {
  const Batch cube = uniform_points(sized(20'000, 1000), 3, kFloat, 2);
  Batch outlier = cube;
  outlier.values[0] = 1e9;
  Batch plane = cube;
  Batch line = cube;
  for (std::size_t i = 0; i < cube.values.size(); i += 3) {
    plane.values[i + 2] = 7;
    line.values[i + 1] = line.values[i + 2] = line.values[i];
  }
  for (const Batch& points : {outlier, plane, line}) {
    expect_exact({.points = points, .queries = first_rows(points, 20), .ks = {8}, .radii = {0.02}});
  }
}

TEST_P(HardSearch, UtmCoordinatesKeepTheirCentimetres) {
  Batch points = uniform_points(sized(4000, 500), 3, DType::float64, 3);
  for (std::size_t i = 0; i < points.values.size(); ++i) {
    points.values[i] = std::array{5e5, 5e6, 300.0}[i % 3] + std::round(20 * points.values[i]) / 100;
  }
  for (const std::int64_t queries : {19, 20}) {
    expect_exact(
        {.points = points, .queries = first_rows(points, queries), .ks = {5}, .radii = {0.02}});
  }
}

TEST_P(HardSearch, APointExactlyAtTheRadiusIsInside) {
  for (const SearchMethod method : kEveryMethod) {
    const NeighborIndex index(coordinates({{0, 1, 2}, 1}), {}, {.method = method, .radius = 1},
                              stream());
    const RadiusResult found = index.radius(coordinates({{0}, 1}), 1, {}, {}, stream());
    EXPECT_THAT(integers_of(found.indices), ElementsAre(0, 1)) << name_of(method);
  }
}

TEST_P(HardSearch, TiesOnALatticeGoToTheLowestIndex) {
  Batch lattice;
  for (int i = 0; i < 512; ++i) {
    for (const int coordinate : {i / 64, i / 8 % 8, i % 8}) lattice.values.push_back(coordinate);
  }
  expect_exact({.points = lattice, .ks = {4}, .radii = {std::sqrt(2.0)}});
}

TEST_P(HardSearch, TooFewPointsGivePadding) {
  const Batch three = uniform_points(3, 3, kFloat, 4);
  Batch members = three;
  members.splits = {0, 2, 2, 3, 3};
  Batch queries = uniform_points(4, 3, kFloat, 5);
  queries.splits = {0, 1, 2, 3, 4};
  const Batch no_members{.values = {}, .splits = {0}};
  const auto expect = [&](const Batch& points, const std::optional<Batch>& asked) {
    expect_exact({.points = points, .queries = asked, .ks = {5, 70}, .radii = {0.5}});
  };
  expect(three, {});
  expect({}, three);
  expect(three, Batch{});
  expect({}, {});
  expect(members, queries);
  expect(no_members, no_members);
}

TEST_P(HardSearch, KHasNoLimit) {
  expect_exact({.points = uniform_points(5000, 3, kFloat, 6),
                .queries = uniform_points(sized(40, 3), 3, kFloat, 7),
                .ks = {101, 2049, 5000},
                .radii = {0.5}});
  expect_exact({.points = uniform_points(5000, 9, DType::float64, 8),
                .queries = uniform_points(sized(9, 2), 9, DType::float64, 9),
                .ks = {2049, 5001},
                .options = {.scratch_bytes = 200'000},
                .methods = {SearchMethod::tree, SearchMethod::brute, SearchMethod::gemm}});
  expect_ran({.gpu = {"sort long lists", "sort every pair"}});
}

// Piles overflow many times, among equal distances, and some members have fewer than k points.
TEST_P(HardSearch, ALargeKAmongManyMorePoints) {
  for (const DType dtype : {kFloat, DType::float64}) {
    Batch points = uniform_points(sized(30'000, 6000), 3, dtype, 22);
    for (double& value : points.values) value = std::round(9 * value);
    points.values[40] = kNaN;
    Batch queries = first_rows(points, 15);
    points.splits = {0, 0, 500, points.rows()};
    queries.splits = {0, 1, 3, 15};
    expect_exact({.points = points, .queries = queries, .ks = {300, 700, 1100}, .radii = {3}});
  }
  expect_ran({.gpu = {"sort long lists", "sort every pair"}});
}

TEST_P(HardSearch, ALargeKLeavesOutEachPointItself) {
  Batch points = uniform_points(sized(1100, 500), 2, kFloat, 23);
  points.splits = {0, 40, points.rows()};
  expect_exact({.points = points,
                .ks = {1050},
                .options = {.exclude_self = true, .scratch_bytes = 4'000'000},
                .methods = {SearchMethod::tree, SearchMethod::brute}});
}

TEST_P(HardSearch, HybridGivesTheNearestOfManyInRange) {
  expect_exact({.points = uniform_points(2000, 3, kFloat, 10),
                .queries = uniform_points(8, 3, kFloat, 11),
                .ks = {32},
                .radii = {2}});
}

TEST_P(HardSearch, MemoryFollowsThePointsAndNotTheirSpan) {
  Batch points = uniform_points(sized(5000, 1000), 3, kFloat, 12);
  for (double& value : points.values) value *= 10'000;
  expect_exact({.points = points, .queries = first_rows(points, 30), .radii = {0.01}});
  EXPECT_LT(resource->peak_bytes(), 200 * points.rows() + (1 << 20));
}

TEST_P(HardSearch, ARadiusBeyondTheHintFindsAllPairs) {
  expect_exact({.points = uniform_points(sized(5000, 1000), 3, kFloat, 13),
                .queries = uniform_points(30, 3, kFloat, 14),
                .ks = {16},
                .radii = {0.05, 0.1, 0.7}});
}

TEST_P(HardSearch, CountsPassTwoToTheThirtyOne) {
  if (device().kind == DeviceKind::sycl) GTEST_SKIP() << "too slow on SYCL's CPU device";
  if (small_asked()) GTEST_SKIP() << "it has no small size";
  const AnyArray points = coordinates(uniform_points(47'000, 3, kFloat, 15));
  const Stream small = stream().with_resource(std::make_shared<SmallResource>());
  for (const SearchMethod method : {SearchMethod::automatic, SearchMethod::brute}) {
    const NeighborIndex index(points, {}, {.method = method}, small);
    EXPECT_THAT(index.count({}, 2.0, {}, {}, small).to_vector(), Each(47'000));

    EXPECT_ERROR(index.radius({}, 2.0, {}, {}, small), MemoryError, "8836000000 bytes");
  }
}

// The gemm method filters with rounded numbers. These are the inputs on which rounding hurts most.

class HardFilter : public SearchTest {
 protected:
  [[nodiscard]] static Batch cloud(std::int64_t dimension, DType dtype = kFloat) {
    return uniform_points(sized(3000, 200), dimension, dtype, 16);
  }

  /// The radius of each query is the distance to one of its neighbours.
  void expect_filter_loses_nothing(const Batch& points, const Batch& queries,
                                   Metric metric = Metric::l2) const {
    std::vector<double> radii;
    for (const auto& row : rank_all_pairs(points, queries, metric, false)) {
      radii.push_back(row[radii.size() % 7].distance);
    }
    expect_exact({.points = points,
                  .queries = queries,
                  .ks = {3},
                  .radius_per_query = radii,
                  .metric = metric,
                  .methods = {SearchMethod::gemm}});
  }
};
ON_EVERY_DEVICE(HardFilter);

TEST_P(HardFilter, DataFarFromTheOrigin) {
  Batch points = cloud(64);
  for (double& value : points.values) value += 1000;
  for (const int queries : {19, 20})
    expect_filter_loses_nothing(points, first_rows(points, queries));
}

TEST_P(HardFilter, TightClustersFarApart) {
  for (const Metric metric : {Metric::l2, Metric::l1, Metric::linf}) {
    for (const double gap : {30.0, 300.0, 1e4, 1e9}) {
      SCOPED_TRACE(gap);
      Batch points = cloud(10, gap > 1e6 ? DType::float64 : kFloat);
      for (std::size_t i = 0; i < points.values.size(); ++i) {
        points.values[i] += gap * static_cast<double>((i / 10 % 3 * (i % 10 + 1)) % 7);
      }
      expect_filter_loses_nothing(points, first_rows(points, sized(60, 6)), metric);
    }
  }
}

// With this many points, a GPU notices the crowding and filters by differences.
TEST_P(HardFilter, TightClustersOfManyPoints) {
  for (const DType dtype : {kFloat, DType::float64}) {
    for (const double scale : {1.0, 1e-20, 1e16}) {
      SCOPED_TRACE(scale);
      Batch points = uniform_points(8400, 11, dtype, 24);
      for (std::size_t i = 0; i < points.values.size(); ++i) {
        points.values[i] += 1e4 * static_cast<double>((i / 11 % 3 * (i % 11 + 1)) % 7);
        points.values[i] *= scale;
      }
      points.values.back() = kNaN;
      Batch queries = first_rows(points, sized(150, 8));
      points.splits = {0, 50, points.rows()};
      queries.splits = {0, 3, queries.rows()};
      expect_filter_loses_nothing(points, queries);
    }
  }
}

TEST_P(HardFilter, PointsAndQueriesBeyondTheSampledRange) {
  Batch points = cloud(12);
  for (std::size_t i = 0; i < 3 * 12; ++i) points.values[i] *= 1e6;
  Batch queries = first_rows(points, 12);
  for (std::size_t i = 0; i < queries.values.size(); i += 5) queries.values[i] *= -1e4;
  expect_filter_loses_nothing(points, queries);
}

TEST_P(HardFilter, AxesOfVeryDifferentScales) {
  for (const double ratio : {0.1, 1e-12}) {
    Batch points = cloud(20, DType::float64);
    for (std::size_t i = 0; i < points.values.size(); ++i) {
      points.values[i] *= 1e100 * std::pow(ratio, i % 20);
    }
    expect_filter_loses_nothing(points, first_rows(points, 10));
  }
}

TEST_P(HardFilter, ManyAxes) {
  const std::int64_t dimension = sized(1500, 130);
  expect_filter_loses_nothing(uniform_points(sized(700, 70), dimension, kFloat, 17),
                              uniform_points(sized(40, 3), dimension, kFloat, 18));
}

TEST_P(HardFilter, MoreTiedStripsThanTheRankedRoundsTake) {
  Batch points = uniform_points(sized(40'000, 4000), 4, kFloat, 19);
  for (double& value : points.values) value = std::round(value);
  expect_exact({.points = points,
                .queries = first_rows(points, 3),
                .ks = {2, 600},
                .methods = {SearchMethod::gemm}});
}

TEST_P(HardFilter, MembersOfUnequalSizesAndPlaces) {
  Batch points = uniform_points(sized(9000, 900), 5, kFloat, 20);
  Batch queries = uniform_points(sized(600, 70), 5, kFloat, 21);
  for (Batch* batch : {&points, &queries}) {
    const std::int64_t rows = batch->rows();
    batch->splits = {0, 9, rows / 3, rows / 3, 2 * rows / 3 + 1, rows};
    for (std::int64_t i = rows / 3 * 5; i < batch->splits[4] * 5; ++i) batch->values[i] += 500;
  }
  expect_filter_loses_nothing(points, queries);
}

}  // namespace
}  // namespace voxnear::testing
