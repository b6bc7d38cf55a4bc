// kNN in many dimensions and with a large k, and the sizes at which the methods cross over.

#include <algorithm>
#include <cmath>
#include <memory>
#include <numeric>
#include <random>
#include <vector>

#include "support/harness.h"
#include "voxnear/voxnear.h"

namespace voxnear::benchmarks {
namespace {

enum class Spread : std::uint8_t {
  gaussian,
  uniform,   ///< in the unit cube
  surface,   ///< the points fill only three dimensions
  clusters,  ///< five, each 1e-4 of the distance between them wide
};

struct Problem {
  std::int64_t points;
  std::int64_t queries;
  std::int64_t dimension;
  std::int64_t k;
  Metric metric = Metric::l2;
  Spread spread = Spread::gaussian;

  [[nodiscard]] std::string name() const {
    return "d=" + std::to_string(dimension) + " N=" + std::to_string(points) +
           " Q=" + std::to_string(queries) + " k=" + std::to_string(k) +
           (metric == Metric::l1 ? " l1" : "");
  }
};

/// Drawn from a table of normal values, which is ten times faster than making each one.
std::vector<float> gaussian(std::int64_t count, unsigned seed) {
  std::mt19937_64 random(seed);
  std::normal_distribution<float> normal;
  std::vector<float> table(1 << 16);
  for (float& value : table) value = normal(random);
  std::vector<float> values(count);
  std::uint64_t bits = 0;
  for (std::int64_t i = 0; i < count; ++i) {
    bits = i % 4 == 0 ? random() : bits >> 16;
    values[i] = table[bits % table.size()];
  }
  return values;
}

/// Makes each axis a smooth function of the first three.
void bend(std::vector<float>& points, std::int64_t dimension) {
  const std::vector<float> weights = gaussian(3 * dimension, 3);
  for (float* point = points.data(); point < points.data() + points.size(); point += dimension) {
    const std::array at{point[0], point[1], point[2]};
    for (std::int64_t axis = 0; axis < dimension; ++axis) {
      point[axis] =
          std::sin(std::inner_product(at.begin(), at.end(), &weights[3 * axis], 0.0F) / 3);
    }
  }
}

std::vector<float> draw(const Problem& problem, std::int64_t rows, unsigned seed) {
  const std::int64_t d = problem.dimension;
  std::vector<float> points = gaussian(rows * d, seed);
  std::mt19937 random(seed);
  if (problem.spread == Spread::surface) bend(points, d);
  if (problem.spread == Spread::uniform || problem.spread == Spread::clusters) {
    for (float& x : points) x = std::uniform_real_distribution<float>()(random);
  }
  if (problem.spread == Spread::clusters) {
    constexpr int kClusters = 5;
    const std::vector<float> centres = gaussian(kClusters * d, 4);
    for (float* point = points.data(); point < points.data() + points.size(); point += d) {
      const float* centre = &centres[random() % kClusters * d];
      for (std::int64_t axis = 0; axis < d; ++axis)
        point[axis] = centre[axis] + 1e-4F * point[axis];
    }
  }
  return points;
}

void check_rows(const Problem& problem, const std::vector<float>& points,
                const std::vector<float>& queries, const std::vector<std::int32_t>& found) {
  const auto [n, rows, d, k, metric, spread] = problem;
  for (const std::int64_t q : {std::int64_t{0}, rows / 2, rows - 1}) {
    std::vector<double> s(n);
    for (std::int64_t p = 0; p < n; ++p) {
      for (std::int64_t axis = 0; axis < d; ++axis) {
        const double gap = queries[q * d + axis] - points[p * d + axis];
        s[p] += metric == Metric::l2 ? gap * gap : std::abs(gap);
      }
    }
    std::vector<double> best(k);
    std::ranges::partial_sort_copy(s, best);
    for (std::int64_t rank = 0; rank < k; ++rank) {
      require(std::abs(s.at(found[q * k + rank]) - best[rank]) <= 1e-5 * best[rank],
              "a neighbour is wrong");
    }
  }
}

Case build_and_search(const Problem& problem, Device device, SearchMethod method) {
  struct Data {
    std::vector<float> points, queries;
    AnyArray device_points, device_queries;
    KnnResult result;
  };
  const std::int64_t d = problem.dimension;
  const auto data = std::make_shared<Data>();
  data->points = draw(problem, problem.points, 1);
  data->queries = draw(problem, problem.queries, 2);
  data->device_points = AnyArray::copy_of(View(data->points.data(), {problem.points, d}), device);
  data->device_queries =
      AnyArray::copy_of(View(data->queries.data(), {problem.queries, d}), device);
  return {.run =
              [=] {
                const NeighborIndex index(data->device_points, {}, {problem.metric, method});
                data->result = index.knn(data->device_queries, problem.k);
              },
          .check =
              [=] {
                check_rows(problem, data->points, data->queries,
                           data->result.indices.as<std::int32_t>().to_vector());
              },
          .reset = [=] { data->result = {}; }};
}

void add(const std::string& family, const Problem& problem, Device device,
         std::initializer_list<SearchMethod> methods) {
  constexpr std::array kNames{"voxnear", "voxnear-tree", "voxnear-grid", "voxnear-brute",
                              "voxnear-gemm"};
  for (const SearchMethod method : methods) {
    add_case(family + " " + problem.name(), device, kNames[static_cast<std::size_t>(method)],
             [=] { return build_and_search(problem, device, method); });
  }
}

void add_cases(Device device) {
  using enum SearchMethod;
  if (device.kind == DeviceKind::sycl) {  // so far a CPU that plays a GPU, so one small case
    add("gaussian", {20'000, 256, 64, 16}, device, {automatic, brute});
    return;
  }
  const bool large = device.kind == DeviceKind::cuda;
  if (large) {
    for (const std::int64_t d : {64, 128})
      add("gaussian", {1'000'000, 10'000, d, 10}, device, {automatic});
    add("gaussian", {1'000'000, 10'000, 64, 100}, device, {automatic});
    add("gaussian", {1'000'000, 10'000, 64, 10, Metric::l1}, device, {automatic});
    add("gaussian", {1'000'000, 1, 64, 10}, device, {automatic});
    add("gaussian", {100'000, 10'000, 768, 10}, device, {automatic});
    for (const std::int64_t d : {4, 6, 8}) {
      add("uniform", {1'000'000, 1'000'000, d, 16, Metric::l2, Spread::uniform}, device,
          {automatic});
    }
    add("uniform", {1'000'000, 20'000, 16, 16, Metric::l2, Spread::uniform}, device, {automatic});
    add("clusters", {1'000'000, 20'000, 16, 16, Metric::l2, Spread::clusters}, device, {automatic});
    add("large k", {1'000'000, 4, 3, 100'000, Metric::l2, Spread::uniform}, device,
        {automatic, tree});
    add("large k", {1'000'000, 7'812, 3, 2'048, Metric::l2, Spread::uniform}, device, {automatic});
    for (const std::int64_t d : {4, 8, 10, 12}) {
      for (const std::int64_t n : {256, 1'024}) {
        const std::int64_t points = n << std::max<std::int64_t>(d, 6);
        add("crossover", {points, std::min<std::int64_t>(points, 100'000), d, 16}, device,
            {tree, gemm});
      }
    }
  }
  add("gaussian", {100'000, 2'000, 64, 16}, device, {automatic});
  add("gaussian", {100'000, 100'000, 6, 16}, device, {automatic});
  if (!large) {
    add("surface", {100'000, 100'000, 13, 16, Metric::l2, Spread::surface}, device,
        {automatic, tree, gemm});
  }
  add("large k", {5'000, large ? 5'000 : 500, 3, 5'000}, device, {automatic, brute});
  add("large k", {1'000'000, 4, 3, 1'000'000}, device, {automatic, brute});

  for (const std::int64_t n : {64, 256, 1'024, 4'096, 16'384}) {
    add("crossover", {n, n, 3, 16}, device, {automatic, brute, tree});
    for (const std::int64_t d : {6, 64})
      add("crossover", {n, n, d, 16}, device, {automatic, brute, gemm});
    if (!large) add("crossover", {n, n, 12, 16}, device, {automatic, brute, gemm, tree});
    if (large) add("crossover", {n, 100'000, 3, 16}, device, {automatic, brute, tree});
    if (large) add("crossover", {n, n, 16, 16, Metric::l1}, device, {automatic, brute, gemm});
  }
}

const Suite suite(add_cases);

}  // namespace
}  // namespace voxnear::benchmarks
