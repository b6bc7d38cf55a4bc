// The table "How auto chooses" of docs/search.md, on both sides of each threshold.

#include <cmath>

#include "search/fixture.h"

namespace voxnear::testing {
namespace {

class Auto : public SearchTest {
 protected:
  /// The method that answers one query among uniform points: kNN, or a count at the hint.
  [[nodiscard]] std::string chosen(std::int64_t rows, std::int64_t dimension,
                                   const IndexOptions& options = {}) const {
    return chosen(uniform_points(rows, dimension, DType::float32, 1), options);
  }

  [[nodiscard]] std::string chosen(const Batch& batch, const IndexOptions& options = {}) const {
    const AnyArray points = coordinates(batch);
    const NeighborIndex index(points, {}, options, stream());
    const detail::search::RouteLog log;
    if (options.radius) {
      index.count(points.slice(0, 1), *options.radius, {}, {}, stream());
    } else {
      index.knn(points.slice(0, 1), 2, {}, {}, stream());
    }
    std::string methods;
    for (const char* method : {"bvh", "k-d tree", "grid", "brute", "gemm"}) {
      if (log.names().contains(method)) methods += method;
    }
    return methods;
  }
};
ON_EVERY_DEVICE(Auto);

TEST_P(Auto, TakesTheTreeOnceBruteForceCostsMore) {
  const std::int64_t threshold = device().is_cpu() ? 48 : 4000;
  EXPECT_EQ(chosen(threshold - 1, 3), "brute");
  EXPECT_EQ(chosen(threshold, 3), "bvh");
}

TEST_P(Auto, TakesTheGridOnlyOnAGpuAtItsOwnRadius) {
  EXPECT_EQ(chosen(5000, 3, {.radius = 0.1}), device().is_cpu() ? "bvh" : "grid");
}

TEST_P(Auto, TakesTheKdTreeInAFewMoreDimensions) {
  EXPECT_EQ(chosen(32'767, 4), device().is_cpu() ? "k-d tree" : "gemm");
  EXPECT_EQ(chosen(32'768, 4), "k-d tree");
  EXPECT_EQ(chosen(32'768, 7), device().is_cpu() ? "k-d tree" : "gemm");
  EXPECT_EQ(chosen(65'536, 8), "k-d tree");
  EXPECT_EQ(chosen(131'072, 9), device().is_cpu() ? "k-d tree" : "gemm");
  EXPECT_EQ(chosen(2048, 12), device().is_cpu() ? "k-d tree" : "gemm");
}

TEST_P(Auto, TakesGemmAmongManyPointsOfManyDimensions) {
  EXPECT_EQ(chosen(2047, 13), "brute");
  EXPECT_EQ(chosen(2048, 13), "gemm");
  EXPECT_EQ(chosen(2048, 13, {.metric = Metric::l1}), device().is_cpu() ? "brute" : "gemm");
}

TEST_P(Auto, TakesTheKdTreeForPointsThatFillFewOfTheirManyDimensions) {
  for (const std::int64_t dimension : {13, 40, 41}) {
    const Batch places = uniform_points(3000, 3, DType::float32, 2);
    Batch bent{.values = {}, .dimension = dimension};
    for (std::int64_t row = 0; row < places.rows(); ++row) {
      const double* at = &places.values[3 * row];
      for (std::int64_t axis = 0; axis < dimension; ++axis) {
        bent.values.push_back(std::sin(at[axis % 3] * 2 + at[(axis + 1) % 3] * (axis % 4) / 2));
      }
    }
    bent.values[5] = kNaN;
    const char* expected = device().is_cpu() && dimension <= 40 ? "k-d tree" : "gemm";
    EXPECT_EQ(chosen(bent), expected) << dimension;
    EXPECT_EQ(chosen({std::vector(3000 * dimension, 1.0), dimension}), expected) << dimension;
  }
}

}  // namespace
}  // namespace voxnear::testing
