// kNN in float64, among uniform points and in surveys of terrestrial scans. Neither the number of
// scans nor the space between them should change the time.

#include <array>
#include <cmath>
#include <memory>
#include <numbers>
#include <random>

#include "search/workloads.h"
#include "support/harness.h"
#include "voxnear/neighbor_index.h"

namespace voxnear::benchmarks {
namespace {

struct Survey {
  std::int64_t points;
  int scans;
  int span;  ///< in metres
};

/// Each scan has rays in all downward directions from above a plane. Seeds share the stations.
AnyArray draw(const Survey& survey, unsigned seed, Device device) {
  constexpr double kHeight = 1.5;
  constexpr double kRange = 30;
  std::uniform_real_distribution<double> unit;
  std::normal_distribution<double> noise(0, 0.002);
  std::mt19937 random(survey.scans);
  std::vector<std::array<double, 2>> stations(survey.scans);
  for (auto& station : stations) station = {survey.span * unit(random), survey.span * unit(random)};

  random.seed(seed);
  std::vector<double> points;
  for (std::int64_t row = 0; row < survey.points; ++row) {
    const auto [x, y] = stations[random() % stations.size()];
    const double down = std::lerp(kHeight / kRange, 1.0, unit(random));
    const double azimuth = 2 * std::numbers::pi * unit(random);
    const double range = kHeight / down + noise(random);
    const double out = range * std::sqrt(1 - down * down);
    points.insert(points.end(), {x + out * std::cos(azimuth), y + out * std::sin(azimuth),
                                 kHeight - range * down});
  }
  return AnyArray::copy_of(View<const double>(points.data(), {survey.points, 3}), device);
}

AnyArray draw_uniform(std::int64_t count, unsigned seed, Device device) {
  const Points narrow = uniform(count, seed);
  const std::vector<double> points(narrow.begin(), narrow.end());
  return AnyArray::copy_of(View(points.data(), {count, 3}), device);
}

Case knn_case(const AnyArray& points, const AnyArray& queries, std::int64_t k) {
  constexpr std::int64_t kChecked = 24;
  const auto found = std::make_shared<AnyArray>();
  const auto check = [=] {
    const NeighborIndex brute(points, {}, {.method = SearchMethod::brute});
    const AnyArray expected = brute.knn(queries.slice(0, kChecked), k).indices;
    require(found->slice(0, kChecked).as<std::int32_t>().to_vector() ==
                expected.as<std::int32_t>().to_vector(),
            "a neighbour is wrong");
  };
  return {[=] { *found = NeighborIndex(points).knn(queries, k).indices; }, check,
          [=] { *found = {}; }};
}

void add_cases(Device device) {
  constexpr Survey kSurveys[] = {{1'000'000, 40, 300},  {1'000'000, 40, 100'000},
                                 {500'000, 12, 10'000}, {500'000, 20, 10'000},
                                 {500'000, 40, 10'000}, {500'000, 500, 100'000}};
  for (const Survey& survey : kSurveys) {
    add_case("knn survey " + std::to_string(survey.points / 1000) + "k, " +
                 std::to_string(survey.scans) + " scans over " + std::to_string(survey.span) +
                 " m k=16",
             device, "voxnear",
             [=] { return knn_case(draw(survey, 1, device), draw(survey, 2, device), 16); });
  }
  for (const int k : {1, 16}) {
    add_case("knn uniform float64 1M k=" + std::to_string(k), device, "voxnear", [=] {
      return knn_case(draw_uniform(1'000'000, 1, device), draw_uniform(1'000'000, 2, device), k);
    });
  }
}

const Suite suite(add_cases);

}  // namespace
}  // namespace voxnear::benchmarks
