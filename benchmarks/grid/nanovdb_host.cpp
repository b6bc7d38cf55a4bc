// NanoVDB's host builder, with members spread over as many threads as voxnear has. Its bytes must
// equal voxnear's.

#include <nanovdb/tools/CreateNanoGrid.h>
#include <nanovdb/tools/GridBuilder.h>

#include <atomic>
#include <cstring>
#include <thread>

#include "grid/workloads.h"
#include "support/harness.h"

namespace voxnear::benchmarks {
namespace {

using Handle = nanovdb::GridHandle<nanovdb::HostBuffer>;

Handle build_member(const Scene& scene, std::size_t member) {
  using Source = nanovdb::tools::build::Grid<nanovdb::ValueMask>;  // the lightest kind
  Source source(false);
  auto accessor = source.getAccessor();
  for (std::int64_t row = scene.splits[member]; row < scene.splits[member + 1]; ++row) {
    const auto [x, y, z] = scene.ijk[row];
    accessor.setValue({x, y, z}, true);
  }
  nanovdb::tools::CreateNanoGrid<Source> converter(source);
  converter.setChecksum(nanovdb::CheckMode::Disable);
  return converter.getHandle<nanovdb::ValueOnIndex>(0, /*includeStats=*/false,
                                                    /*includeTiles=*/false);
}

Handle build_all(const Scene& scene) {
  std::vector<Handle> handles(scene.shells.size());
  std::atomic<std::size_t> next = 0;
  std::vector<std::jthread> threads(get_num_threads());
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (std::size_t g = next++; g < handles.size(); g = next++)
        handles[g] = build_member(scene, g);
    });
  }
  threads.clear();
  return handles.size() == 1 ? std::move(handles[0])
                             : nanovdb::mergeGrids<nanovdb::HostBuffer, std::vector>(handles);
}

void add_cases(Device device) {
  if (!device.is_cpu()) return;
  for (const std::string name : {"big", "batch"}) {
    add_case(workload_name(Operation::from_coords, name), device, "nanovdb", [=] {
      const Scene& scene = scene_named(name);
      const auto handle = std::make_shared<Handle>();
      const auto check = [=, &scene] {
        const auto ours = GridBatch::from_coords(scene.view(), scene.splits).to_nanovdb();
        require(handle->bufferSize() == static_cast<std::size_t>(ours.size()) &&
                    std::memcmp(handle->data(), ours.data(), ours.size()) == 0,
                "the bytes differ from voxnear's");
      };
      return Case{[=, &scene] { *handle = build_all(scene); }, check, [=] { handle->reset(); }};
    });
  }
}

const Suite suite(add_cases);

}  // namespace
}  // namespace voxnear::benchmarks
