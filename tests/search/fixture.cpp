#include "search/fixture.h"

#include <algorithm>
#include <numeric>
#include <random>

namespace voxnear::testing {
namespace {

template <class To, class From>
std::vector<To> converted(const std::vector<From>& values) {
  return {values.begin(), values.end()};
}

RowSplits splits_of(const Batch& batch) {
  return batch.splits.empty() ? RowSplits() : RowSplits(batch.splits);
}

template <class T>
void expect_same(const std::vector<T>& found, const std::vector<T>& expected, const char* what) {
  ASSERT_EQ(found.size(), expected.size()) << what;
  const auto [at, wanted] = std::ranges::mismatch(found, expected);
  if (at == found.end()) return;
  ADD_FAILURE() << what << " differ first at " << at - found.begin() << ": " << *at << ", not "
                << *wanted;
}

void expect_neighbors(const Answer& found, const Answer& expected, const SearchOptions& options) {
  expect_same(found.indices, expected.indices, "indices");
  if (options.return_distances) expect_same(found.distances, expected.distances, "distances");
}

Answer answer_of(const AnyArray& indices, const AnyArray& distances, const SearchOptions& options) {
  EXPECT_EQ(indices.dtype(), options.index_dtype);
  EXPECT_EQ(distances.shape(), options.return_distances ? indices.shape() : Shape(0));
  return {integers_of(indices), reals_of(distances), {}};
}

/// Puts each row in the order of its indices, for comparing rows whose order is unspecified.
void order_rows_by_index(Answer& answer) {
  std::vector<std::size_t> order(answer.indices.size());
  std::iota(order.begin(), order.end(), 0);
  auto row = order.begin();
  for (const std::int64_t count : answer.counts) {
    std::sort(row, row + count,
              [&](auto a, auto b) { return answer.indices[a] < answer.indices[b]; });
    row += count;
  }
  const Answer before = answer;
  for (std::size_t i = 0; i < order.size(); ++i) {
    answer.indices[i] = before.indices[order[i]];
    if (!answer.distances.empty()) answer.distances[i] = before.distances[order[i]];
  }
}

void expect_pairs(const RadiusResult& result, Answer expected, const SearchOptions& options) {
  std::vector<std::int64_t> splits{0};
  for (const std::int64_t count : expected.counts) splits.push_back(splits.back() + count);
  expect_same(result.row_splits.to_vector(), splits, "row splits");
  Answer found = answer_of(result.indices, result.distances, options);
  if (!options.sort && found.indices.size() == expected.indices.size()) {
    found.counts = expected.counts;
    order_rows_by_index(found);
    order_rows_by_index(expected);
  }
  expect_neighbors(found, expected, options);
}

/// The route that shows that a method ran, or null if it need not apply.
const char* route_for(SearchMethod method, const Scenario& scenario, Device device) {
  const std::int64_t dimension = scenario.points.dimension;
  if (scenario.points.rows() == 0 || (scenario.queries && scenario.queries->rows() == 0)) {
    return nullptr;
  }
  switch (method) {
    case SearchMethod::tree:
      if (dimension <= 3) return "bvh";
      return dimension <= 40 ? "k-d tree" : nullptr;
    case SearchMethod::grid:
      return dimension <= 3 && !scenario.radii.empty() ? "grid" : nullptr;
    case SearchMethod::gemm:
      return scenario.metric == Metric::l2 || !device.is_cpu() ? "gemm" : nullptr;
    case SearchMethod::brute:
      return "brute";
    default:
      return nullptr;
  }
}

/// One index and its queries.
struct Trial {
  void knn(std::int64_t k) const {
    SCOPED_TRACE("kNN, k = " + std::to_string(k));
    const KnnResult result = index.knn(queries, k, splits, options, stream);
    EXPECT_EQ(result.indices.shape(), Shape({std::ssize(ranking), k}));
    expect_neighbors(answer_of(result.indices, result.distances, options), expected(k, {}),
                     options);
  }

