#pragma once

// What the CUDA and the SYCL example share: a row of voxels, a set of marked cells, and the body of
// a kernel that looks both up.

#include <voxnear/voxnear.h>

#include <cstdint>
#include <iostream>
#include <vector>

/// For the cell (x, 0, 0): its row in the grid and its slot in the set, each -1 if it is absent.
struct LookUp {
  VOXNEAR_HOST_DEVICE void operator()(std::int32_t x) const {
    out[2 * x] = grid.lookup(/*member=*/0, x, 0, 0);
    out[2 * x + 1] = marked.find(x, 0, 0);
  }

  voxnear::GridView grid;
  voxnear::HashView<std::int32_t> marked;
  std::int64_t* out;
};

/// `launch(body, count)` runs `body(x)` for each x below `count`, in the order of `stream`.
template <class Launch>
bool look_up_in_own_kernel(const voxnear::Stream& stream, const Launch& launch) {
  const voxnear::Device device = stream.device();
  const std::vector<std::int32_t> voxels = {1, 0, 0, 2, 0, 0};
  const std::vector<std::int32_t> marks = {3, 0, 0, 1, 0, 0};
  const auto grid = voxnear::GridBatch::from_coords(voxnear::View(voxels.data(), {2, 3}), {},
                                                    {.device = device}, stream);
  voxnear::HashSet marked({.device = device}, stream);
  marked.insert(voxnear::View(marks.data(), {2, 3}), stream);

  const auto out = voxnear::AnyArray::uninitialized(voxnear::DType::int64, {4, 2}, device, stream)
                       .as<std::int64_t>();
  launch(LookUp{grid.view(stream), marked.view<std::int32_t>(stream), out.data()}, 4);
  // The objects must outlive the kernel. These two calls make it safe to drop them at once.
  grid.record_use(stream);
  marked.record_use(stream);

  const std::vector<std::int64_t> found = out.to_vector();
  for (std::size_t x = 0; x < 4; ++x) {
    std::cout << "x = " << x << ": row " << found[2 * x] << ", slot " << found[2 * x + 1] << '\n';
  }
  return found == std::vector<std::int64_t>{-1, -1, 0, 1, 1, -1, -1, 0};
}
