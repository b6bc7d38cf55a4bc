// Dilating by several steps, and refining and coarsening by 4, beside the single steps repeated.

#include <memory>
#include <optional>

#include "grid/workloads.h"
#include "support/harness.h"

namespace voxnear::benchmarks {
namespace {

GridBatch in_one_call(const GridBatch& grid, Operation operation, int steps) {
  if (operation == Operation::dilate) return grid.dilate(steps);
  return operation == Operation::refine ? grid.refine(1 << steps) : grid.coarsen(1 << steps);
}

GridBatch repeated(GridBatch grid, Operation operation, int steps) {
  for (int step = 0; step < steps; ++step) grid = in_one_call(grid, operation, 1);
  return grid;
}

Case steps_case(Device device, Operation operation, int steps, bool at_once) {
  const GridBatch grid = inputs_of("big", device)->grid;
  const auto result = std::make_shared<std::optional<GridBatch>>();
  const auto apply = [=](bool once) {
    return once ? in_one_call(grid, operation, steps) : repeated(grid, operation, steps);
  };
  const auto check = [=] {
    const GridBatch other = apply(!at_once);
    require(
        other.num_voxels() == (*result)->num_voxels() && other.subtract(**result).num_voxels() == 0,
        "one call and repeated steps differ");
  };
  return {[=] { *result = apply(at_once); }, check, [=] { result->reset(); }};
}

void add_cases(Device device) {
  constexpr std::pair<Operation, int> kCases[] = {{Operation::dilate, 2},
                                                  {Operation::dilate, 3},
                                                  {Operation::refine, 2},
                                                  {Operation::coarsen, 2}};
  for (const auto& [operation, steps] : kCases) {
    for (const bool at_once : {true, false}) {
      add_case(workload_name(operation, "big") + ", " + std::to_string(steps) + " steps", device,
               at_once ? "voxnear" : "voxnear-repeated",
               [=] { return steps_case(device, operation, steps, at_once); });
    }
  }
}

const Suite suite(add_cases);

}  // namespace
}  // namespace voxnear::benchmarks
