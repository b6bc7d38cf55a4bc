#include "voxnear/periodic.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>

#include "support/resources.h"
#include "support/targets.h"

namespace voxnear::testing {
namespace {

using ::testing::ElementsAre;

using Cell = std::array<double, 9>;

constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
constexpr double kInfinity = std::numeric_limits<double>::infinity();

constexpr Cell kSkewed{4, 0.2, 0, 3.1, 3, -0.4, -1.7, 2.2, 3.5};
constexpr Cell kTiny{0.9, 0, 0, 0.3, 1.1, 0, 0, -0.2, -0.8};
constexpr Cell kUnit{1, 0, 0, 0, 1, 0, 0, 0, 1};

/// Members one after another, each with its cell.
struct System {
  /// Adds a member whose points lie from `low` to `high` in fractional coordinates.
  System& add(std::int64_t rows, const Cell& cell, double low = 0, double high = 1) {
    std::mt19937 random(points.size() + rows);
    for (std::int64_t row = 0; row < rows; ++row) {
      std::array<double, 3> along{};
      for (double& each : along) each = std::uniform_real_distribution(low, high)(random);
      for (int axis = 0; axis < 3; ++axis) {
        points.push_back(along[0] * cell[axis] + along[1] * cell[3 + axis] +
                         along[2] * cell[6 + axis]);
      }
    }
    splits.push_back(splits.back() + rows);
    cells.insert(cells.end(), cell.begin(), cell.end());
    return *this;
  }

  std::vector<double> points = {};
  std::vector<std::int64_t> splits = {0};
  std::vector<double> cells = {};
};

struct Lists {
  std::vector<std::int64_t> pairs;
  std::vector<std::int32_t> shifts;
  std::vector<double> distances;
};

/// Tries every pair with every shift of up to `most` cells in each periodic direction.
template <class T>
Lists reference(const System& system, double radius, const PeriodicOptions& options, int most) {
  std::vector<std::array<int, 3>> shifts;
  const auto range = [&](int k) { return options.periodic[k] ? most : 0; };
  for (int a = -range(0); a <= range(0); ++a) {
    for (int b = -range(1); b <= range(1); ++b) {
      for (int c = -range(2); c <= range(2); ++c) shifts.push_back({a, b, c});
    }
  }
  const std::vector<T> points(system.points.begin(), system.points.end());
  Lists lists;
  for (std::size_t member = 0; member + 1 < system.splits.size(); ++member) {
    const double* cell = &system.cells[9 * member];
    for (std::int64_t i = system.splits[member]; i < system.splits[member + 1]; ++i) {
      for (std::int64_t j = system.splits[member]; j < system.splits[member + 1]; ++j) {
        for (const std::array<int, 3>& shift : shifts) {
          const auto order = std::pair(j, shift) <=> std::pair(i, std::array{0, 0, 0});
          if (std::is_eq(order) || (options.half && std::is_lt(order))) continue;
          double sum = 0;
          for (int axis = 0; axis < 3; ++axis) {
            const double along =
                (double{points[3 * j + axis]} - points[3 * i + axis]) +
                (shift[0] * cell[axis] + shift[1] * cell[3 + axis] + shift[2] * cell[6 + axis]);
            sum += along * along;
          }
          const auto distance = static_cast<T>(std::sqrt(sum));
          if (!std::isfinite(sum) || distance > static_cast<T>(radius)) continue;
          EXPECT_LT(std::max({std::abs(shift[0]), std::abs(shift[1]), std::abs(shift[2])}), most)
              << "the reference may have tried too few shifts";
          lists.pairs.insert(lists.pairs.end(), {i, j});
          lists.shifts.insert(lists.shifts.end(), shift.begin(), shift.end());
          lists.distances.push_back(distance);
        }
      }
    }
  }
  return lists;
}

template <class To, class From>
std::vector<To> converted(const std::vector<From>& values) {
  return {values.begin(), values.end()};
}

class Periodic : public DeviceTest {
 protected:
  template <class T>
  Lists find(const System& system, double radius, PeriodicOptions options = {}) const {
    options.row_splits = system.splits;
    const View cells(system.cells.data(), {std::ssize(system.splits) - 1, 3, 3});
    const PeriodicPairs found = periodic_pairs(to_device(converted<T>(system.points), 3), radius,
                                               cells, options, stream().with_resource(resource));
    return {options.index_dtype == DType::int64
                ? found.pairs.as<std::int64_t>().to_vector()
                : converted<std::int64_t>(found.pairs.as<std::int32_t>().to_vector()),
            found.shifts.to_vector(), converted<double>(found.distances.as<T>().to_vector())};
  }

