// The BVH on inputs large enough for several levels, ordered queries and packets. The reference
// is too slow for these, so the answer is that of brute force on the CPU, which is held to it.

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>

#include "search/fixture.h"

namespace voxnear::testing {
namespace {

// More points than two levels of nodes cover.
constexpr std::int64_t kDeep = 33'000;

RowSplits splits_of(const Batch& batch) {
  return batch.splits.empty() ? RowSplits() : RowSplits(batch.splits);
}

// Members that start anywhere in a leaf, with an empty one and a tiny one.
Batch in_members(Batch batch, unsigned seed) {
  std::mt19937 random(seed);
  batch.splits = {0, 0, 3};
  for (int member = 1; member < 32; ++member) {
    batch.splits.push_back(member * batch.rows() / 32 + static_cast<std::int64_t>(random() % 100));
  }
  batch.splits.push_back(batch.rows());
  return batch;
}

Batch with_bad_rows(Batch batch) {
  for (std::size_t i = 5; i < batch.values.size(); i += 101) {
    batch.values[i] = i % 2 == 0 ? kNaN : -kInfinity;
  }
  return batch;
}

// Coordinates in steps of 1 / `steps`, which makes duplicates and ties.
Batch on_lattice(Batch batch, int steps) {
  for (double& value : batch.values) value = std::floor(value * steps) / steps;
  return batch;
}

void expect_same_bytes(const AnyArray& found, const AnyArray& expected, const char* what) {
  ASSERT_EQ(found.shape(), expected.shape()) << what;
  if (expected.empty()) return;
  const AnyArray host = AnyArray::copy_of(found, Device::cpu());
  EXPECT_EQ(std::memcmp(host.data(), expected.data(), expected.bytes()), 0) << what << " differ";
}

class Tree : public SearchTest {
 protected:
  // Enough queries for packets. Only CUDA needs all of them, and the others may be emulated.
  static std::int64_t many() {
    return device().kind == DeviceKind::cuda ? kDeep : sized(kDeep, 4200);
  }

