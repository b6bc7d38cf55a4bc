// Every method against the reference, on seeded random cases.

#include <algorithm>
#include <cmath>
#include <random>

#include "search/fixture.h"

namespace voxnear::testing {
namespace {

using Exact = SearchTest;
ON_EVERY_DEVICE(Exact);

class Dice {
 public:
  explicit Dice(unsigned seed) : random_(seed) {}

  std::int64_t below(std::int64_t end) { return static_cast<std::int64_t>(random_() % end); }
  bool one_in(int n) { return below(n) == 0; }

  /// Sometimes on a coarse lattice, for ties, and sometimes with rows that are not finite.
  Batch batch(std::int64_t rows, std::int64_t dimension, DType dtype, std::int64_t members,
              bool lattice) {
    Batch batch = uniform_points(rows, dimension, dtype, random_());
    for (double& value : batch.values) value = lattice ? std::round(4 * value) / 4 : value;
    for (const double bad : {kNaN, kInfinity, -kInfinity}) {
      if (one_in(2)) batch.values[below(rows * dimension)] = bad;
    }
    if (members == 1) return batch;
    batch.splits = {0, rows};
    while (std::ssize(batch.splits) <= members) {
      batch.splits.push_back(one_in(4) ? batch.splits.back() : below(rows));
    }
    std::ranges::sort(batch.splits);
    return batch;
  }

