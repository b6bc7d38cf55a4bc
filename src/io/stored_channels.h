#pragma once

// The per-voxel data that a grid holds: its own values, channels, or an fVDB tensor.

#include <cstdint>
#include <vector>

#include "grid/nanovdb/read.h"
#include "io/bytes.h"
#include "voxnear/nvdb.h"

namespace voxnear::detail::nvdb {

struct StoredChannel {
  static constexpr std::int64_t kInNodes = -1;

  ChannelInfo info;
  /// Where an array of `count` rows starts in the grid, or `kInNodes` for a value grid's own.
  std::int64_t at = kInNodes;
  std::int64_t count = 0;
  /// The number of the voxel that the array's first row belongs to.
  std::uint64_t first_number = 0;
};

/// Lists a grid's channels, and checks that they lie inside it.
std::vector<StoredChannel> find_channels(const Bytes& bytes, const CheckedGrid& grid);

/// A channel in the order of the rows of `member`, which `read_grids` made with these `leaves`.
AnyArray gather_channel(Context& host, const Bytes& bytes, const CheckedGrid& grid,
                        const StoredChannel& channel, const GridBatch& member,
                        const Array<FoundNode>& leaves);

}  // namespace voxnear::detail::nvdb
