#include "voxnear/farthest.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "support/resources.h"
#include "support/targets.h"

namespace voxnear::testing {
namespace {

using Longs = std::vector<std::int64_t>;
using Rows = std::vector<std::int32_t>;

/// The definition, for up to eight axes.
template <class T>
Rows sample_slowly(const std::vector<T>& points, int d, const Longs& splits, std::int64_t count,
                   const Longs& starts = {}, Metric metric = Metric::l2) {
  Rows taken;
  for (std::size_t g = 0; g + 1 < splits.size(); ++g) {
    std::vector<std::pair<T, std::int32_t>> left;
    for (auto row = static_cast<std::int32_t>(splits[g]); row < splits[g + 1]; ++row) {
      const auto finite = [](T x) { return std::isfinite(x); };
      if (std::all_of(&points[row * d], &points[row * d] + d, finite))
        left.emplace_back(INFINITY, row);
    }
    for (std::int64_t i = 0; i < count && !left.empty(); ++i) {
      auto next = std::ranges::max_element(left, {}, [](const auto& p) { return p.first; });
      if (i == 0 && !starts.empty()) {
        const auto start =
            std::ranges::find(left, splits[g] + starts[g], [](const auto& p) { return p.second; });
        if (start != left.end()) next = start;
      }
      taken.push_back(next->second);
      left.erase(next);
      for (auto& [least, row] : left) {
        T s = 0;
        for (int axis = 0; axis < d; ++axis) {
          const T gap = std::abs(points[row * d + axis] - points[taken.back() * d + axis]);
          s = metric == Metric::l2   ? std::fma(gap, gap, s)
              : metric == Metric::l1 ? s + gap
                                     : std::max(s, gap);
        }
        least = std::min(least, s);
      }
    }
  }
  return taken;
}

/// Dense in the middle, with a few points that are not finite, the first among them.
template <class T>
std::vector<T> make_cloud(std::int64_t rows, int d) {
  std::mt19937 random(1);
  std::normal_distribution<T> normal;
  std::vector<T> points(rows * d);
  for (T& x : points) x = normal(random) * normal(random);
  for (std::size_t i = 0; i < points.size(); i += 1003) points[i] = i % 2 == 0 ? NAN : -INFINITY;
  return points;
}

class Farthest : public DeviceTest {
 public:
  template <class T>
  Rows sample(const std::vector<T>& points, int d, const SampleCount& count,
              const FarthestOptions& options = {}) const {
    const Stream watched = stream().with_resource(std::make_shared<WatchedResource>());
    return farthest_points(to_device(points, d), count, options, watched)
        .indices.template as<std::int32_t>()
        .to_vector();
  }
};
ON_EVERY_DEVICE(Farthest);

TEST_P(Farthest, FollowsTheDefinitionInMembersOfEverySize) {
  Longs splits{0};
  for (const int rows : {0, 1, 33, 1024, 1025, 0, 4096, 4097, 7, 5121})
    splits.push_back(splits.back() + rows);
  const std::int64_t count = sized(600, 150);
  const auto floats = make_cloud<float>(splits.back(), 3);
  EXPECT_EQ(sample(floats, 3, count, {splits}), sample_slowly(floats, 3, splits, count));
  const auto doubles = make_cloud<double>(splits.back(), 2);
  EXPECT_EQ(sample(doubles, 2, count, {splits}), sample_slowly(doubles, 2, splits, count));
}

TEST_P(Farthest, FollowsTheDefinitionWhereLeavesOutnumberARoundsContenders) {
  const auto points = make_cloud<float>(40'000, 3);
  for (const std::int64_t count : {std::int64_t{20}, sized(2500, 300)}) {
    EXPECT_EQ(sample(points, 3, count), sample_slowly(points, 3, {0, 40'000}, count));
  }
}

TEST_P(Farthest, BreaksTiesByRowAndTakesEachDuplicateOnce) {
  std::mt19937 random(2);
  for (const int sites : {1, 2, 14}) {
    SCOPED_TRACE(sites);
    constexpr std::int64_t kRows = 5000;
    std::vector<float> points(3 * kRows);
    for (float& x : points) x = static_cast<float>(random() % sites);
    const Longs splits{0, 200, kRows};
    const std::int64_t count = sized(kRows, 1200);
    EXPECT_EQ(sample(points, 3, count, {splits}), sample_slowly(points, 3, splits, count));
  }
}

TEST_P(Farthest, TakesDistancesThatOverflowOrUnderflow) {
  for (const float scale : {1e19F, 1e-22F}) {
    auto points = make_cloud<float>(4500, 3);
    for (float& x : points) x *= scale;
    EXPECT_EQ(sample(points, 3, 200), sample_slowly(points, 3, {0, 4500}, 200));
  }
}

TEST_P(Farthest, StartsWhereItIsToldUnlessThatPointIsNotFinite) {
  const Longs splits{0, 50, 50, 100, 5000};
  const Longs starts{0, 9, 49, 4321};
  for (const int d : {3, 4}) {
    const auto points = make_cloud<float>(5000, d);
    EXPECT_EQ(sample(points, d, 40, {splits, starts}),
              sample_slowly(points, d, splits, 40, starts));
  }
}

TEST_P(Farthest, UsesTheDimensionAndMetricOfAnIndex) {
  const Longs splits{0, 3, 9000};
  for (const Metric metric : {Metric::l2, Metric::l1, Metric::linf}) {
    for (const int d : {1, 7}) {
      const auto points = make_cloud<double>(9000, d);
      const NeighborIndex index(to_device(points, d), splits, {.metric = metric}, stream());
      EXPECT_EQ(farthest_points(index, 60, {}, stream()).indices.as<std::int32_t>().to_vector(),
                sample_slowly(points, d, splits, 60, {}, metric));
    }
  }
}

TEST_P(Farthest, CountsMayDifferAndPaddingNeverWaits) {
  const std::vector<float> line{0, 1, 5, NAN, 2, 3, 9};
  const Longs splits{0, 4, 4, 7};
  const auto points = to_device(line, 1);
  Samples samples;
  const auto waits = [&](const SampleCount& count, const FarthestOptions& options) {
    return count_work([&] { samples = farthest_points(points, count, options, stream()); }).waits;
  };
  EXPECT_EQ(waits(Longs{9, 9, 2}, {splits}), 1);
  EXPECT_EQ(samples.indices.as<std::int32_t>().to_vector(), (Rows{0, 2, 1, 4, 6}));
  EXPECT_EQ(samples.row_splits.to_vector(), (Longs{0, 3, 3, 5}));
  EXPECT_EQ(waits(SampleCount::of_ratio(0.3), {splits}), 1);
  EXPECT_EQ(samples.row_splits.to_vector(), (Longs{0, 1, 1, 2}));
  EXPECT_EQ(waits(Longs{4, 1, 2}, {.row_splits = to_device(splits),
                                   .pad = true,
                                   .dense = true,
                                   .index_dtype = DType::int64,
                                   .check = false}),
            0);
  EXPECT_EQ(samples.indices.as<std::int64_t>().to_vector(),
            (Longs{0, 2, 1, -1, -1, -1, -1, -1, 0, 2, -1, -1}));
}

TEST_P(Farthest, LaunchesDoNotGrowWithMembersOrSamplesAndMemoryMayRunOut) {
  const auto points = to_device(make_cloud<float>(6000, 3), 3);
  const auto launches = [&](std::int64_t members, std::int64_t count) {
    Longs splits(members + 1, 6000);
    for (std::int64_t g = 0; g < members; ++g) splits[g] = g;
    return count_work([&] { farthest_points(points, count, {splits}, stream()); }).launches;
  };
  EXPECT_EQ(launches(2, 40), launches(60, 200));
  expect_survives_every_allocation_failure(
      stream(), [&](const Stream& on) { farthest_points(points, 40, {}, on); });
}

// A fraction would otherwise become a count of 0.
static_assert(!std::is_constructible_v<SampleCount, double> &&
              !std::is_constructible_v<SampleCount, float> &&
              std::is_convertible_v<int, SampleCount> &&
              std::is_convertible_v<std::size_t, SampleCount>);

TEST_P(Farthest, RefusesBadArgumentsByName) {
  const auto points = to_device(std::vector<float>(12), 3);
  EXPECT_ERROR(farthest_points(points, -1), ValueError, "count must be 0 or more, but is -1");
  EXPECT_ERROR(farthest_points(points, Longs{1, 2}), ValueError, "one for each of the 1 members");
  EXPECT_ERROR(farthest_points(points, SampleCount::of_ratio(NAN)), ValueError, "ratio must be");
  EXPECT_ERROR(farthest_points(points, 1, {.start = {4}}), ValueError, "which has 4 rows");
  EXPECT_ERROR(farthest_points(points, INT64_MAX, {.pad = true}), ValueError, "at most");
  EXPECT_ERROR(farthest_points(Longs{1}, 1), ValueError, "points must have shape [N, d]");
}

}  // namespace
}  // namespace voxnear::testing
