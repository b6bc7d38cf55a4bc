// Voxel grids and nearest neighbours for a batch of two clouds, on every device present.

#include <voxnear/voxnear.h>

#include <cstdint>
#include <iostream>
#include <vector>

int main() try {
  const std::vector<float> xyz = {0, 0, 0, 1, 0, 0, 3, 0, 0,  // the first cloud
                                  0, 0, 0, 0, 9, 0};          // the second
  const voxnear::View points(xyz.data(), {5, 3});
  const std::vector<std::int64_t> row_splits = {0, 3, 5};

  bool right = true;
  for (const voxnear::Device device : voxnear::devices()) {
    const auto grids =
        voxnear::GridBatch::from_points(points, row_splits, {.voxel_size = 1.0, .device = device})
            .dilate();
    const voxnear::NeighborIndex index(points, row_splits, {.device = device});
    const auto found = index.knn(std::nullopt, 1, {}, {.exclude_self = true});
    const auto nearest = found.indices.as<std::int32_t>().to_vector();

    std::cout << device.name() << ": " << grids.num_voxels() << " voxels, "
              << grids.to_nanovdb().size() << " bytes as NanoVDB; nearest rows:";
    for (const std::int32_t row : nearest) std::cout << ' ' << row;
    std::cout << '\n';
    right &= grids.num_voxels() == 6 * 9 + 2 * 27 && nearest == std::vector{1, 0, 1, 4, 3};
  }
  return right ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