  // The radius that holds as many neighbours with `many()` points as this one does with the most.
  static double scaled(double radius) { return radius * std::cbrt(1.0 * kDeep / many()); }
  void expect_as_brute_force(const Scenario& scenario) const {
    const Batch& asked = scenario.queries ? *scenario.queries : scenario.points;
    const AnyArray points = coordinates(scenario.points);
    const AnyArray queries = coordinates(asked);
    stream().synchronize();
    const AnyArray host_queries = AnyArray::copy_of(queries, Device::cpu());
    const NeighborIndex tree(points, splits_of(scenario.points),
                             {scenario.metric, SearchMethod::tree}, watched());
    const NeighborIndex brute(AnyArray::copy_of(points, Device::cpu()), splits_of(scenario.points),
                              {scenario.metric, SearchMethod::brute});
    const RowSplits splits = scenario.queries ? splits_of(asked) : RowSplits();
    // Makes one search of each index.
    const auto both = [&](const auto& search) {
      auto found = search(tree, scenario.queries ? QueryPoints(queries) : QueryPoints(), watched());
      stream().synchronize();
      return std::pair(
          found,
          search(brute, scenario.queries ? QueryPoints(host_queries) : QueryPoints(), Stream()));
    };
    const auto expect_same_neighbors = [](const auto& results) {
      expect_same_bytes(results.first.indices, results.second.indices, "indices");
      expect_same_bytes(results.first.distances, results.second.distances, "distances");
    };

    for (const std::int64_t k : scenario.ks) {
      SCOPED_TRACE("k = " + std::to_string(k));
      expect_same_neighbors(both([&](const auto& index, const auto& at, const Stream& on) {
        return index.knn(at, k, splits, scenario.options, on);
      }));
    }
    std::vector<Radius> radii(scenario.radii.begin(), scenario.radii.end());
    if (!scenario.radius_per_query.empty()) radii.emplace_back(AnyView(scenario.radius_per_query));
    for (const Radius& radius : radii) {
      const auto counts = both([&](const auto& index, const auto& at, const Stream& on) {
        return index.count(at, radius, splits, scenario.options, on);
      });
      expect_same_bytes(counts.first, counts.second, "counts");
      expect_same_neighbors(both([&](const auto& index, const auto& at, const Stream& on) {
        return index.radius(at, radius, splits, scenario.options, on);
      }));
      const auto hybrid = both([&](const auto& index, const auto& at, const Stream& on) {
        return index.hybrid(at, radius, scenario.ks.back(), splits, scenario.options, on);
      });
      expect_same_neighbors(hybrid);
      expect_same_bytes(hybrid.first.counts, hybrid.second.counts, "hybrid counts");
    }
  }
};
ON_EVERY_DEVICE(Tree);

TEST_P(Tree, IsExactInBatchesAtEachSizeOfShortlist) {
  expect_as_brute_force(
      {.points = in_members(with_bad_rows(uniform_points(many(), 3, DType::float32, 1)), 1),
       .queries = in_members(with_bad_rows(uniform_points(many() + 7, 3, DType::float32, 2)), 2),
       .ks = {1, 2, 8, 9, 17, 32, 33, 64, 256, 16},
       .radii = {scaled(0.15)}});
  expect_ran({.cpu = {"ordered queries", "closest in packets", "nearest in bundles",
                      "visit in bundles", "list in bundles"},
              .gpu = {"ordered queries", "nearest in packets, top 1", "nearest in packets, top 8",
                      "nearest in packets, in rounds", "visit in packets", "list in packets"},
              .cuda = {"nearest in packets, top 16", "nearest in packets, top 32"}});
}

TEST_P(Tree, IsExactInFloat64FarFromTheOrigin) {
  Batch points = in_members(with_bad_rows(uniform_points(many(), 3, DType::float64, 3)), 3);
  for (double& value : points.values) value += 5e6;
  expect_as_brute_force({.points = points,
                         .ks = {1, 3, 16, 20, 40},
                         .radii = {scaled(0.1)},
                         .options = {.index_dtype = DType::int64}});
  expect_ran({.cpu = {"closest in packets", "nearest in bundles"},
              .gpu = {"nearest in packets, top 1", "nearest in packets, top 8",
                      "nearest in packets, in rounds", "list in packets"},
              .cuda = {"nearest in packets, top 16", "nearest in packets, top 32"}});
}

TEST_P(Tree, BreaksTiesByRowInEachMetricAndLeavesOutOnlyTheQuery) {
  for (const Metric metric : {Metric::l2, Metric::l1, Metric::linf}) {
    const std::int64_t dimension = metric == Metric::l1 ? 2 : 3;
    const Batch points = on_lattice(uniform_points(many(), dimension, DType::float32, 4), 16);
    expect_as_brute_force({.points = in_members(with_bad_rows(points), 4),
                           .ks = {1, 12, 50},
                           .radii = {0.0625},
                           .metric = metric,
                           .options = {.exclude_self = true}});
  }
  expect_ran(
      {.cpu = {"nearest in bundles"}, .gpu = {"nearest in packets, top 8", "visit in packets"}});
}

TEST_P(Tree, FindsTheClosestPointToQueriesOffALatticeInAPlane) {
  Batch points = in_members(on_lattice(uniform_points(many(), 3, DType::float32, 13), 32), 13);
  for (std::size_t i = 2; i < points.values.size(); i += 3) points.values[i] = 0;
  expect_as_brute_force(
      {.points = with_bad_rows(points),
       .queries = in_members(on_lattice(uniform_points(many(), 3, DType::float32, 14), 64), 14),
       .ks = {1},
       .radii = {0.125}});
  expect_ran({.cpu = {"closest in packets"}, .gpu = {"nearest in packets, top 1"}});
}

TEST_P(Tree, FindsTheClosestAmongTiesInEachMetricAndWithinARadius) {
  for (const Metric metric : {Metric::l2, Metric::l1, Metric::linf}) {
    const DType dtype = metric == Metric::l1 ? DType::float64 : DType::float32;
    const auto drawn = [&](unsigned seed) {
      return in_members(with_bad_rows(on_lattice(uniform_points(many(), 3, dtype, seed), 12)),
                        seed);
    };
    expect_as_brute_force({.points = drawn(12),
                           .queries = drawn(13),
                           .ks = {1},
                           .radii = {0, 0.1},
                           .metric = metric});
  }
  expect_ran({.cpu = {"closest in packets"}, .gpu = {"nearest in packets, top 1"}});
}

TEST_P(Tree, GivesEachQueryItsOwnRadius) {
  std::vector<double> radii = uniform_points(many(), 1, DType::float64, 5).values;
  for (double& radius : radii) radius *= 0.1;
  for (std::int64_t i = 0; i + 1 < many(); i += 997) {
    radii[i] = kInfinity;
    radii[i + 1] = -0.0;
  }
  expect_as_brute_force({.points = in_members(uniform_points(many(), 3, DType::float32, 6), 6),
                         .ks = {5},
                         .radius_per_query = radii});
  expect_ran({.cpu = {"list in bundles"}, .gpu = {"visit in packets", "list in packets"}});
}

// A dense corner gives a packet rows that fill its pool several times, and some too long for it.
TEST_P(Tree, ListsRowsOfVeryDifferentLengthsSortedOrNot) {
  Batch points = uniform_points(many(), 2, DType::float32, 12);
  for (double& value : points.values) value *= value;
  const double radius = std::sqrt(16.0 / many());
  expect_as_brute_force(
      {.points = points, .ks = {3}, .radii = {radius}, .options = {.return_distances = false}});

  const NeighborIndex index(coordinates(points), {}, {.method = SearchMethod::tree}, watched());
  const RadiusResult unsorted = index.radius({}, radius, {}, {.sort = false}, watched());
  const RadiusResult sorted = index.radius({}, radius, {}, {}, watched());
  stream().synchronize();
  const std::vector<std::int64_t> splits = unsorted.row_splits.to_vector();
  const auto by_index = [&](const RadiusResult& result) {
    std::vector<std::pair<std::int64_t, double>> pairs;
    std::ranges::transform(
        integers_of(result.indices), reals_of(result.distances), std::back_inserter(pairs),
        [](std::int64_t row, double distance) { return std::pair(row, distance); });
    for (std::size_t q = 0; q + 1 < splits.size(); ++q)
      std::sort(pairs.begin() + splits[q], pairs.begin() + splits[q + 1]);
    return pairs;
  };
  EXPECT_TRUE(by_index(unsorted) == by_index(sorted));
  EXPECT_NE(std::ranges::adjacent_find(splits, [](auto a, auto b) { return b - a > 200; }),
            splits.end());
  expect_ran({.cpu = {"list in bundles"}, .gpu = {"list in packets"}});
}

// More clusters than there are samples, so that some points lie outside every frame.
TEST_P(Tree, IsExactAmongClustersOfEveryScaleWithOutliersAndDuplicates) {
  const auto clustered = [](std::int64_t rows, unsigned seed) {
    Batch batch = uniform_points(rows, 3, DType::float32, seed);
    for (std::int64_t i = 0; i < 3 * rows; ++i) {
      const int cluster = static_cast<int>(i / 3 % 24);
      batch.values[i] = cluster == 0 ? 0 : std::ldexp(batch.values[i] - 2, 10 * cluster - 125);
    }
    return batch;
  };
  expect_as_brute_force(
      {.points = clustered(3000, 7), .queries = clustered(many(), 8), .ks = {4, 1}, .radii = {0}});
  expect_ran({.cpu = {"ordered queries"}, .gpu = {"ordered queries", "nearest in packets, top 8"}});
}

TEST_P(Tree, IsExactForQueriesThatAreSparseOrFarAway) {
  Batch queries = uniform_points(300, 3, DType::float32, 9);
  for (std::size_t i = 0; i < queries.values.size(); i += 7) queries.values[i] *= 1000;
  expect_as_brute_force({.points = uniform_points(kDeep, 3, DType::float32, 10),
                         .queries = queries,
                         .ks = {1, 33, 100, 400, 32},
                         .radii = {0.05, 0.1, 0.2}});
  expect_ran({.cpu = {"closest in packets", "nearest in bundles"},
              .gpu = {"nearest by warps, in registers", "nearest by warps, in memory",
                      "visit by warps", "list by warps"}});
}

// Members start inside subtrees, and the radii take some subtrees whole, others in part, or all.
TEST_P(Tree, CountsSubtreesThatLieWhollyWithinTheRadius) {
  Batch points = with_bad_rows(uniform_points(many(), 2, DType::float32, 15));
  points.splits = {0, 700, 700, many()};
  const AnyArray own = coordinates(points);
  stream().synchronize();
  const AnyArray on_host = AnyArray::copy_of(own, Device::cpu());
  const std::vector<std::int64_t> few{0, 10, 20, 300};
  for (const Metric metric : {Metric::l2, Metric::linf}) {
    const NeighborIndex tree(own, points.splits, {metric, SearchMethod::tree}, watched());
    const NeighborIndex brute(on_host, points.splits, {metric, SearchMethod::brute});
    for (const double radius : {0.8, kInfinity}) {
      EXPECT_TRUE(tree.count({}, radius, {}, {.exclude_self = true}, watched()).to_vector() ==
                  brute.count({}, radius, {}, {.exclude_self = true}).to_vector());
      EXPECT_EQ(tree.count(own.slice(0, 300), radius, few, {}, watched()).to_vector(),
                brute.count(on_host.slice(0, 300), radius, few).to_vector());
    }
  }
  expect_ran({.cpu = {"visit in bundles"}, .gpu = {"visit in packets", "visit by warps"}});
}

TEST_P(Tree, FindsTheLowestRowsAmongIdenticalPoints) {
  // Comparing all pairs would not end within the test's time.
  const std::int64_t rows = device().kind == DeviceKind::sycl ? many() : 1'000'000;
  const NeighborIndex index(to_device(std::vector<float>(3 * rows, 0.5F), 3), {},
                            {.method = SearchMethod::tree}, stream());
  const std::vector<std::int64_t> found = integers_of(index.knn({}, 3, {}, {}, stream()).indices);
  std::int64_t wrong = 0;
  for (std::int64_t i = 0; i < 3 * rows; ++i) wrong += found[i] != i % 3;
  EXPECT_EQ(wrong, 0);
}

/// The CPU's walks change course within a thread, and only the calling thread's routes are logged.
class TreeOnOneThread : public Tree {
 protected:
  TreeOnOneThread() { set_num_threads(1); }
  ~TreeOnOneThread() override { set_num_threads(0); }
};

INSTANTIATE_TEST_SUITE_P(, TreeOnOneThread, ::testing::Values(all_targets()[0]),
                         ::testing::PrintToStringParamName());

TEST_P(TreeOnOneThread, LeavesPacketsForTheClosestPointOnlyWhereQueriesAreSparse) {
  const Batch points = uniform_points(3 * kDeep, 3, DType::float32, 16);
  const detail::search::RouteLog log;
  NeighborIndex(coordinates(points)).knn({}, 1);
  EXPECT_FALSE(log.names().contains("closest without packets"));
  expect_as_brute_force({.points = points,
                         .queries = with_bad_rows(uniform_points(700, 3, DType::float32, 17)),
                         .ks = {1},
                         .radii = {0.01}});
  EXPECT_TRUE(log.names().contains("closest without packets"));
}

// The members change, some rows are not finite, and on the lattice the last neighbours tie.
TEST_P(TreeOnOneThread, FollowsTheLastNeighborsOfQueriesAwayFromThePoints) {
  for (const DType dtype : {DType::float32, DType::float64}) {
    Batch points = with_bad_rows(uniform_points(6000, 3, dtype, 19));
    Batch queries = with_bad_rows(uniform_points(1500, 3, dtype, 20));
    for (std::size_t i = 0; i < queries.values.size(); i += 3) queries.values[i] += 2;
    points.splits = {0, 5, 5, 2500, 6000};
    queries.splits = {0, 100, 200, 700, 1500};
    for (const Metric metric : {Metric::l2, Metric::l1, Metric::linf}) {
      const detail::search::RouteLog log;
      expect_as_brute_force({.points = metric == Metric::l1 ? on_lattice(points, 16) : points,
                             .queries = queries,
                             .ks = {1, 300, 8},
                             .radii = {1.2},
                             .metric = metric});
      EXPECT_TRUE(log.names().contains("radius from the last neighbours"));
    }
  }
}

// Equal points meet across members and with radii of their own, and some sites have fewer than k.
TEST_P(TreeOnOneThread, ReusesTheAnswerOfAnEqualQueryOnlyWhereItIsTheSame) {
  Batch points = on_lattice(uniform_points(2000, 2, DType::float32, 18), 3);
  std::fill_n(points.values.begin(), 2 * 300, 0.0);
  points.splits = {0, 100, 300, 360, 2000};
  std::vector<double> radii(2000, 0.0);
  for (std::size_t i = 0; i < radii.size(); i += 3) radii[i] = 0.4;
  for (const bool exclude_self : {false, true}) {
    const detail::search::RouteLog log;
    expect_as_brute_force({.points = points,
                           .ks = {2, 8},
                           .radius_per_query = radii,
                           .options = {.exclude_self = exclude_self}});
    EXPECT_TRUE(log.names().contains("repeated query"));
  }
}

TEST_P(Tree, NeverWaitsAndLaunchesNoMoreForMoreMembers) {
  const AnyArray points = coordinates(uniform_points(4000, 3, DType::float32, 11));
  const auto work_for = [&](std::int64_t members) {
    std::vector<std::int64_t> splits;
    for (std::int64_t member = 0; member <= members; ++member)
      splits.push_back(member * 4000 / members);
    return count_work([&] {
      const NeighborIndex index(points, splits, {.method = SearchMethod::tree}, stream());
      index.knn(points, 4, splits, {}, stream());
    });
  };
  EXPECT_EQ(work_for(2).waits, 0);
  EXPECT_EQ(work_for(2000).launches, work_for(2).launches);
}

}  // namespace
}  // namespace voxnear::testing
