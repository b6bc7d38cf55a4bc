// The CPU's kernels are compiled for several instruction sets, and other tests run only the best.

#include <hwy/targets.h>

#include <cmath>

#include "search/fixture.h"

namespace voxnear::testing {
namespace {

class InstructionSets : public SearchTest {
 protected:
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }
};

INSTANTIATE_TEST_SUITE_P(, InstructionSets, ::testing::Values(all_targets()[0]),
                         ::testing::PrintToStringParamName());

TEST_P(InstructionSets, AreAllExactWithAndWithoutTies) {
  for (const auto target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    for (const DType dtype : {DType::float32, DType::float64}) {
      for (const std::int64_t dimension : {3, 11}) {
        // Half the points lie on a lattice.
        Batch points = uniform_points(300, dimension, dtype, 1);
        for (std::size_t i = 0; i < points.values.size() / 2; ++i) {
          points.values[i] = std::floor(points.values[i] * 4) / 4 - 1;
        }
        expect_exact({.points = points, .ks = {1, 5, 20, 70}, .radii = {0.1 * dimension}});
      }
    }
  }
}

}  // namespace
}  // namespace voxnear::testing
