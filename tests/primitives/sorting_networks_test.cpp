// The networks are plain C++ for one thread, so the CPU can test the sizes that only CUDA uses.

#include "primitives/kernels/sorting_networks.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <vector>

namespace voxnear::testing {
namespace {

/// Few distinct values, for ties.
std::vector<int> drawn(int count, std::mt19937& random) {
  std::vector<int> values(count);
  const unsigned kinds = 2 + random() % 40;
  for (int& value : values) value = static_cast<int>(random() % kinds);
  return values;
}

template <class Network>
void expect_sorts(std::vector<int> values, const Network& network) {
  std::vector<int> expected = values;
  std::ranges::sort(expected);
  network([&](auto i, auto j) {
    if (values.at(j) < values.at(i)) std::swap(values[i], values[j]);
  });
  EXPECT_EQ(values, expected);
}

template <int kCount>
void expect_networks_sort() {
  std::mt19937 random(kCount);
  for (int trial = 0; trial < 500 && !::testing::Test::HasFailure(); ++trial) {
    std::vector<int> values = drawn(kCount, random);
    expect_sorts(values, [](const auto& order) { detail::sort_odd_even<0, kCount>(order); });
    const auto peak = values.begin() + trial % kCount;
    std::sort(values.begin(), peak);
    std::sort(peak, values.end(), std::greater());
    expect_sorts(values, [](const auto& order) { detail::merge_bitonic<0, kCount>(order); });
  }
}

TEST(SortingNetworks, SortEachSizeOfShortlist) {
  expect_networks_sort<8>();
  expect_networks_sort<16>();
  expect_networks_sort<32>();
}

TEST(SortingNetworks, SortAnyNumberInMemory) {
  std::mt19937 random(1);
  for (int count = 0; count < 140; ++count) {
    expect_sorts(drawn(count, random),
                 [&](const auto& order) { detail::sort_by_group({}, count, order); });
  }
}

}  // namespace
}  // namespace voxnear::testing
