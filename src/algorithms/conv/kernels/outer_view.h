#pragma once

// How every engine cuts a weight's gradient into tasks.

#include <algorithm>
#include <cstdint>

#include "algorithms/conv/ops.h"
#include "backend/executor.h"
#include "primitives/integers.h"
#include "primitives/kernels/half.h"

namespace voxnear::detail::conv {

/// The tiles of a map, cut into parts that are summed separately. The cut depends on sizes alone,
/// so a weight's gradient is the same on every run and with any number of threads.
struct Parts {
  std::int64_t count;
  std::int64_t tiles_each;
  std::int64_t tiles;

  /// Enough parts for `wanted_tasks`, where each gives `tasks_each`, but none below `fewest_tiles`.
  Parts(const MapView& map, std::int64_t wanted_tasks, std::int64_t tasks_each,
        std::int64_t fewest_tiles)
      : tiles_each(std::max(fewest_tiles, ceil_div(map.tiles, ceil_div(wanted_tasks, tasks_each)))),
        tiles(map.tiles) {
    count = ceil_div(tiles, tiles_each);
    tiles_each = ceil_div(tiles, count);
  }

  [[nodiscard]] VOXNEAR_HOST_DEVICE std::int64_t begin(std::int64_t part) const {
    return part * tiles_each < tiles ? part * tiles_each : tiles;
  }

  [[nodiscard]] VOXNEAR_HOST_DEVICE std::int64_t end(std::int64_t part) const {
    return begin(part + 1);
  }
};

/// How much of a weight's gradient each task sums.
struct OuterBlock {
  int ins;
  int outs;
  int taps = 1;
};

/// One task of a weight's gradient: a part, and a block of taps and channels.
struct OuterTask {
  std::int64_t part;
  int tap;  ///< the first
  int first_in;
  int first_out;
};

/// An `OuterProduct` as kernels see it, with the room for its sums.
template <class T>
struct OuterView {
  MapView map;
  const T* sources;
  const T* targets;
  int ins;
  int outs;
  OuterBlock block;
  Parts parts;
  Sum<T>* sums = nullptr;

  OuterView(const OuterProduct& product, OuterBlock block, std::int64_t wanted_tasks,
            std::int64_t fewest_tiles)
      : map(product.map),
        sources(static_cast<const T*>(product.sources.data())),
        targets(static_cast<const T*>(product.targets.data())),
        ins(static_cast<int>(product.sources.shape()[1])),
        outs(static_cast<int>(product.targets.shape()[1])),
        block(block),
        parts(map, wanted_tasks, tasks_of_part(), fewest_tiles) {}

  [[nodiscard]] AnyArray allocate_sums(Context& context) {
    auto array = context.allocate<Sum<T>>({parts.count, map.taps, ins, outs});
    sums = array.data();
    return array;
  }

  [[nodiscard]] std::int64_t tasks_of_part() const {
    return std::int64_t{ceil_div(map.taps, block.taps)} * ceil_div(ins, block.ins) *
           ceil_div(outs, block.outs);
  }

  [[nodiscard]] std::int64_t tasks() const { return parts.count * tasks_of_part(); }

  /// A part's tasks are consecutive, so they run together and share its rows in the cache.
  [[nodiscard]] VOXNEAR_HOST_DEVICE OuterTask task(std::int64_t i) const {
    const int tap_blocks = ceil_div(map.taps, block.taps);
    const int in_blocks = ceil_div(ins, block.ins);
    const int out_blocks = ceil_div(outs, block.outs);
    const std::int64_t rest = i / out_blocks / in_blocks;
    return {rest / tap_blocks, static_cast<int>(rest % tap_blocks) * block.taps,
            static_cast<int>(i / out_blocks % in_blocks) * block.ins,
            static_cast<int>(i % out_blocks) * block.outs};
  }

  /// Where the task's sums for an input channel start.
  [[nodiscard]] VOXNEAR_HOST_DEVICE Sum<T>* sums_of(const OuterTask& task, int in) const {
    return sums + ((task.part * map.taps + task.tap) * ins + in) * outs;
  }
};

}  // namespace voxnear::detail::conv
