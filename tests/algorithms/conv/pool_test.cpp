#include "voxnear/pool.h"

#include <algorithm>
#include <cmath>

#include "algorithms/conv/reference.h"

namespace voxnear::testing {
namespace {

using ::testing::DoubleNear;
using ::testing::Pointwise;

using Pool = ConvTest;
ON_EVERY_DEVICE(Pool);

TEST_P(Pool, GivesTheMaximumOrMeanOfTheActiveTapsAndItsGradient) {
  const auto list = random_sites(8, 0.2);
  const auto outputs = random_sites(6, 0.7, 0, 2);  // some of which reach nothing
  const Sites coarse = make_sites(outputs);
  const Window window{{3, 3, 3}, {2, 2, 2}, {1, 1, 1}};
  const ConvPlan plan = make_plan(make_sites(list), window, &coarse);
  const auto pairs = find_pairs(list, outputs, window);
  for (const std::int64_t width : {3, 16}) {
    auto features = small_integers(plan.input_rows() * width, 1);
    for (double& feature : features) feature -= 2;  // so that a maximum from zero would show
    const auto gradient = small_integers(plan.output_rows() * width, 2);
    std::vector<double> counts(gradient.size());
    std::vector<double> means(gradient.size());
    std::vector<double> maxima(gradient.size());
    std::vector<double> of_means(features.size());
    std::vector<double> of_maxima(features.size());
    const auto for_each_element = [&](auto visit) {
      for (const Pair& pair : pairs) {
        for (std::int64_t i = 0; i < width; ++i)
          visit(pair.output * width + i, pair.input * width + i);
      }
    };
    for_each_element([&](std::int64_t out, std::int64_t in) {
      maxima[out] = counts[out]++ == 0 ? features[in] : std::max(maxima[out], features[in]);
    });
    for_each_element([&](std::int64_t out, std::int64_t in) {
      means[out] += features[in] / counts[out];
      of_means[in] += gradient[out] / counts[out];
      of_maxima[in] += features[in] == maxima[out] ? gradient[out] : 0;
    });
    ASSERT_THAT(counts, ::testing::Contains(0));

    for (const DType dtype : {DType::float16, DType::bfloat16, DType::float32, DType::float64}) {
      const AnyArray x = upload(features, dtype, {plan.input_rows(), width});
      const AnyArray dy = upload(gradient, dtype, {plan.output_rows(), width});
      const AnyArray largest = pool(x, plan, Reduction::max, stream());
      EXPECT_EQ(download(largest), maxima);
      EXPECT_EQ(download(pool_gradient(dy, x, largest, plan, Reduction::max, stream())), of_maxima);
      const AnyArray mean = pool(x, plan, Reduction::mean, stream());
      const auto near = DoubleNear(size_of(dtype) == 2 ? 1e-2 : 1e-6);
      EXPECT_THAT(download(mean), Pointwise(near, means));
      EXPECT_THAT(download(pool_gradient(dy, x, mean, plan, Reduction::mean, stream())),
                  Pointwise(near, of_means));
    }
  }
}

// The plan moves the bands with most taps to the front. Here the last band, which holds the
// padding, has whole blocks of sites, and the others have lone ones.
TEST_P(Pool, SpreadsAMeanWhereverThePaddingLies) {
  const int bands = device().kind == DeviceKind::cuda ? 70 : 6;
  std::vector<Site> list = random_sites(6, 0.5);
  for (int i = 0; list.size() < 256U * bands + 250; ++i)
    list.push_back({1, i / 100 * 2, i % 100 * 2, 0});
  const Sites sites = make_sites(list);
  const ConvPlan plan = make_plan(sites, Window::centred(3), &sites);
  const auto pairs = find_pairs(list, list, Window::centred(3));
  std::vector<double> counts(list.size());
  std::vector<double> expected(list.size());
  for (const Pair& pair : pairs) ++counts[pair.output];
  for (const Pair& pair : pairs) expected[pair.input] += 1 / counts[pair.output];
  const AnyArray ones =
      upload(std::vector<double>(list.size(), 1), DType::float32, {std::ssize(list), 1});
  EXPECT_THAT(download(pool_gradient(ones, {}, {}, plan, Reduction::mean, stream())),
              Pointwise(DoubleNear(1e-6), expected));
}

TEST_P(Pool, LetsANanWinAndTakesTheLargestCopy) {
  const Sites sites = make_sites({{0, 0, 0, 0}, {0, 0, 0, 1}, {0, 0, 0, 0}});
  const ConvPlan plan = make_plan(sites, {{2, 2, 2}, {2, 2, 2}});
  const AnyArray x = upload({3, NAN, 1, 4, 5, NAN, 2, 5, 1}, DType::float32, {3, 3});
  const auto is_nan = ::testing::IsNan();
  EXPECT_THAT(download(pool(x, plan, Reduction::max, stream())),
              ::testing::ElementsAre(4, is_nan, is_nan));
  EXPECT_EQ(download(pool(x, plan, Reduction::mean, stream()))[0], 4.5);
  EXPECT_ERROR(pool(x, plan, Reduction::sum), ValueError, "'max' or 'mean'");
  EXPECT_ERROR(pool(x.slice(0, 1), plan.transposed()), ValueError, "repeats no voxel");
}

}  // namespace
}  // namespace voxnear::testing
