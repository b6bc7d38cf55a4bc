// OpenVDB's dilation of a mask tree, in place: copying the tree beforehand is not timed.

#include <oneapi/tbb/task_arena.h>
#include <openvdb/openvdb.h>
#include <openvdb/tools/Morphology.h>

#include "grid/workloads.h"
#include "support/harness.h"

namespace voxnear::benchmarks {
namespace {

Case dilate_case(const std::shared_ptr<const Inputs>& inputs) {
  const auto source = std::make_shared<openvdb::MaskTree>();
  // In row order, so that its leaves lie in memory as they are visited.
  const std::vector<std::int32_t> ijk = inputs->grid.coords().to_vector();
  for (std::size_t i = 0; i < ijk.size(); i += 3)
    source->setValueOn({ijk[i], ijk[i + 1], ijk[i + 2]});
  const auto tree = std::make_shared<std::unique_ptr<openvdb::MaskTree>>();
  const auto arena = std::make_shared<tbb::task_arena>(get_num_threads());
  const auto run = [=] {
    arena->execute([&] {
      openvdb::tools::dilateActiveValues(**tree, 1, openvdb::tools::NN_FACE_EDGE_VERTEX,
                                         openvdb::tools::IGNORE_TILES, get_num_threads() > 1);
    });
  };
  const auto check = [=] {
    require(static_cast<std::int64_t>((*tree)->activeVoxelCount()) ==
                inputs->grid.dilate().num_voxels(),
            "the voxels differ from voxnear's");
  };
  return {run, check, [=] { *tree = std::make_unique<openvdb::MaskTree>(*source); }};
}

void add_cases(Device device) {
  if (!device.is_cpu()) return;
  add_case(workload_name(Operation::dilate, "big"), device, "openvdb",
           [=] { return dilate_case(inputs_of("big", device)); });
}

const Suite suite(add_cases);

}  // namespace
}  // namespace voxnear::benchmarks
