#pragma once

// NanoVDB spends 33 KiB on each lower node and 264 KiB on each upper one, so a thinly spread grid
// is nearly all zeros. Such a grid is held as its *outline*: the same bytes without the root's
// tiles and those nodes, which the leaves determine. The whole grid only passes by in pieces.

#include <cstdint>
#include <optional>

#include "core/context.h"
#include "grid/nanovdb/read.h"
#include "io/bytes.h"

namespace voxnear::detail::nvdb {

/// Grids of up to this size are held whole.
inline constexpr std::int64_t kLargestWholeGrid = std::int64_t{64} << 20;

/// The outline of a batch of one member, which is on the CPU.
Bytes outline_of(Context& host, const GridBatch& member, const Stream& stream);

/// The head of the grid that `outline`, perhaps with blind data, stands for. It has no checksums.
GridHead whole_head(const Bytes& outline, const GridBatch& member);

/// Passes on the bytes of that grid, from `head` on.
void expand(const GridHead& head, const Bytes& outline, const GridBatch& member, const Sink& sink);

struct Outlined {
  GridHead head;  ///< of the whole grid
  Bytes outline;
};

/// The outline of a grid of `size` bytes. There is none unless the grid is mostly upper and lower
/// nodes, has no active tiles, and has a checksum of its nodes, and both checksums are right.
std::optional<Outlined> read_outline(Context& host, std::int64_t size, const Pieces& grid);

/// What `read_grids` gives for the whole grid.
GridBatch read_leaves(Context& host, const Bytes& outline, const CheckedGrid& checked,
                      Array<FoundNode>& leaves, const Stream& stream);

}  // namespace voxnear::detail::nvdb
