#include "voxnear/strided.h"

#include <cstring>
#include <numeric>

#include "support/resources.h"
#include "support/targets.h"
#include "voxnear/neighbor_index.h"

namespace voxnear::testing {
namespace {

using ::testing::ElementsAre;

class Strided : public DeviceTest {};
ON_EVERY_DEVICE(Strided);

TEST_P(Strided, FieldsOfRecordsAreSearchedWhetherOrNotTheyAreAligned) {
  constexpr std::int64_t kRows = 3000;
  std::vector<float> expected(kRows * 3);
  std::iota(expected.begin(), expected.end(), 0.0F);
  for (const auto& [offset, stride] : {std::pair{4, 32}, {1, 22}, {2, 12}}) {
    std::vector<std::uint8_t> records(offset + kRows * stride, 0xFF);
    for (std::int64_t row = 0; row < kRows; ++row) {
      std::memcpy(&records[offset + row * stride], &expected[row * 3], 3 * sizeof(float));
    }
    const auto bytes = to_device(records);
    const AnyView field(bytes.data() + offset, DType::float32, {kRows, 3}, device());
    const NeighborIndex index(strided(field, stride, stream()), {}, {}, stream());
    EXPECT_EQ(index.points().as<float>().to_vector(), expected);
  }
}

TEST_P(Strided, AnyAxisMayBeReversedRepeatedOrLong) {
  std::vector<std::int16_t> values(40);
  std::iota(values.begin(), values.end(), 0);
  const auto given = to_device(values);
  const auto packed = [&](int first, const Shape& shape, const std::vector<std::int64_t>& strides) {
    const View elements(given.data() + first, shape, device());
    return strided(elements, strides, stream()).as<std::int16_t>().to_vector();
  };
  EXPECT_THAT(packed(10, {2, 2, 2}, {-20, 0, 6}), ElementsAre(10, 13, 10, 13, 0, 3, 0, 3));
  const auto transposed = packed(0, {2, 20}, {2, 4});
  for (int i = 0; i < 40; ++i) EXPECT_EQ(transposed[i], i % 20 * 2 + i / 20);
}

TEST_P(Strided, RowsWithoutGapsAreNotCopiedAndAStrideInElementsIsRefused) {
  const auto points = to_device(std::vector<float>(12), 3);
  EXPECT_EQ(strided(points, 12, stream()).data(), points.data());
  EXPECT_ERROR(strided(points, 4, stream()), ValueError,
               "must be in bytes, and at least a row's 12");
}

TEST_P(Strided, HostRowsTakeTheResourceOfAnyStreamButAGpus) {
  const std::vector<float> values{0, 1, 2, 3};
  const View column(values.data(), {2, 1});
  const auto watched = std::make_shared<WatchedResource>();
  const auto packed = [&](const Stream& on) {
    return strided(column, 8, on.with_resource(watched)).as<float>().to_vector();
  };
  EXPECT_THAT(packed(Stream()), ElementsAre(0, 2));
  EXPECT_EQ(watched->allocations(), 1);
  EXPECT_THAT(packed(stream()), ElementsAre(0, 2));
  EXPECT_EQ(watched->allocations(), device().is_cpu() ? 2 : 1);
}

}  // namespace
}  // namespace voxnear::testing
