// NanoVDB's CUDA tools, which take one grid at a time: a loop over the members, and then a merge of
// the handles. Its pool of memory is kept between calls.

#include <nanovdb/cuda/GridHandle.cuh>
#include <nanovdb/tools/cuda/CoarsenGrid.cuh>
#include <nanovdb/tools/cuda/DilateGrid.cuh>
#include <nanovdb/tools/cuda/MergeGrids.cuh>
#include <nanovdb/tools/cuda/PointsToGrid.cuh>
#include <nanovdb/tools/cuda/PruneGrid.cuh>
#include <nanovdb/tools/cuda/RefineGrid.cuh>

#include "grid/workloads.h"
#include "support/harness.h"

namespace voxnear::benchmarks {
namespace {

using OnIndex = nanovdb::ValueOnIndex;
using Handle = nanovdb::GridHandle<nanovdb::cuda::DeviceBuffer>;
namespace tools = nanovdb::tools::cuda;

/// A batch as NanoVDB grids on the device.
struct Chain {
  explicit Chain(const GridBatch& grid)
      : bytes(grid.to_nanovdb()), offsets(grid.nanovdb_offsets()) {}

  const nanovdb::NanoGrid<OnIndex>* operator[](std::size_t member) const {
    return reinterpret_cast<const nanovdb::NanoGrid<OnIndex>*>(bytes.data() + offsets[member]);
  }

  Array<std::uint8_t> bytes;
  std::vector<std::int64_t> offsets;
};

class Peer {
 public:
  explicit Peer(const std::shared_ptr<const Inputs>& inputs)
      : inputs_(inputs),
        grids_(inputs->grid),
        shifted_(inputs->shifted),
        even_z_(AnyArray::copy_of(
            std::vector<std::uint64_t>(8 * inputs->grid.num_leaves(), 0x5555555555555555),
            inputs->grid.device())) {
    cudaMemPool_t pool = nullptr;
    std::uint64_t keep_all = UINT64_MAX;
    cudaCheck(cudaDeviceGetDefaultMemPool(&pool, 0));
    cudaCheck(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep_all));
  }

  void run(Operation operation) {
    std::vector<Handle> handles;
    for (std::size_t g = 0; g < inputs_->scene.shells.size(); ++g)
      handles.push_back(apply(operation, g));
    result =
        handles.size() == 1
            ? std::move(handles[0])
            : nanovdb::cuda::mergeGridHandles<nanovdb::cuda::DeviceBuffer, std::vector>(handles);
  }

  /// This version leaves junk in some padding, so sizes and counts are compared.
  void check(Operation operation) {
    const GridBatch ours = inputs_->apply(operation);
    const std::vector<std::int64_t> offsets = ours.nanovdb_offsets();
    const std::vector<std::int64_t> splits = ours.row_splits();
    require(static_cast<std::int64_t>(result.bufferSize()) == offsets.back(),
            "the size differs from voxnear's");
    for (std::int64_t g = 0; g < ours.size(); ++g) {
      nanovdb::TreeData tree;
      const auto* grid = static_cast<const std::uint8_t*>(result.deviceData()) + offsets[g];
      cudaCheck(
          cudaMemcpy(&tree, grid + sizeof(nanovdb::GridData), sizeof(tree), cudaMemcpyDefault));
      require(static_cast<std::int64_t>(tree.mVoxelCount) == splits[g + 1] - splits[g],
              "the voxels differ from voxnear's");
    }
  }

  Handle result;

 private:
  Handle apply(Operation operation, std::size_t g) const {
    switch (operation) {
      case Operation::dilate:
        return tools::DilateGrid<OnIndex>(grids_[g]).getHandle();
      case Operation::refine:
        return tools::RefineGrid<OnIndex>(grids_[g]).getHandle();
      case Operation::coarsen:
        return tools::CoarsenGrid<OnIndex>(grids_[g]).getHandle();
      case Operation::merge:
        return tools::MergeGrids<OnIndex>(grids_[g], shifted_[g]).getHandle();
      case Operation::prune:
        return tools::PruneGrid<OnIndex>(grids_[g],
                                         static_cast<const nanovdb::Mask<3>*>(even_z_.data()))
            .getHandle();
      default: {
        const std::vector<std::int64_t>& splits = inputs_->scene.splits;
        auto* ijk = static_cast<nanovdb::Coord*>(inputs_->ijk.mutable_data());
        return tools::voxelsToGrid<OnIndex>(ijk + splits[g], splits[g + 1] - splits[g]);
      }
    }
  }

  std::shared_ptr<const Inputs> inputs_;
  Chain grids_;
  Chain shifted_;
  AnyArray even_z_;
};

void add_cases(Device device) {
  if (device != Device::cuda(0)) return;
  for (const std::string scene : {"big", "batch", "centred"}) {
    for (const Operation operation : kOperations) {
      add_case(workload_name(operation, scene), device, "nanovdb", [=] {
        const auto peer = std::make_shared<Peer>(inputs_of(scene, device));
        return Case{[=] { peer->run(operation); }, [=] { peer->check(operation); },
                    [=] { peer->result.reset(); }};
      });
    }
  }
}

const Suite suite(add_cases);

}  // namespace
}  // namespace voxnear::benchmarks
