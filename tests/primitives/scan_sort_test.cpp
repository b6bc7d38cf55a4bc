#include "primitives/scan_sort.h"

#include <algorithm>
#include <numeric>
#include <random>

#include "support/targets.h"

namespace voxnear::testing {
namespace {

using detail::Context;

class Primitives : public DeviceTest {
 protected:
  // Keys keep only the bits in `used`, which makes ties and digits that never vary.
  template <class Key>
  void expect_stable_sort(int count, Key used, int begin_bit, int end_bit) {
    std::mt19937_64 random(count);
    std::vector<Key> keys(count);
    for (Key& key : keys) key = static_cast<Key>(random()) & used;
    std::vector<std::uint32_t> order(count);
    std::iota(order.begin(), order.end(), 0);

    Context context(device(), stream());
    AnyArray paired = to_device(keys);
    AnyArray alone = to_device(keys);
    Array<std::uint32_t> values = to_device(order);
    detail::sort_op(context, paired, &values, end_bit, begin_bit);
    detail::sort_op(context, alone, nullptr, end_bit, begin_bit);

    const auto bits = [&](std::uint32_t row) {
      return end_bit == begin_bit
                 ? 0
                 : std::uint64_t{keys[row]} << (64 - end_bit) >> (64 - end_bit + begin_bit);
    };
    std::ranges::stable_sort(order, {}, bits);
    std::vector<Key> sorted(count);
    std::ranges::transform(order, sorted.begin(), [&](std::uint32_t row) { return keys[row]; });
    SCOPED_TRACE(::testing::Message() << count << " keys, bits " << begin_bit << " to " << end_bit);
    EXPECT_TRUE(values.to_vector() == order);
    EXPECT_TRUE(paired.as<Key>().to_vector() == sorted);
    EXPECT_TRUE(alone.as<Key>().to_vector() == sorted);
  }
};
ON_EVERY_DEVICE(Primitives);

TEST_P(Primitives, ScanWritesTheTotalAndPasses32Bits) {
  Context context(device(), stream());
  for (const int count : {0, 1, 33, 5000, 300'001}) {
    std::vector<std::int32_t> counts(count);
    std::iota(counts.begin(), counts.end(), 1'000'000'000);
    std::vector<std::int64_t> sums{0};
    for (const std::int32_t one : counts) sums.push_back(sums.back() + one);
    EXPECT_TRUE(detail::scan_op(context, to_device(counts)).to_vector() == sums) << count;
  }
}

TEST_P(Primitives, SortIsStableAndLooksOnlyAtItsBits) {
  for (const int count : {0, 1, 2, 41, 1000, 8192, 8193, 150'000}) {
    expect_stable_sort<std::uint32_t>(count, ~0U, 0, 32);
    expect_stable_sort<std::uint32_t>(count, ~0U, 3, 14);
    expect_stable_sort<std::uint32_t>(count, ~0U, 0, 0);
    expect_stable_sort<std::uint64_t>(count, ~0ULL, 0, 64);
    expect_stable_sort<std::uint64_t>(count, 0x0001'0003'0000'00F1, 0, 61);
  }
}

TEST_P(Primitives, ChainWithoutAWait) {
  Context context(device(), stream());
  std::vector<std::uint32_t> falling(50'000);
  std::iota(falling.rbegin(), falling.rend(), 0);
  AnyArray keys = to_device(falling);
  Array<std::int64_t> sums;
  const auto work = count_work([&] {
    detail::sort_op(context, keys, nullptr, 16, 0);
    const View sorted(static_cast<std::int32_t*>(keys.mutable_data()), keys.shape(), device());
    sums = detail::scan_op(context, sorted);
  });
  EXPECT_EQ(work.launches, 2);
  EXPECT_EQ(work.waits, 0);
  EXPECT_EQ(sums.to_vector()[1001], 1000 * 1001 / 2);
}

}  // namespace
}  // namespace voxnear::testing
