#include "core/context.h"

#include <numeric>

#include "primitives/splits.h"
#include "support/resources.h"
#include "support/targets.h"

namespace voxnear::testing {
namespace {

using detail::Context;
using ::testing::ElementsAre;

using Transfers = DeviceTest;
ON_EVERY_DEVICE(Transfers);

TEST_P(Transfers, RoundTripEverySize) {
  for (const int size : {0, 1, 64, 65, 1000, 1001, 9'000'000}) {
    std::vector<std::int32_t> values(size);
    std::iota(values.begin(), values.end(), -7);
    EXPECT_TRUE(to_device(values).to_vector() == values) << size;
  }
}

TEST_P(Transfers, HostMemoryMayChangeAsSoonAsAnUploadReturns) {
  std::vector<std::int32_t> values(300'000);
  std::vector<Array<std::int32_t>> copies;
  for (int round = 0; round < 8; ++round) {
    std::ranges::fill(values, round);
    copies.push_back(to_device(values));
  }
  for (int round = 0; round < 8; ++round) {
    EXPECT_EQ(std::ranges::count(copies[round].to_vector(), round), std::ssize(values));
  }
}

using Memory = DeviceTest;
ON_EVERY_DEVICE(Memory);

TEST_P(Memory, ComesFromTheStreamsResourceAndKeepsItAlive) {
  auto resource = std::make_shared<WatchedResource>();
  const std::weak_ptr<WatchedResource> watcher = resource;
  AnyArray array = AnyArray::uninitialized(DType::float64, {10, 3}, device(),
                                           stream().with_resource(std::move(resource)));
  EXPECT_EQ(watcher.lock()->live_bytes(), 240);
  array = {};
  EXPECT_TRUE(watcher.expired());
}

TEST_P(Memory, ComesFromTheDevicesResourceUntilThatIsReset) {
  const auto resource = std::make_shared<WatchedResource>();
  set_memory_resource(device(), resource);
  AnyArray first = AnyArray::uninitialized(DType::uint8, 5, device());
  set_memory_resource(device(), nullptr);
  const AnyArray second = AnyArray::uninitialized(DType::uint8, 7, device());
  EXPECT_EQ(resource->live_bytes(), 5);
  first = {};
  EXPECT_EQ(resource->live_bytes(), 0);
}

TEST_P(Memory, IsSlicedOnlyWithinItsRows) {
  const Array<int> array = to_device(std::vector{1, 2, 3});
  EXPECT_EQ(array.slice(1, 3).to_vector(), (std::vector{2, 3}));
  EXPECT_TRUE(array.slice(3, 3).empty());
  EXPECT_ERROR(array.slice(1, 4), ValueError, "rows 1 to 4 are not within");
  EXPECT_ERROR(array.slice(-1, 2), ValueError, "rows -1 to 2 are not within");
}

TEST_P(Memory, IsKeptForTheNextCall) {
  const auto address = [&] {
    return AnyArray::uninitialized(DType::uint8, 1 << 20, device(), stream()).data();
  };
  const void* first = address();
  EXPECT_EQ(address(), first);
}

TEST_P(Memory, ExhaustionNamesTheSizeAndLeavesTheDeviceUsable) {
  EXPECT_ERROR(AnyArray::uninitialized(DType::uint8, std::int64_t{1} << 50, device(), stream()),
               MemoryError, "1.0 PiB");
  EXPECT_ERROR(AnyArray::uninitialized(DType::int64, std::int64_t{1} << 62, device(), stream()),
               MemoryError, "32.0 EiB");
  EXPECT_THAT(to_device<int>({1, 2}).to_vector(), ElementsAre(1, 2));
}

TEST_P(Memory, OfAnObjectOutlivesItsStreamAndIsReadyOnAnother) {
  Array<std::uint8_t> shared;
  {
    Context context(device(), Stream::create(device(), GetParam().ordering));
    shared = context.allocate<std::uint8_t>(1 << 24);
    context.writes(shared);
    for (int round = 1; round <= 20; ++round)
      context.fill_bytes(shared.data(), round, shared.size());
  }
  Context context(device(), stream());
  context.reads(shared);
  EXPECT_EQ(context.read(shared.data() + shared.size() - 1), 20);
}

using RowSplitsChecks = DeviceTest;
ON_EVERY_DEVICE(RowSplitsChecks);

TEST_P(RowSplitsChecks, NameTheFaultOnHostAndDevice) {
  Context context(device(), stream());
  const auto expect_refused = [&](const std::vector<std::int32_t>& splits, const char* words) {
    EXPECT_ERROR(detail::prepare_splits(context, splits, 5, "row_splits"), ValueError, words);
    EXPECT_ERROR(detail::prepare_splits(context, to_device(splits), 5, "row_splits"), ValueError,
                 words);
  };
  expect_refused({}, "B + 1 entries");
  expect_refused({1, 5}, "row_splits must start at 0, but starts at 1");
  expect_refused({0, 4, 3, 5}, "falls from 4 to 3 at position 2");
  expect_refused({0, 2, 4}, "must end at the number of rows, 5, but ends at 4");
  EXPECT_ERROR(detail::prepare_splits(context, std::vector<float>{0, 5}, 5, "row_splits"),
               TypeError, "must be int32 or int64, but is float32");
}

TEST_P(RowSplitsChecks, CanBeSkippedWithoutAWaitAndStayInBounds) {
  if (device().is_cpu()) return;
  Context context(device(), stream());
  const auto unchecked = [&](const std::vector<std::int64_t>& values) {
    const auto splits = to_device(values);
    detail::Splits result;
    EXPECT_EQ(
        count_work([&] { result = detail::prepare_splits(context, splits, 5, "s", false); }).waits,
        0);
    return result.offsets.to_vector();
  };
  EXPECT_THAT(unchecked({0, 2, 2, 5}), ElementsAre(0, 2, 2, 5));
  EXPECT_THAT(unchecked({0, 9, 2, 5}), ElementsAre(0, 5, 5, 5));
  EXPECT_THAT(unchecked({-1, 2, 2, 5}), ElementsAre(0, 5, 5, 5));
}

}  // namespace
}  // namespace voxnear::testing
