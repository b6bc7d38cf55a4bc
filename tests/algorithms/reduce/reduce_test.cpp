// Every type and width is tested from Python, against NumPy and PyTorch.

#include "voxnear/reduce.h"

#include "support/resources.h"
#include "support/targets.h"

namespace voxnear::testing {
namespace {

using Floats = std::vector<float>;
using Rows = std::vector<std::int32_t>;

using Reduce = DeviceTest;
ON_EVERY_DEVICE(Reduce);

TEST_P(Reduce, GivesEachReductionAndItsGradient) {
  const Stream watched = stream().with_resource(std::make_shared<WatchedResource>());
  const auto features = to_device(Floats{4, 9, -2, 4, 7, 2});
  const auto rows = to_device(Rows{2, -1, 2, 2, 0, 2});
  const auto gradient = to_device(Floats{1, 2, 8});
  const auto expect = [&](Reduction reduce, const Floats& values, const Floats& of_features) {
    const ReducedRows result = reduce_rows(features, rows, 3, reduce, {true}, watched);
    EXPECT_EQ(result.features.as<float>().to_vector(), values);
    EXPECT_EQ(
        reduce_rows_gradient(gradient, rows, reduce, result.saved, watched).as<float>().to_vector(),
        of_features);
  };
  expect(Reduction::sum, {7, 0, 8}, {8, 0, 8, 8, 1, 8});
  expect(Reduction::mean, {7, 0, 2}, {2, 0, 2, 2, 1, 2});
  expect(Reduction::min, {7, 0, -2}, {0, 0, 8, 0, 1, 0});
  expect(Reduction::max, {7, 0, 4}, {8, 0, 0, 0, 1, 0});
}

TEST_P(Reduce, LaunchesDoNotDependOnTheSegmentsAndOnlyTheCheckWaits) {
  const auto features = to_device(Floats(5000, 1));
  Rows each(5000);
  for (int row = 0; row < 5000; ++row) each[row] = row;
  const auto work = [&](const Rows& rows, bool check) {
    const auto own = to_device(rows);
    return count_work(
        [&] { reduce_rows(features, own, 5000, Reduction::sum, {.check = check}, stream()); });
  };
  EXPECT_EQ(work(each, false).launches, work(Rows(5000), false).launches);
  EXPECT_EQ(work(each, false).waits, 0);
  EXPECT_EQ(work(each, true).waits, 1);
  expect_survives_every_allocation_failure(stream(), [&](const Stream& on) {
    const ReducedRows most = reduce_rows(features, each, 5000, Reduction::max, {true}, on);
    reduce_rows_gradient(most.features, each, Reduction::max, most.saved, on);
  });
}

TEST_P(Reduce, RefusesBadArgumentsByName) {
  const auto features = to_device(Floats{1, 2});
  EXPECT_ERROR(reduce_rows(features, Rows{0, 0}, 1, Reduction::mode), ValueError, "but is 'mode'");
  EXPECT_ERROR(reduce_rows(features, Rows{0, -2}, 1), ValueError, "but is -2 at position 1");
  EXPECT_ERROR(reduce_rows_gradient(features, Rows{0}, Reduction::max, Rows{}), ValueError,
               "saved must have shape [2]");
}

}  // namespace
}  // namespace voxnear::testing
