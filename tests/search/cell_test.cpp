// What is particular to the hashed grid. The tests of every method cover it too.

#include <cmath>

#include "search/fixture.h"

namespace voxnear::testing {
namespace {

class CellGrid : public SearchTest {
 protected:
  void expect_exact_by_grid(Scenario scenario) const {
    scenario.methods = {SearchMethod::grid};
    expect_exact(scenario);
  }
};

ON_EVERY_DEVICE(CellGrid);

/// Coordinate i becomes `offset + size[i % 3] * value`.
Batch stretched(Batch batch, const std::array<double, 3>& size, double offset = 0) {
  for (std::size_t i = 0; i < batch.values.size(); ++i) {
    batch.values[i] = offset + size[i % 3] * batch.values[i];
  }
  return batch;
}

TEST_P(CellGrid, FindsEveryPairAtOtherRadiiThanItsOwn) {
  for (const Metric metric : {Metric::l2, Metric::l1, Metric::linf}) {
    expect_exact_by_grid(
        {.points = stretched(uniform_points(5000, 3, DType::float32, 1), {1, 1, 1}, -0.5),
         .queries = stretched(uniform_points(300, 3, DType::float32, 2), {1.2, 1.2, 1.2}, -0.6),
         .ks = {5, 40},
         .radii = {0.05, 0, 0.02, 0.0505, 0.1, 0.2, 0.21},
         .metric = metric});
  }
  expect_ran({.gpu = {"nearest by warps, in registers", "nearest by warps, in memory",
                      "count by warps", "list by warps"}});
}

// The longer the cloud, the more cells share each bucket, and the more runs wrap round the table.
TEST_P(CellGrid, FindsNoPairTwiceWhereCellsShareBuckets) {
  for (const std::array<double, 3>& size :
       {std::array<double, 3>{300, 2, 2}, {2, 300, 2}, {0, 40, 40}}) {
    Batch points = stretched(uniform_points(1400, 3, DType::float32, 3), size);
    points.splits = {0, 1, 1, 40, 170, 400, 1400};
    expect_exact_by_grid({.points = points, .radii = {1, 2}, .options = {.exclude_self = true}});
  }
}

TEST_P(CellGrid, KeepsPointsThatLieOnTheRadiusAndOnCellWalls) {
  for (const double step : {1.0, 0.505, 0.101}) {
    Batch lattice;
    for (int i = 0; i < 1000; ++i) {
      for (const int at : {i / 100, i / 10 % 10, i % 10}) lattice.values.push_back((at - 5) * step);
    }
    expect_exact_by_grid({.points = lattice, .radii = {step, std::sqrt(2.0) * step, step / 1.01}});
  }
}

// From cells that are finer than the floats around them to squares that underflow or overflow.
TEST_P(CellGrid, IsExactAtEveryMagnitude) {
  for (const DType dtype : {DType::float32, DType::float64}) {
    const int digits = dtype == DType::float32 ? 24 : 53;
    const Batch unit = uniform_points(600, 3, dtype, 4);
    for (const int exponent : {digits - 6, digits - 2, digits - 1, digits, digits + 2}) {
      const double offset = std::ldexp(exponent % 2 == 0 ? 1 : -1, exponent) - 5;
      expect_exact_by_grid({.points = stretched(unit, {10, 10, 10}, offset), .radii = {1.3, 2}});
    }
    const double extreme = dtype == DType::float32 ? 1e22 : 1e161;
    for (const double size : {1 / extreme, extreme}) {
      const Batch points = stretched(unit, {size, size, size});
      expect_exact_by_grid({.points = points, .radii = {size / 10, 0}});
      expect_exact_by_grid({.points = points, .radii = {0}});
    }
  }
}

TEST_P(CellGrid, AgreesWithTheCpusTreeWhereQueriesAreOrdered) {
  Batch cloud = uniform_points(40000, 3, DType::float32, 5);
  for (std::size_t i = 0; i < cloud.values.size(); i += 997) cloud.values[i] = kNaN;
  const std::vector<std::int64_t> splits{0, 0, 9000, 9001, 40000};
  const std::vector<std::int64_t> query_splits{0, 100, 20000, 20000, 40000};
  const AnyArray points = coordinates(cloud);
  const AnyArray others = coordinates(uniform_points(40000, 3, DType::float32, 6));
  for (const bool self : {true, false}) {
    const auto search = [&](SearchMethod method, const Stream& on) {
      const NeighborIndex index(points, splits,
                                {.method = method, .radius = 0.04, .device = on.device()}, on);
      return index.radius(self ? QueryPoints() : others, 0.04, self ? RowSplits() : query_splits,
                          {.exclude_self = self}, on);
    };
    const RadiusResult found = search(SearchMethod::grid, watched());
    stream().synchronize();
    const RadiusResult expected = search(SearchMethod::tree, Stream());
    EXPECT_TRUE(found.row_splits.to_vector() == expected.row_splits.to_vector());
    EXPECT_TRUE(integers_of(found.indices) == integers_of(expected.indices));
    EXPECT_TRUE(reals_of(found.distances) == reals_of(expected.distances));
  }
  expect_ran(
      {.cpu = {"grid", "ordered queries"}, .gpu = {"grid", "ordered queries", "count by threads"}});
}

TEST_P(CellGrid, TakesMemoryForItsPointsAndNotForTheirSpace) {
  constexpr std::int64_t kRows = 10000;
  const AnyArray points =
      coordinates(stretched(uniform_points(kRows, 3, DType::float32, 7), {1e4, 1e4, 1e4}));
  const IndexOptions options{.method = SearchMethod::grid, .radius = 0.01};
  const NeighborIndex index(points, {}, options, watched());
  EXPECT_LE(resource->live_bytes(), 37 * kRows);
  EXPECT_EQ(index.radius(points, 0.01, {}, {}, watched()).indices.size(), kRows);
  EXPECT_LE(resource->peak_bytes(), 100 * kRows);
  expect_survives_every_allocation_failure(stream(), [&](const Stream& failing) {
    static_cast<void>(
        NeighborIndex(points, {}, options, failing).radius(points, 0.01, {}, {}, failing));
  });
}

}  // namespace
}  // namespace voxnear::testing