 private:
  std::mt19937 random_;
};

Scenario random_scenario(std::int64_t dimension, DType dtype, Metric metric, unsigned seed,
                         std::int64_t size) {
  Dice dice(seed);
  const std::int64_t members = dice.one_in(2) ? 1 : 2 + dice.below(6);
  const bool lattice = dice.one_in(3);
  Scenario scenario{dice.batch(size + dice.below(2 * size), dimension, dtype, members, lattice)};
  scenario.metric = metric;
  SearchOptions& options = scenario.options;
  if (dice.one_in(3)) {
    options.exclude_self = dice.one_in(2);
  } else {
    scenario.queries = dice.batch(1 + dice.below(size), dimension, dtype, members, lattice);
  }
  options.squared = dice.one_in(3);
  options.return_distances = !dice.one_in(4);
  options.sort = !dice.one_in(4);
  options.index_dtype = dice.one_in(3) ? DType::int64 : DType::int32;
  if (dice.one_in(4)) options.scratch_bytes = 20'000;
  scenario.ks = {1 + dice.below(32), 33 + dice.below(60)};

  // Radii are distances that occur, so that some points lie exactly on the border.
  const Batch& queries = scenario.queries ? *scenario.queries : scenario.points;
  for (const auto& row : rank_all_pairs(scenario.points, queries, metric, false)) {
    const std::int64_t rank = dice.below(40);
    scenario.radius_per_query.push_back(rank < std::ssize(row) ? row[rank].distance : 0.25);
  }
  scenario.radii = {scenario.radius_per_query.front()};
  return scenario;
}

class ExactInDimensions : public SearchTest {
 protected:
  void expect_exact_in(std::initializer_list<std::int64_t> dimensions, DType dtype,
                       const std::vector<SearchMethod>& methods) const {
    for (const std::int64_t dimension : dimensions) {
      for (const Metric metric : {Metric::l2, Metric::l1, Metric::linf}) {
        const auto seed = static_cast<unsigned>(100 * dimension + 10 * size_of(dtype)) +
                          static_cast<unsigned>(metric);
        SCOPED_TRACE("d = " + std::to_string(dimension) + ", seed " + std::to_string(seed));
        Scenario scenario = random_scenario(dimension, dtype, metric, seed, sized(300, 40));
        scenario.methods = methods;
        expect_exact(scenario);
      }
    }
  }
};
ON_EVERY_DEVICE(ExactInDimensions);

const std::vector kAnyDimension{SearchMethod::tree, SearchMethod::brute, SearchMethod::gemm};

TEST_P(ExactInDimensions, LowFloat32) { expect_exact_in({1, 2, 3}, DType::float32, kEveryMethod); }
TEST_P(ExactInDimensions, LowFloat64) { expect_exact_in({1, 2, 3}, DType::float64, kEveryMethod); }

TEST_P(ExactInDimensions, HighFloat32) {
  expect_exact_in({4, 8, 9, 31, sized(150, 34)}, DType::float32, kAnyDimension);
}

TEST_P(ExactInDimensions, HighFloat64) {
  expect_exact_in({7, 16, sized(64, 17)}, DType::float64, kAnyDimension);
}

TEST_P(Exact, EveryMethodFallsBackInFiveDimensions) {
  expect_exact(random_scenario(5, DType::float32, Metric::l2, 1, 50));
}

TEST_P(Exact, InATreeOfFourLevelsAboveThreeDimensions) {
  for (const bool lattice : {false, true}) {
    Dice dice(7);
    Batch points = dice.batch(40'000, 4, DType::float32, 1, lattice);
    Batch queries = dice.batch(600, 4, DType::float32, 1, lattice);
    points.splits = {0, 1, 1, 45, 1070, 40'000};
    queries.splits = {0, 100, 200, 300, 580, 600};
    expect_exact({.points = points,
                  .queries = queries,
                  .ks = {7, 70},
                  .radii = {0.1},
                  .methods = {SearchMethod::tree}});
  }
}

TEST_P(Exact, WithEnoughQueriesToOrderThemAboveThreeDimensions) {
  Dice dice(8);
  const std::int64_t rows = device().kind == DeviceKind::cuda ? 33'000 : 600;
  Batch points = dice.batch(400, 5, DType::float64, 1, false);
  Batch queries = dice.batch(rows, 5, DType::float64, 1, false);
  points.splits = {0, 0, 3, 70, 70, 400};
  queries.splits = {0, 5, 100, 200, 300, rows};
  expect_exact({.points = points,
                .queries = queries,
                .ks = {2},
                .radii = {0.2},
                .methods = {SearchMethod::tree}});
  expect_ran({.gpu = {"ordered queries"}});
}

TEST_P(Exact, AtEachSizeOfKWhereTheListChanges) {
  expect_exact({.points = uniform_points(400, 3, DType::float32, 1),
                .queries = uniform_points(40, 3, DType::float32, 2),
                .ks = {1, 2, 8, 9, 16, 17, 32, 33, 64, 65, 129, 399, 400, 401}});
}

TEST_P(Exact, WithRadiusZeroAndInfinity) {
  Batch points = uniform_points(150, 3, DType::float32, 3);
  std::copy_n(points.values.begin(), 30, points.values.end() - 30);
  points.values[100] = kNaN;
  expect_exact({.points = points, .ks = {4}, .radii = {0, kInfinity, -0.0, 1e300}});
  expect_exact({.points = points, .ks = {4}, .radii = {kInfinity, 0}});
}

TEST_P(Exact, WhereSOverflowsOrUnderflows) {
  for (const std::int64_t dimension : {3, 12}) {
    for (const double scale : {1e-42, 1e-22, 3e19, 6e38}) {
      SCOPED_TRACE(scale);
      Batch points = uniform_points(sized(120, 36), dimension, DType::float32, 4);
      for (double& value : points.values) value = (value - 0.5) * scale;
      expect_exact({.points = points, .ks = {5, points.rows()}, .radii = {0.4 * scale, kInfinity}});
    }
  }
}

TEST_P(Exact, WithOnlyRowsThatAreNotFinite) {
  for (const Metric metric : {Metric::l2, Metric::linf}) {
    expect_exact({.points = {std::vector(120, kNaN)},
                  .queries = uniform_points(5, 3, DType::float32, 5),
                  .ks = {2},
                  .radii = {1, kInfinity},
                  .metric = metric});
  }
}

TEST_P(Exact, WithManyTinyMembers) {
  const std::int64_t members = sized(2000, 200);
  for (const std::int64_t dimension : {3, 10}) {
    Batch points = uniform_points(members / 4 * 6, dimension, DType::float32, 6);
    for (std::int64_t member = 0; member <= members; ++member) {
      points.splits.push_back(member / 4 * 6 + member % 4 / 2);
    }
    expect_exact({.points = points, .ks = {3}, .radii = {0.7}, .options = {.exclude_self = true}});
  }
}

}  // namespace
}  // namespace voxnear::testing
