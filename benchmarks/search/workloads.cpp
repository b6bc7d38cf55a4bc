#include "search/workloads.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <numbers>
#include <random>

#include "support/harness.h"

namespace voxnear::benchmarks {
namespace {

constexpr std::int64_t kMillion = 1'000'000;
constexpr std::int64_t kCheckedQueries = 24;
constexpr double kTolerance = 1e-5;

using Generator = std::function<Points(std::int64_t count, unsigned seed)>;

std::function<Input()> drawn_apart(const Generator& generate, std::int64_t points,
                                   std::int64_t queries = 0) {
  return [=] { return Input{generate(points, 1), generate(queries > 0 ? queries : points, 2)}; };
}

// The unit cube, with `change(point, row)` applied to each point.
Generator changed(void (*change)(float*, std::int64_t)) {
  return [=](std::int64_t count, unsigned seed) {
    Points points = uniform(count, seed);
    for (std::int64_t row = 0; row < count; ++row) change(&points[3 * row], row);
    return points;
  };
}

void add_standard(std::vector<Workload>& all, const std::string& cloud, const Generator& generate,
                  double radius, Device device) {
  const auto million = drawn_apart(generate, kMillion);
  for (const std::int64_t k : {1, 8, 16, 32, 64, 100}) {
    all.push_back(
        {"knn " + cloud + " 1M k=" + std::to_string(k), million, {Kind::knn, k}, k <= 32});
  }
  if (device.kind == DeviceKind::cuda) {
    all.push_back(
        {"knn " + cloud + " 10M k=16", drawn_apart(generate, 10 * kMillion), {Kind::knn, 16}});
  }
  all.push_back({"hybrid " + cloud + " 1M k=32", million, {Kind::hybrid, 32, radius}});
  all.push_back({"radius " + cloud + " 1M sorted", million, {Kind::radius, 0, radius}});
  all.push_back({"radius " + cloud + " 1M unsorted", million, {Kind::unsorted_radius, 0, radius}});
  all.push_back({"count " + cloud + " 1M", million, {Kind::count, 0, radius}, false});
}

void add_sizes(std::vector<Workload>& all) {
  const Task task{Kind::knn, 16};
  all.push_back({"knn uniform 1k k=16", drawn_apart(uniform, 1000), task});
  all.push_back({"knn uniform 100k k=16", drawn_apart(uniform, 100'000), task});
  all.push_back(
      {"knn uniform 100k k=1000", drawn_apart(uniform, 100'000), {Kind::knn, 1000}, false});
  all.push_back({"knn uniform 1M, 10k queries k=16", drawn_apart(uniform, kMillion, 10'000), task});
  all.push_back(
      {"knn uniform 1M, 100k queries k=16", drawn_apart(uniform, kMillion, 100'000), task});
  const auto batch = [] {
    constexpr std::int64_t kMembers = 256;
    constexpr std::int64_t kEach = 4096;
    Input input = drawn_apart(uniform, kMembers * kEach)();
    for (std::int64_t member = 0; member <= kMembers; ++member)
      input.splits.push_back(member * kEach);
    return input;
  };
  all.push_back({"knn uniform 256 x 4096 k=16", batch, task, false});
}

// Each should take about as long as the unit cube does.
void add_hard_cases(std::vector<Workload>& all) {
  const auto add = [&](const std::string& name, void (*change)(float*, std::int64_t)) {
    all.push_back(
        {"knn " + name + " 1M k=8", drawn_apart(changed(change), kMillion), {Kind::knn, 8}, false});
  };
  add("identical", [](float* point, std::int64_t) { std::fill_n(point, 3, 0.5F); });
  add("five sites",
      [](float* point, std::int64_t row) { std::fill_n(point, 3, static_cast<float>(row % 5)); });
  add("outlier", [](float* point, std::int64_t row) {
    if (row == 0) std::fill_n(point, 3, 1e9F);
  });
  add("line", [](float* point, std::int64_t) { std::fill_n(point + 1, 2, point[0]); });
  add("plane", [](float* point, std::int64_t) { point[2] = 0; });
  add("dense core", [](float* point, std::int64_t row) {
    if (row % 3 == 0) std::transform(point, point + 3, point, [](float x) { return x * 1e-6F; });
  });
  add("far clusters",
      [](float* point, std::int64_t row) { point[0] += static_cast<float>(row % 4) * 3e4F; });
  const Generator identical =
      changed([](float* point, std::int64_t) { std::fill_n(point, 3, 0.5F); });
  all.push_back(
      {"count identical 1M", drawn_apart(identical, kMillion), {Kind::count, 0, 0.0193}, false});
  all.push_back({"count uniform 1M, all within the radius",
                 drawn_apart(uniform, kMillion),
                 {Kind::count, 0, 2},
                 false});
  // One neighbour should take no longer than two.
  const Generator cauchy = changed([](float* point, std::int64_t) {
    std::transform(point, point + 3, point, [](float x) { return std::tan(3.14F * (x - 0.5F)); });
  });
  for (const std::int64_t k : {1, 2}) {
    all.push_back({"knn cauchy 100k k=" + std::to_string(k),
                   drawn_apart(cauchy, 100'000),
                   {Kind::knn, k},
                   false});
    all.push_back({"knn street 100k, 1k queries k=" + std::to_string(k),
                   drawn_apart(street, 100'000, 1000),
                   {Kind::knn, k},
                   false});
  }
  const auto beside = [] {
    return Input{uniform(kMillion, 1),
                 changed([](float* point, std::int64_t) { point[0] += 2; })(kMillion, 2)};
  };
  all.push_back({"knn queries outside 1M k=8", beside, {Kind::knn, 8}, false});
  all.push_back({"hybrid uniform 100k k=16 radius=0.3",
                 drawn_apart(uniform, 100'000),
                 {Kind::hybrid, 16, 0.3},
                 false});
}

// KITTI's layout: x, y, z and intensity as float32.
Input read_sweep(const std::filesystem::path& path) {
  Points points;
  std::ifstream file(path, std::ios::binary);
  for (std::array<float, 4> record{};
       file.read(reinterpret_cast<char*>(&record), sizeof(record));) {
    points.insert(points.end(), record.begin(), record.begin() + 3);
  }
  return {points, points};
}

// Where the grid and the tree cross: by the number of points, and by the neighbours of each.
void add_densities(std::vector<Workload>& all) {
  constexpr std::pair<int, int> kCases[] = {{10, 30}, {100, 3}, {100, 30}, {100, 300}, {1000, 3}};
  for (const auto& [thousands, neighbors] : kCases) {
    const std::int64_t count = 1000 * thousands;
    const double radius =
        std::cbrt(neighbors / (4 * std::numbers::pi / 3 * static_cast<double>(count)));
    all.push_back({"radius uniform " + std::to_string(thousands) + "k, " +
                       std::to_string(neighbors) + " neighbours",
                   drawn_apart(uniform, count),
                   {Kind::radius, 0, radius},
                   false});
  }
}

void add_sweeps(std::vector<Workload>& all) {
  const char* folder = std::getenv("VOXNEAR_TEST_DATA");
  if (folder == nullptr) return;
  for (const auto& file :
       std::filesystem::directory_iterator(std::filesystem::path(folder) / "clouds")) {
    if (file.path().extension() != ".bin") continue;
    for (const std::int64_t k : {1, 16}) {
      all.push_back({"knn " + file.path().filename().string() + " k=" + std::to_string(k),
                     [path = file.path()] { return read_sweep(path); },
                     {Kind::knn, k}});
    }
  }
}

double distance(const Input& input, std::int64_t query, std::int64_t row) {
  double sum = 0;
  for (int axis = 0; axis < 3; ++axis) {
    const double difference =
        double{input.queries[3 * query + axis]} - input.points[3 * row + axis];
    sum += difference * difference;
  }
  return std::sqrt(sum);
}

// Calls `check(query, distances)` with the ascending distances to all that the task may find, and
// to those within the tolerance of its radius.
template <class Check>
void for_each_checked_query(const Input& input, const Task& task, const Check& check) {
  const std::int64_t queries = std::ssize(input.queries) / 3;
  for (std::int64_t sample = 0; sample < kCheckedQueries; ++sample) {
    const std::int64_t query = sample * (queries - 1) / (kCheckedQueries - 1);
    std::int64_t begin = 0;
    std::int64_t end = std::ssize(input.points) / 3;
    if (!input.splits.empty()) {
      const auto after = std::ranges::upper_bound(input.splits, query);
      begin = after[-1];
      end = *after;
    }
    std::vector<double> distances;
    for (std::int64_t row = begin; row < end; ++row) {
      const double apart = distance(input, query, row);
      if (task.kind == Kind::knn || apart <= task.radius * (1 + kTolerance))
        distances.push_back(apart);
    }
    const std::int64_t kept = std::min(std::ssize(distances), task.k > 0 ? task.k : end);
    std::ranges::partial_sort(distances, distances.begin() + kept);
    distances.resize(kept);
    check(query, distances);
  }
}

void check_count(const Task& task, const std::vector<double>& expected, std::int64_t count) {
  require(count <= std::ssize(expected), "a query has too many neighbours");
  if (count == std::ssize(expected)) return;
  require(task.kind != Kind::knn && expected[count] >= task.radius * (1 - kTolerance),
          "a query has too few neighbours");
}

}  // namespace

Points uniform(std::int64_t count, unsigned seed) {
  std::mt19937 random(seed);
  Points points(3 * count);
  for (float& x : points) x = static_cast<float>(random() >> 8) * 0x1p-24F;
  return points;
}

Points street(std::int64_t count, unsigned seed) {
  constexpr float kDegree = std::numbers::pi_v<float> / 180;
  constexpr float kSensorHeight = 1.8F;
  Points points = uniform(count, seed);
  for (float* point = points.data(); point < points.data() + 3 * count; point += 3) {
    const float azimuth = point[0] * 360 * kDegree;
    const float elevation = (point[1] * 28 - 25) * kDegree;
    const float x = std::cos(elevation) * std::cos(azimuth);
    const float y = std::cos(elevation) * std::sin(azimuth);
    const float z = std::sin(elevation);
    float range = std::min(80 / std::abs(x), 10 / std::abs(y));
    if (z < 0) range = std::min(range, -kSensorHeight / z);
    range += point[2] * 0.04F - 0.02F;
    point[0] = range * x;
    point[1] = range * y;
    point[2] = range * z + kSensorHeight;
  }
  return points;
}

Points along_z_curve(const Points& points) {
  constexpr int kBits = 21;
  const auto [low, high] = std::ranges::minmax(points);
  const double scale = ((1 << kBits) - 1) / (double{high} - low);
  std::vector<std::pair<std::uint64_t, std::size_t>> keys;
  for (std::size_t at = 0; at < points.size(); at += 3) {
    std::uint64_t key = 0;
    for (int axis = 0; axis < 3; ++axis) {
      const auto cell = static_cast<std::uint64_t>((points[at + axis] - double{low}) * scale);
      for (int bit = 0; bit < kBits; ++bit) key |= (cell >> bit & 1) << (3 * bit + axis);
    }
    keys.emplace_back(key, at);
  }
  std::ranges::sort(keys);
  Points sorted;
  for (const auto& [key, at] : keys) sorted.insert(sorted.end(), &points[at], &points[at] + 3);
  return sorted;
}

std::vector<Workload> workloads(Device device) {
  std::vector<Workload> all;
  // These radii hold about 30 of a million points.
  add_standard(all, "uniform", uniform, 0.0193, device);
  add_standard(all, "street", street, 0.064, device);
  add_sizes(all);
  add_densities(all);
  add_hard_cases(all);
  add_sweeps(all);
  return all;
}

void check_neighbors(const Input& input, const Task& task,
                     const std::function<std::vector<std::int64_t>(std::int64_t)>& found) {
  for_each_checked_query(input, task, [&](std::int64_t query, const std::vector<double>& expected) {
    std::vector<double> distances;
    for (const std::int64_t row : found(query)) {
      require(row >= 0 && row < std::ssize(input.points) / 3, "a neighbour is not a row");
      distances.push_back(distance(input, query, row));
    }
    if (task.kind == Kind::unsorted_radius) std::ranges::sort(distances);
    check_count(task, expected, std::ssize(distances));
    for (std::size_t i = 0; i < distances.size(); ++i) {
      require(std::abs(distances[i] - expected[i]) <= kTolerance * expected[i],
              "a neighbour is wrong");
    }
  });
}

void check_counts(const Input& input, const Task& task, const std::vector<std::int64_t>& counts) {
  for_each_checked_query(input, task, [&](std::int64_t query, const std::vector<double>& expected) {
    check_count(task, expected, counts[query]);
  });
}

}  // namespace voxnear::benchmarks
