#pragma once

// Reading NanoVDB grids that anyone may have written. The host checks each grid's head and works
// out where its nodes lie; kernels then follow the links, and trust none of them.

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/op.h"
#include "grid/nanovdb/layout.h"
#include "grid/table/leaf_table.h"
#include "grid/table/members.h"
#include "voxnear/grid_batch.h"

namespace voxnear::detail::nvdb {

inline constexpr std::uint32_t kMaskType = 8;
inline constexpr std::uint32_t kAllIndexType = 19;  // numbers inactive voxels too

/// The start of a grid, which is the same for every type of value.
struct GridHead {
  GridHeader grid;
  TreeHeader tree;
  Box box;
  std::uint32_t root_tiles;
  std::uint32_t rest_of_root;
};

inline constexpr std::int64_t kHeadBytes = sizeof(GridHead);

/// One of NanoVDB's types of value.
struct ValueType {
  std::string_view name;
  DType dtype = DType::uint8;
  int components = 0;  ///< 0 if the type is not an array of `dtype`

  [[nodiscard]] std::int64_t bytes() const {
    return components * static_cast<std::int64_t>(size_of(dtype));
  }
};

/// NanoVDB's types, by their numbers.
std::span<const ValueType> value_types();

/// The type of this number; "unknown" for any that NanoVDB lacks.
const ValueType& value_type(std::uint32_t number);

/// Levels of a tree, as indices into the tree header's arrays.
enum Level : std::uint8_t { kLeafLevel, kLowerLevel, kUpperLevel };

/// The nodes of one level: an array, which lies inside its grid.
struct NodeArray {
  std::int64_t begin;  ///< in the buffer, like every position here
  std::int64_t count;
  std::int32_t node_bytes;
  std::int32_t table;  ///< where a node's values and links start
};

/// Where the parts of one grid lie.
struct TreePlan {
  std::int64_t root;
  std::int64_t tiles;
  std::int32_t tile_bytes;
  std::int32_t tile_value;   ///< where a root tile's value starts
  std::int32_t entry_bytes;  ///< in the table of an upper or lower node
  NodeArray nodes[3];
};

/// A grid whose head is checked.
struct CheckedGrid {
  std::string label;  ///< names the grid in messages
  std::int64_t begin;
  GridHead head;
  TreePlan plan;
};

/// A node that a link leads to, or a cube of the same size inside an active tile.
struct FoundNode {
  static constexpr std::int64_t kNothing = -1;  ///< an inactive root tile, or a bad link

  Leaf corner;
  std::int64_t at;  ///< the node, or the tile's value
  bool is_tile;
};

struct Topology {
  LeafTable table;
  Array<FoundNode> leaves;  ///< in the buffer's order, empty ones included
};

/// Throws the `FormatError` for a fault at this byte of a grid.
[[noreturn]] void refuse(const std::string& label, std::int64_t byte, const std::string& fault);

/// Checks that a grid starts here and fits in the `available` bytes.
void check_frame(const GridHead& head, std::int64_t available, const std::string& label);

/// Checks that `head` comes next in a chain. `previous` is null at the start, `head` at the end.
void check_sequence(const GridHead* previous, const GridHead* head, const std::string& label);

/// The diagonal and the shift of a grid's map. Where voxels are not cubes, some versions of fVDB
/// put x's size all along that diagonal, and the true sizes only in the header's own field.
Transform transform_of(const GridHeader& header);

/// What keeps a sound grid from being a member of a batch, or nothing.
std::string why_unsupported(const GridHeader& header);

/// Checks the rest of the head of the grid at byte `begin` of its buffer.
CheckedGrid check_grid(const GridHead& head, std::int64_t begin, std::string label);

std::string name_in(const GridHeader& header);

/// Throws unless the nodes hold as many active voxels as the header gives.
void check_voxel_count(const CheckedGrid& grid, std::int64_t found);

/// The batch of these grids in `buffer`, which is on the context's device and aligned to 8 bytes.
GridBatch read_grids(Context& context, const AnyView& buffer, std::span<const CheckedGrid> grids,
                     Array<FoundNode>* leaves = nullptr);

/// What went wrong with a link, in the low bits of a fault. The rest is its position.
enum class LinkFault : std::uint8_t { stray, shared };
inline constexpr int kLinkFaultBits = 1;

/// Throws the `FormatError` for a fault that the kernels found.
[[noreturn]] VOXNEAR_API void refuse_link(std::span<const CheckedGrid> grids, std::uint64_t fault);

/// Throws unless the grids' headers leave room for this many nodes of a level. It keeps a few
/// stray bits from expanding into gigabytes, and real tiles from outgrowing the memory.
VOXNEAR_API void check_found(Device device, std::span<const CheckedGrid> grids, Level level,
                             std::int64_t found);

/// The heads of a chain of grids, up to the first whose size leads nowhere. Two waits.
VOXNEAR_API extern Op<std::vector<GridHead>(Context&, const AnyView& buffer)> read_heads_op;

/// Follows every link. Three waits, and the builder's.
VOXNEAR_API extern Op<Topology(Context&, const AnyView& buffer, std::span<const CheckedGrid> grids)>
    read_trees_op;

}  // namespace voxnear::detail::nvdb
