// A stable sort by cell puts each voxel's points side by side, first point first. Counting the
// first points in row order then numbers the voxels.

#include <algorithm>
#include <bit>

#include "algorithms/voxel_bins/voxel_bins.h"
#include "backend/executor.h"

namespace voxnear::detail {
namespace {

struct SortedCells {
  Array<std::uint64_t> cells;
  Array<std::uint32_t> rows;
  std::uint64_t outside;  ///< the cell of points beyond the range; it sorts last
};

SortedCells sort_by_cell(Executor& executor, const Array<float>& array, const BinOptions options) {
  SortedCells sorted{
      executor.context().allocate<std::uint64_t>(array.rows()),
      executor.context().allocate<std::uint32_t>(array.rows()),
      static_cast<std::uint64_t>(options.cells[0]) * options.cells[1] * options.cells[2]};
  const float* points = array.data();
  const std::int64_t width = array.shape()[1];
  std::uint64_t* cells = sorted.cells.data();
  std::uint32_t* rows = sorted.rows.data();
  const std::uint64_t outside = sorted.outside;
  executor.for_each("find cells", array.rows(), [=] VOXNEAR_DEVICE(std::int64_t row) {
    std::uint64_t cell = 0;
    bool inside = true;
    for (int axis = 2; axis >= 0 && inside; --axis) {
      const float index =
          round_down((points[row * width + axis] - options.lower[axis]) / options.size[axis]);
      inside =
          index >= 0 && index < 0x1p31F && static_cast<std::int32_t>(index) < options.cells[axis];
      if (inside) cell = cell * options.cells[axis] + static_cast<std::uint64_t>(index);
    }
    cells[row] = inside ? cell : outside;
    rows[row] = static_cast<std::uint32_t>(row);
  });
  executor.sort_pairs(sorted.cells, sorted.rows, static_cast<int>(std::bit_width(outside)));
  return sorted;
}

void pad_with_means(Executor& executor, const VoxelBins& bins) {
  float* points = bins.points.data();
  const std::int32_t* counts = bins.counts.data();
  const std::int64_t room = bins.points.shape()[1];
  const std::int64_t width = bins.points.shape()[2];
  executor.for_each("pad with means", bins.counts.size() * width,
                    [=] VOXNEAR_DEVICE(std::int64_t i) {
                      float* column = points + i / width * room * width + i % width;
                      const std::int32_t count = counts[i / width];
                      float sum = 0;
                      for (std::int64_t at = 0; at < count; ++at) sum += column[at * width];
                      for (std::int64_t at = count; at < room; ++at)
                        column[at * width] = sum / static_cast<float>(count);
                    });
}

VoxelBins bin(Context& context, const Array<float>& array, const BinOptions& given) {
  Executor executor(context);
  const BinOptions options = given;
  const std::int64_t count = array.rows();
  const std::int64_t width = array.shape()[1];
  const SortedCells sorted = sort_by_cell(executor, array, options);
  const std::uint64_t* cells = sorted.cells.data();
  const std::uint32_t* rows = sorted.rows.data();
  const std::uint64_t outside = sorted.outside;

  const auto flag_array = context.allocate<std::uint8_t>(count);
  const auto number_array = context.allocate<std::int32_t>(count + 1);
  std::uint8_t* is_first = flag_array.data();
  std::int32_t* numbers = number_array.data();
  executor.for_each("mark first points", count, [=] VOXNEAR_DEVICE(std::int64_t i) {
    is_first[rows[i]] = cells[i] != outside && (i == 0 || cells[i - 1] != cells[i]) ? 1 : 0;
  });
  executor.exclusive_scan(is_first, numbers, count);
  const std::int64_t kept =
      std::min<std::int64_t>(options.most_voxels, context.read(numbers + count));

  VoxelBins bins{context.allocate<float>({kept, options.most_points, width}),
                 context.allocate<std::int32_t>({kept, 3}), context.allocate<std::int32_t>(kept),
                 context.allocate<std::int64_t>(count)};
  context.zero(bins.points);
  const float* points = array.data();
  float* binned = bins.points.data();
  std::int32_t* indices = bins.indices.data();
  std::int32_t* counts = bins.counts.data();
  std::int64_t* voxels = bins.voxels.data();
  executor.for_each("fill bins", count, [=] VOXNEAR_DEVICE(std::int64_t i) {
    const std::uint64_t cell = cells[i];
    std::int64_t first = i;  // of the cell: gallop back, then halve
    std::int64_t step = 1;
    for (; first >= step && cells[first - step] == cell; step *= 2) first -= step;
    for (; step > 0; step /= 2) first -= first >= step && cells[first - step] == cell ? step : 0;
    const std::int64_t voxel = cell == outside ? kept : numbers[rows[first]];
    voxels[rows[i]] = voxel < kept ? voxel : -1;
    if (voxel >= kept) return;
    for (std::int64_t column = 0; column < width && i - first < options.most_points; ++column) {
      binned[(voxel * options.most_points + i - first) * width + column] =
          points[rows[i] * width + column];
    }
    if (i + 1 < count && cells[i + 1] == cell) return;
    counts[voxel] = static_cast<std::int32_t>(minimum(i + 1 - first, options.most_points));
    indices[3 * voxel] = static_cast<std::int32_t>(cell / options.cells[0] / options.cells[1]);
    indices[3 * voxel + 1] = static_cast<std::int32_t>(cell / options.cells[0] % options.cells[1]);
    indices[3 * voxel + 2] = static_cast<std::int32_t>(cell % options.cells[0]);
  });
  if (options.pad_with_mean) pad_with_means(executor, bins);
  return bins;
}

const Implements registration(bin_op, bin);

}  // namespace
}  // namespace voxnear::detail
