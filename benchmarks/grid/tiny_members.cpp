// A million voxels in members of ten, where the work for each member decides the time.

#include <algorithm>
#include <memory>
#include <optional>
#include <random>

#include "support/harness.h"
#include "voxnear/grid_batch.h"

namespace voxnear::benchmarks {
namespace {

/// Coordinates are uniform from `low` up to `high`.
Case tiny_members_case(std::int32_t low, std::int32_t high, Device device) {
  constexpr std::int64_t kVoxels = 1'000'000;
  constexpr std::int64_t kVoxelsOfMember = 10;
  std::mt19937 random(1);
  std::uniform_int_distribution<std::int32_t> coordinate(low, high - 1);
  std::vector<std::int32_t> values(3 * kVoxels);
  std::ranges::generate(values, [&] { return coordinate(random); });
  std::vector<std::int64_t> splits;
  for (std::int64_t row = 0; row <= kVoxels; row += kVoxelsOfMember) splits.push_back(row);

  const auto ijk = AnyArray::copy_of(View<const std::int32_t>(values.data(), {kVoxels, 3}), device);
  const auto grid = std::make_shared<std::optional<GridBatch>>();
  const auto check = [=] {
    auto rows = (*grid)->lookup(ijk, splits).as<std::int32_t>().to_vector();
    std::ranges::sort(rows);
    const auto distinct = std::ranges::unique(rows).begin() - rows.begin();
    require(rows.front() == 0 && distinct == (*grid)->num_voxels(), "the voxels are wrong");
  };
  return {[=] { *grid = GridBatch::from_coords(ijk, splits); }, check, [=] { grid->reset(); }};
}

void add_cases(Device device) {
  // Boxes of one, eight and many lower nodes.
  for (const auto& [low, high] : {std::pair{0, 64}, {-64, 64}, {0, 1000}}) {
    add_case(
        "grid from_coords members of 10 in " + std::to_string(low) + ".." + std::to_string(high),
        device, "voxnear", [=] { return tiny_members_case(low, high, device); });
  }
}

const Suite suite(add_cases);

}  // namespace
}  // namespace voxnear::benchmarks