  void within(const Radius& radius, const std::vector<double>& radii,
              const std::vector<std::int64_t>& ks) const {
    const Answer all = expected(0, radii);
    expect_same(index.count(queries, radius, splits, options, stream).to_vector(), all.counts,
                "counts");
    expect_pairs(index.radius(queries, radius, splits, options, stream), all, options);
    for (const std::int64_t k : ks) {
      SCOPED_TRACE("hybrid, k = " + std::to_string(k));
      const HybridResult result = index.hybrid(queries, radius, k, splits, options, stream);
      const Answer nearest = expected(k, radii);
      expect_neighbors(answer_of(result.indices, result.distances, options), nearest, options);
      expect_same(result.counts.to_vector(), nearest.counts, "counts");
    }
  }

  [[nodiscard]] Answer expected(std::int64_t k, const std::vector<double>& radii) const {
    return expected_answer(ranking, k, radii, index.points().dtype(), options.squared);
  }

  NeighborIndex index;
  QueryPoints queries;
  RowSplits splits;
  SearchOptions options;
  Stream stream;
  const Ranking& ranking;
};

}  // namespace

Batch uniform_points(std::int64_t rows, std::int64_t dimension, DType dtype, unsigned seed) {
  std::mt19937 random(seed);
  Batch batch{std::vector<double>(rows * dimension), dimension, dtype};
  for (double& value : batch.values) value = std::uniform_real_distribution()(random);
  return batch;
}

const char* name_of(SearchMethod method) {
  return std::array{"auto", "tree", "grid", "brute", "gemm"}[static_cast<std::size_t>(method)];
}

std::vector<std::int64_t> integers_of(const AnyArray& array) {
  if (array.dtype() == DType::int64) return array.as<std::int64_t>().to_vector();
  return converted<std::int64_t>(array.as<std::int32_t>().to_vector());
}

std::vector<double> reals_of(const AnyArray& array) {
  if (array.empty()) return {};
  if (array.dtype() == DType::float64) return array.as<double>().to_vector();
  return converted<double>(array.as<float>().to_vector());
}

AnyArray SearchTest::coordinates(const Batch& batch) const {
  if (batch.dtype == DType::float64) return to_device(batch.values, batch.dimension);
  return to_device(converted<float>(batch.values), batch.dimension);
}

void SearchTest::expect_exact(const Scenario& scenario) const {
  const Batch& asked = scenario.queries ? *scenario.queries : scenario.points;
  const Ranking ranking =
      rank_all_pairs(scenario.points, asked, scenario.metric, scenario.options.exclude_self);
  const AnyArray points = coordinates(scenario.points);
  const AnyArray queries = coordinates(asked);
  const AnyArray radii = to_device(scenario.radius_per_query);
  for (const SearchMethod method : scenario.methods) {
    SCOPED_TRACE(name_of(method));
    const detail::search::RouteLog log;
    IndexOptions options{scenario.metric, method};
    if (!scenario.radii.empty()) options.radius = scenario.radii.front();
    const Trial trial{NeighborIndex(points, splits_of(scenario.points), options, watched()),
                      scenario.queries ? QueryPoints(queries) : QueryPoints(),
                      scenario.queries ? splits_of(asked) : RowSplits(),
                      scenario.options,
                      watched(),
                      ranking};
    for (const std::int64_t k : scenario.ks) trial.knn(k);
    for (const double radius : scenario.radii) {
      SCOPED_TRACE("radius " + ::testing::PrintToString(radius));
      trial.within(radius, std::vector(ranking.size(), radius), scenario.ks);
    }
    if (!radii.empty()) {
      SCOPED_TRACE("a radius for each query");
      trial.within(radii, scenario.radius_per_query, scenario.ks);
    }
    if (const char* route = route_for(method, scenario, device())) {
      EXPECT_THAT(log.names(), ::testing::Contains(route));
    }
  }
}

void SearchTest::expect_ran(const Routes& routes) const {
  EXPECT_THAT(log_.names(), ::testing::IsSupersetOf(device().is_cpu() ? routes.cpu : routes.gpu));
  if (device().kind == DeviceKind::cuda) {
    EXPECT_THAT(log_.names(), ::testing::IsSupersetOf(routes.cuda));
  }
}

}  // namespace voxnear::testing
