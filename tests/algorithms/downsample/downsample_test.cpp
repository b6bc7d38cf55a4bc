#include "voxnear/downsample.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <numeric>
#include <random>

#include "algorithms/voxel_bins/voxel_bins.h"
#include "support/resources.h"
#include "support/targets.h"

namespace voxnear::testing {
namespace {

using Longs = std::vector<std::int64_t>;
using Rows = std::vector<std::size_t>;

struct Grouping {
  std::vector<Rows> voxels;
  std::vector<std::int32_t> inverse;
  Longs splits{0};
};

Grouping group_slowly(const std::vector<float>& points, const Longs& splits, double size) {
  Grouping result;
  for (std::size_t member = 0; member + 1 < splits.size(); ++member) {
    std::map<std::array<double, 3>, std::size_t> numbers;
    for (std::int64_t row = splits[member]; row < splits[member + 1]; ++row) {
      std::array<double, 3> voxel{};
      for (int axis = 0; axis < 3; ++axis) {
        voxel[axis] = std::floor(points[3 * row + axis] / size + 0.5);
      }
      if (!std::isfinite(voxel[0] + voxel[1] + voxel[2])) {
        result.inverse.push_back(-1);
        continue;
      }
      const auto [found, fresh] = numbers.try_emplace(voxel, result.voxels.size());
      if (fresh) result.voxels.emplace_back();
      result.voxels[found->second].push_back(row);
      result.inverse.push_back(static_cast<std::int32_t>(found->second));
    }
    result.splits.push_back(std::ssize(result.voxels));
  }
  return result;
}

/// In the manual's order: chunks of 256 rows, and then the chunks.
double sum_slowly(const std::vector<double>& values) {
  double sum = 0;
  for (auto chunk = values.begin(); chunk != values.end();) {
    const auto end = chunk + std::min<std::ptrdiff_t>(256, values.end() - chunk);
    sum += std::accumulate(chunk, end, 0.0);
    chunk = end;
  }
  return sum;
}

template <class Out, class In>
std::vector<Out> reduce_slowly(const Grouping& grouping, const std::vector<In>& rows,
                               std::size_t width, Reduction reduction) {
  std::vector<Out> result;
  for (const Rows& voxel : grouping.voxels) {
    for (std::size_t channel = 0; channel < width; ++channel) {
      std::vector<double> values;
      for (const std::size_t row : voxel) values.push_back(rows[row * width + channel]);
      const double sum = sum_slowly(values);
      const std::array by_reduction{sum / static_cast<double>(values.size()), values[0], sum,
                                    std::ranges::min(values), std::ranges::max(values)};
      result.push_back(static_cast<Out>(by_reduction[static_cast<int>(reduction)]));
    }
  }
  return result;
}

/// Dense in the middle, so that voxels hold from one point to thousands.
std::vector<float> make_cloud(std::int64_t rows) {
  std::mt19937 random(1);
  std::normal_distribution<float> normal;
  std::vector<float> points(3 * rows);
  for (float& x : points) x = normal(random) * normal(random) * normal(random);
  for (std::size_t i = 7; i < points.size(); i += 1001) points[i] = i % 2 == 0 ? NAN : -INFINITY;
  return points;
}

using Downsample = DeviceTest;
ON_EVERY_DEVICE(Downsample);

TEST_P(Downsample, GivesTheReferencesBytesForEveryReduction) {
  constexpr std::int64_t kRows = 20000;
  const std::vector<float> points = make_cloud(kRows);
  std::vector<double> features(2 * kRows);
  for (std::size_t i = 0; i < features.size(); ++i) features[i] = std::tan(static_cast<double>(i));
  const Stream watched = stream().with_resource(std::make_shared<WatchedResource>());
  for (const Longs& splits : {Longs{0, kRows}, Longs{0, 0, 1, 7001, 7001, kRows, kRows}}) {
    const Grouping expected = group_slowly(points, splits, 0.7);
    for (const char* name : {"mean", "first", "sum", "min", "max"}) {
      SCOPED_TRACE(name);
      const Reduction reduce = parse_reduction(name);
      const Downsampled result = voxel_downsample(
          to_device(points, 3), 0.7,
          {.row_splits = splits, .features = to_device(features, 2), .reduce = reduce}, watched);
      EXPECT_EQ(result.inverse.to_vector(), expected.inverse);
      EXPECT_EQ(result.row_splits.to_vector(), expected.splits);
      EXPECT_EQ(result.points.as<float>().to_vector(),
                reduce_slowly<float>(expected, points, 3,
                                     reduce == Reduction::first ? reduce : Reduction::mean));
      EXPECT_EQ(result.features->as<double>().to_vector(),
                reduce_slowly<double>(expected, features, 2, reduce));
    }
  }
}

TEST_P(Downsample, WidensIntegersThatItSumsOrAverages) {
  const std::vector<float> points = make_cloud(5000);
  std::vector<std::uint8_t> colors(5000);
  std::iota(colors.begin(), colors.end(), 0);
  const Grouping expected = group_slowly(points, {0, 5000}, 1);
  const auto reduced = [&](Reduction reduce) {
    const DownsampleOptions options{.features = colors, .reduce = reduce};
    return *voxel_downsample(to_device(points, 3), 1, options, stream()).features;
  };
  using enum Reduction;
  EXPECT_EQ(reduced(sum).as<std::int64_t>().to_vector(),
            reduce_slowly<std::int64_t>(expected, colors, 1, sum));
  EXPECT_EQ(reduced(mean).as<double>().to_vector(),
            reduce_slowly<double>(expected, colors, 1, mean));
  EXPECT_EQ(reduced(max).as<std::uint8_t>().to_vector(),
            reduce_slowly<std::uint8_t>(expected, colors, 1, max));
}

TEST_P(Downsample, TakesFieldsWithTheirOwnReductionsInTheGridsOrder) {
  // Rows 0, 2 and 3 share a voxel, which a grid lists after that of row 1.
  const auto points =
      to_device(std::vector<float>{9, 0, 0.25, 0, 0, 0, 9, 0, -0.25, 9.25, 0, 0}, 3);
  const std::vector<std::int32_t> labels{4, 1, 7, 4};
  const auto call = [&](Reduction keep, const Stream& on) {
    return voxel_downsample_fields(
        points, 1, {{"usual", labels, Reduction::mode}, {"low", labels, Reduction::lowest}},
        {.order = VoxelOrder::grid, .keep = keep}, on);
  };
  const DownsampledFields result =
      call(Reduction::lowest, stream().with_resource(std::make_shared<WatchedResource>()));
  EXPECT_THAT(result.points.as<float>().to_vector(), ::testing::ElementsAre(0, 0, 0, 9, 0, -0.25));
  EXPECT_THAT(result.fields.at(0).as<std::int32_t>().to_vector(), ::testing::ElementsAre(1, 4));
  EXPECT_THAT(result.fields.at(1).as<std::int32_t>().to_vector(), ::testing::ElementsAre(1, 7));
  EXPECT_THAT(result.inverse.to_vector(), ::testing::ElementsAre(1, 0, 1, 1));
  EXPECT_ERROR(call(Reduction::sum, stream()), ValueError, "keep must be mean, first or lowest");
  expect_survives_every_allocation_failure(stream(),
                                           [&](const Stream& on) { call(Reduction::mean, on); });
}

TEST_P(Downsample, BinsTheFirstPointsOfTheFirstVoxelsInsideTheRange) {
  const auto points =
      to_device(std::vector<float>{1.5, 0, 0, 9, 0, 0, 0, 0, 1, 1, 0, 0, 0, 1, 0}, 3);
  const auto call = [&](const Stream& on) {
    return detail::bin_points(
        points, {{0, 0, 0}, {1, 1, 1}, {2, 2, 2}, /*most_voxels=*/2, /*most_points=*/2, false}, on);
  };
  const detail::VoxelBins bins = call(stream().with_resource(std::make_shared<WatchedResource>()));
  EXPECT_THAT(bins.points.to_vector(),
              ::testing::ElementsAre(1.5, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0));
  EXPECT_THAT(bins.indices.to_vector(), ::testing::ElementsAre(0, 0, 1, 1, 0, 0));
  EXPECT_THAT(bins.counts.to_vector(), ::testing::ElementsAre(2, 1));
  EXPECT_THAT(bins.voxels.to_vector(), ::testing::ElementsAre(0, -1, 1, 0, -1));
  expect_survives_every_allocation_failure(stream(), call);
}

TEST_P(Downsample, SpreadsOneKindOfNan) {
  const std::vector<float> features{1, -NAN, 2};
  for (const Reduction reduce : {Reduction::mean, Reduction::min, Reduction::max}) {
    const Downsampled result = voxel_downsample(to_device(std::vector<float>(9), 3), 1,
                                                {.features = features, .reduce = reduce}, stream());
    EXPECT_EQ(std::bit_cast<std::uint32_t>(result.features->as<float>().to_vector()[0]),
              0x7FC00000);
  }
}

TEST_P(Downsample, TakesCloudsWithNoFinitePoint) {
  for (const std::size_t rows : {0, 4}) {
    const Downsampled result =
        voxel_downsample(to_device(std::vector<double>(3 * rows, NAN), 3), 1, {}, stream());
    EXPECT_EQ(result.points.shape(), (Shape{0, 3}));
    EXPECT_EQ(result.row_splits.to_vector(), (Longs{0, 0}));
    EXPECT_EQ(result.inverse.to_vector(), std::vector<std::int32_t>(rows, -1));
  }
}

TEST_P(Downsample, RefusesBadArgumentsByName) {
  const auto points = to_device(std::vector<float>{0, 0, 0, 0, 1e30F, 0}, 3);
  const std::vector<float> three(3);
  EXPECT_ERROR(voxel_downsample(points, 1, {}, stream()), ValueError, "row 1 does not");
  EXPECT_ERROR(voxel_downsample(points, 0), ValueError, "voxel_size must be positive");
  EXPECT_ERROR(voxel_downsample(points, 1, {.origin = {0, NAN, 0}}), ValueError, "origin must be");
  EXPECT_ERROR(voxel_downsample(points, 1, {.features = three}), ValueError,
               "each of the 2 points");
  EXPECT_ERROR(voxel_downsample(three, 1), ValueError, "points must have shape [N, 3]");
  EXPECT_ERROR(parse_reduction("median"), ValueError, "but is 'median'");
}

TEST_P(Downsample, WaitsOnceAndSurvivesExhaustedMemory) {
  const auto points = to_device(make_cloud(1000), 3);
  Longs splits(501);
  for (std::int64_t i = 0; i <= 500; ++i) splits[i] = 2 * i;
  const auto call = [&](const Stream& on) {
    voxel_downsample(points, 0.5, {.row_splits = splits, .features = points}, on);
  };
  EXPECT_EQ(count_work([&] { call(stream()); }).waits, 1);
  expect_survives_every_allocation_failure(stream(), call);
}

}  // namespace
}  // namespace voxnear::testing
