// voxnear's grid operations. "voxnear" includes writing NanoVDB's bytes; "voxnear-table" does not.

#include <algorithm>
#include <memory>
#include <optional>

#include "grid/workloads.h"
#include "support/harness.h"
#include "support/measured_memory.h"

namespace voxnear::benchmarks {
namespace {

std::map<std::string, double> memory_of(const Inputs& inputs, Operation operation) {
  const auto measured = std::make_shared<MeasuredResource>();
  set_memory_resource(inputs.grid.device(), measured);
  const GridBatch result = inputs.apply(operation);
  set_memory_resource(inputs.grid.device(), nullptr);
  return {{"bytes_a_leaf",
           static_cast<double>(measured->live) / static_cast<double>(result.num_leaves())},
          {"scratch_mb", static_cast<double>(measured->peak - measured->live) / 1e6}};
}

Case operation_case(const std::shared_ptr<const Inputs>& inputs, Operation operation,
                    bool with_bytes) {
  struct Result {
    GridBatch grid;
    Array<std::uint8_t> bytes;
  };
  const auto result = std::make_shared<std::optional<Result>>();
  return {.run =
              [=] {
                const GridBatch grid = inputs->apply(operation);
                *result = {grid, with_bytes ? grid.to_nanovdb() : Array<std::uint8_t>()};
              },
          .check = [=] { inputs->check(operation, (*result)->grid); },
          .reset = [=] { result->reset(); },
          .figures = [=] { return memory_of(*inputs, operation); }};
}

/// What a sparse network rebuilds at each step: four levels, each with its 3 x 3 x 3 kernel map.
Case pyramid_case(const std::shared_ptr<const Inputs>& inputs) {
  struct Level {
    GridBatch grid;
    AnyArray map;
  };
  const auto levels = std::make_shared<std::vector<Level>>();
  const auto run = [=] {
    GridBatch grid = inputs->grid;
    for (int level = 0; level < 4; ++level) {
      levels->push_back({grid, grid.kernel_map(grid, 3, 1)});
      grid = grid.conv_grid(2, 2);
    }
  };
  const auto check = [=] {
    inputs->check(Operation::coarsen, (*levels)[1].grid);
    for (const auto& [grid, map] : *levels) {
      // The last member's taps are symmetric: if a reaches b, then b reaches a by the opposite tap.
      const std::int64_t first = grid.row_splits()[grid.size() - 1];
      const auto rows = map.slice(first, map.rows()).as<std::int32_t>().to_vector();
      for (std::int64_t i = 0; i < std::ssize(rows); ++i) {
        const bool right = rows[i] < 0
                               ? i % 27 != 13
                               : rows.at((rows[i] - first) * 27 + 26 - i % 27) == first + i / 27;
        if (!right) require(false, "a kernel map is not symmetric");
      }
    }
  };
  return {run, check, [=] { levels->clear(); }};
}

Case lookup_case(const std::shared_ptr<const Inputs>& inputs) {
  const auto rows = std::make_shared<AnyArray>();
  const auto check = [=] {
    const auto found = rows->as<std::int32_t>().to_vector();
    const auto coords = inputs->grid.coords().to_vector();
    require(std::ranges::equal(found, inputs->scene.ijk,
                               [&](std::int32_t row, const Ijk& voxel) {
                                 return row >= 0 &&
                                        std::equal(voxel.begin(), voxel.end(), &coords[3 * row]);
                               }),
            "a row is wrong");
  };
  return {[=] { *rows = inputs->grid.lookup(inputs->ijk, inputs->scene.splits); }, check,
          [=] { *rows = {}; }};
}

void add_cases(Device device) {
  for (const std::string scene : kScenes) {
    for (const Operation operation : kOperations) {
      for (const bool with_bytes : {true, false}) {
        add_case(workload_name(operation, scene), device, with_bytes ? "voxnear" : "voxnear-table",
                 [=] { return operation_case(inputs_of(scene, device), operation, with_bytes); });
      }
    }
    if (scene != "big" && scene != "batch") continue;
    add_case("grid lookup " + scene, device, "voxnear",
             [=] { return lookup_case(inputs_of(scene, device)); });
    add_case("grid pyramid " + scene, device, "voxnear",
             [=] { return pyramid_case(inputs_of(scene, device)); });
  }
}

const Suite suite(add_cases);

}  // namespace
}  // namespace voxnear::benchmarks