  /// In both types, to the byte. Returns the number of pairs.
  std::size_t expect_as_reference(const System& system, double radius, int most,
                                  const PeriodicOptions& options = {}) const {
    const auto expect_same = [](const Lists& found, const Lists& expected) {
      EXPECT_EQ(found.distances.size(), expected.distances.size());
      EXPECT_TRUE(found.pairs == expected.pairs);
      EXPECT_TRUE(found.shifts == expected.shifts);
      EXPECT_TRUE(found.distances == expected.distances);
      return expected.distances.size();
    };
    expect_same(find<float>(system, radius, options),
                reference<float>(system, radius, options, most));
    return expect_same(find<double>(system, radius, options),
                       reference<double>(system, radius, options, most));
  }

  std::shared_ptr<WatchedResource> resource = std::make_shared<WatchedResource>();
};
ON_EVERY_DEVICE(Periodic);

TEST_P(Periodic, GivesShiftsThatTakeTheSecondPointToTheFirst) {
  const std::vector<float> lengths{10, 20, 30};
  const PeriodicPairs found =
      periodic_pairs(to_device(std::vector<float>{1, 0, 0, 9, 20, 0}, 3), 2, lengths, {}, stream());
  EXPECT_THAT(found.pairs.as<std::int32_t>().to_vector(), ElementsAre(0, 1, 1, 0));
  EXPECT_THAT(found.shifts.to_vector(), ElementsAre(-1, -1, 0, 1, 1, 0));
  EXPECT_THAT(found.distances.as<float>().to_vector(), ElementsAre(2, 2));
}

TEST_P(Periodic, IsExactInABatchOfSkewedAndSmallCellsWithPointsOutside) {
  System system = System().add(50, kSkewed, -1, 2).add(0, {}).add(3, kTiny, -1, 2).add(1, kUnit);
  system.points[7] = kNaN;
  system.points[30] = -kInfinity;
  const std::size_t full = expect_as_reference(system, 2.1, 7);
  EXPECT_GT(full, 2000);
  EXPECT_EQ(2 * expect_as_reference(system, 2.1, 7, {.half = true, .index_dtype = DType::int64}),
            full);
}

TEST_P(Periodic, RepeatsOnlyAlongTheVectorsThatItIsTold) {
  for (int flags = 0; flags < 7; ++flags) {
    const std::array<bool, 3> periodic{(flags & 1) != 0, (flags & 2) != 0, (flags & 4) != 0};
    System system = System().add(40, kSkewed, -0.5, 1.5);
    // As in files of slabs and molecules, which leave the other vectors zero.
    for (int i = 0; i < 9; ++i) system.cells[i] *= periodic[i / 3] ? 1 : 0;
    EXPECT_GT(expect_as_reference(system, 3, 5, {.periodic = periodic}), 100);
  }
}

TEST_P(Periodic, FindsEveryImageOfOneAtomInACellSmallerThanTheRadius) {
  // The whole points within 2 and within 10 of the origin number 33 and 4,169.
  EXPECT_EQ(expect_as_reference(System().add(1, kUnit), 2, 3), 32);
  EXPECT_EQ(expect_as_reference(System().add(1, kUnit, 5, 6), 10, 11), 4168);
}

// Points have about 40, 380 and 780 pairs.
TEST_P(Periodic, OrdersRowsOfEveryLength) {
  for (const double radius : {1.0, 2.15, 2.75}) {
    EXPECT_GT(expect_as_reference(System().add(9, kUnit), radius, 4), 0);
  }
}

// Wrapping rounds these points, and their neighbours lie on the radius to the last bit.
TEST_P(Periodic, DecidesPairsOnTheRadiusByTheOriginalPoints) {
  System crystal{.splits = {0, 27}, .cells = {0.3, 0, 0, 0, 0.3, 0, 0, 0, 0.3}};
  for (int i = 0; i < 27; ++i) {
    for (const int at : {i / 9, i / 3 % 3, i % 3}) crystal.points.push_back(0.1 * (at + 3000));
  }
  for (const double radius : {0.1, 0.1 * std::sqrt(2.0), 0.3}) {
    EXPECT_GT(expect_as_reference(crystal, radius, 3), 0);
  }
}

TEST_P(Periodic, TakesRadiusZeroAndWithoutRepeatsInfinity) {
  const System pair{{0.5, 0.5, 0.5, 1.5, 0.5, -0.5}, {0, 2}, {kUnit.begin(), kUnit.end()}};
  EXPECT_EQ(expect_as_reference(pair, 0, 2), 2);
  EXPECT_EQ(expect_as_reference(System().add(9, kUnit), kInfinity, 1, {.periodic = {}}), 72);
}

TEST_P(Periodic, TakesNoPointsAndOnlyPointsThatAreNotFinite) {
  EXPECT_EQ(expect_as_reference(System().add(0, kUnit), 1, 1), 0);
  EXPECT_EQ(expect_as_reference(System().add(4, {}).add(0, kUnit), 0, 1, {.periodic = {}}), 12);
  System missing = System().add(2, kUnit);
  std::ranges::fill(missing.points, kNaN);
  EXPECT_EQ(expect_as_reference(missing, 1, 1), 0);
}

// A supercell has the pairs of its unit cell, once for each copy.
TEST_P(Periodic, FindsTheShellsOfALargeCrystal) {
  const int side = static_cast<int>(sized(36, 17));
  System crystal{.splits = {0, side * side * side},
                 .cells = {1.0 * side, 0, 0, 3.0 * side, 1.0 * side, 0, 0, 0, 1.0 * side}};
  for (int i = 0; i < side * side * side; ++i) {
    for (const int at : {i / side / side, i / side % side, i % side}) crystal.points.push_back(at);
  }
  const Lists found = find<float>(crystal, 2);
  const std::int64_t atoms = crystal.splits.back();
  ASSERT_EQ(found.distances.size(), 32 * atoms);
  EXPECT_EQ(std::ranges::count(found.distances, 1.0), 6 * atoms);
  EXPECT_EQ(std::ranges::count(found.distances, 2.0), 6 * atoms);
  std::int64_t misplaced = 0;
  for (std::int64_t p = 0; p < 32 * atoms; ++p) {
    misplaced += found.pairs[2 * p] != p / 32;
    misplaced += p % 32 > 0 && found.pairs[2 * p + 1] <= found.pairs[2 * p - 1];
  }
  EXPECT_EQ(misplaced, 0);
}

TEST_P(Periodic, WaitsThreeTimesAndLaunchesNoMoreForMoreMembers) {
  const auto work_for = [&](int members) {
    System system = System().add(4100, {20, 0, 0, 0, 20, 0, 0, 0, 20});
    for (int member = 1; member < members; ++member) system.add(1, kUnit);
    const AnyArray points = to_device(converted<float>(system.points), 3);
    const View cells(system.cells.data(), {members, 3, 3});
    return count_work([&] { periodic_pairs(points, 1, cells, {system.splits}, stream()); });
  };
  EXPECT_EQ(work_for(2).waits, 3);
  EXPECT_EQ(work_for(200).waits, 3);
  EXPECT_EQ(work_for(200).launches, work_for(2).launches);
}

TEST_P(Periodic, TakesTheCellFromTheDeviceAndAnswersInTheMemoryOfThePoints) {
  const std::vector<float> point{0, 0, 0};
  const PeriodicPairs found =
      periodic_pairs(View(point.data(), {1, 3}), 1, to_device(std::vector{1.0, 5.0, 5.0}),
                     {.device = device()}, stream());
  EXPECT_EQ(found.pairs.device(), Device::cpu());
  EXPECT_THAT(found.shifts.to_vector(), ElementsAre(-1, 0, 0, 1, 0, 0));
}

TEST_P(Periodic, NamesABadArgument) {
  const auto with_cell = [&](const Cell& cell, double radius = 1) {
    System system = System().add(1, kUnit).add(2, kUnit);
    std::ranges::copy(cell, system.cells.begin() + 9);
    find<float>(system, radius);
  };
  EXPECT_ERROR(with_cell({1, 0, 0, 0, 0, 0, 0, 0, 1}), ValueError, "cell[1] must have independent");
  EXPECT_ERROR(with_cell({1, 2, 3, 4, 5, 6, 7, 8, 9}), ValueError, "in the span of the others");
  EXPECT_ERROR(with_cell({1, 0, 0, 0, kNaN, 0, 0, 0, 1}), ValueError, "cell[1] must be finite");
  EXPECT_ERROR(with_cell(kUnit, -1), ValueError, "radius must be 0 or more");
  EXPECT_ERROR(with_cell(kUnit, kInfinity), ValueError, "too large for cell[0]");
  EXPECT_ERROR(with_cell(kUnit, 600), ValueError, "images, and the most is 2147483647");
  EXPECT_ERROR(find<double>(System().add(2, kUnit).add(1, kUnit, 1e9, 2e9), 1), ValueError,
               "but row 2 does not");

  const AnyArray points = to_device(std::vector<float>(6), 3);
  const std::vector<double> lengths{1, 1, 1};
  EXPECT_ERROR(periodic_pairs(points, 1, std::vector{1.0, 1.0}), ValueError,
               "cell must have shape [3], [3, 3] or [1, 3, 3], but has [2]");
  EXPECT_ERROR(periodic_pairs(points, 1, std::vector{1, 1, 1}), TypeError, "cell must be");
  EXPECT_ERROR(periodic_pairs(points.reshape({3, 2}), 1, lengths), ValueError, "points must have");
  EXPECT_ERROR(periodic_pairs(points, 1, lengths, {.index_dtype = DType::int8}), TypeError,
               "index_dtype must be");
}

TEST_P(Periodic, SurvivesEveryAllocationFailure) {
  const System system = System().add(60, kSkewed).add(2, kTiny);
  const AnyArray points = to_device(system.points, 3);
  expect_survives_every_allocation_failure(stream(), [&](const Stream& failing) {
    periodic_pairs(points, 1.5, View(system.cells.data(), {2, 3, 3}), {system.splits}, failing);
  });
}

}  // namespace
}  // namespace voxnear::testing
