#include "grid/nanovdb/read.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstring>
#include <utility>

#include "core/checks.h"
#include "core/phase.h"
#include "core/text.h"

namespace voxnear::detail::nvdb {

Op<std::vector<GridHead>(Context&, const AnyView&)> read_heads_op;
Op<Topology(Context&, const AnyView&, std::span<const CheckedGrid>)> read_trees_op;

namespace {

constexpr std::uint32_t kOpenVdbMagic = 0x56444220;
constexpr std::array kLevelNames{"leaves", "lower nodes", "upper nodes"};
constexpr std::array kVoxelBits{9, 21, 36};  // of a node of each level
constexpr double kPeakBytesPerLeaf =
    sizeof(FoundNode) + 2 * 116;  // a table, and its copy in a batch

using enum DType;
constexpr ValueType kValueTypes[] = {
    {"unknown"},
    {"float", float32, 1},
    {"double", float64, 1},
    {"int16", int16, 1},
    {"int32", int32, 1},
    {"int64", int64, 1},
    {"Vec3f", float32, 3},
    {"Vec3d", float64, 3},
    {"mask"},
    {"half", float16, 1},
    {"uint32", uint32, 1},
    {"bool"},
    {"RGBA8", uint8, 4},
    {"Fp4"},
    {"Fp8"},
    {"Fp16"},
    {"FpN"},
    {"Vec4f", float32, 4},
    {"Vec4d", float64, 4},
    {"Index"},
    {"OnIndex"},
    {"IndexMask"},
    {"OnIndexMask"},
    {"PointIndex"},
    {"Vec3u8", uint8, 3},
    {"Vec3u16", uint16, 3},
    {"uint8", uint8, 1},
};

constexpr std::int32_t round_up(std::int64_t bytes, std::int64_t step) {
  return static_cast<std::int32_t>((bytes + step - 1) / step * step);
}

/// The sizes and offsets that C++ gives NanoVDB's structures for a type of value.
TreePlan lay_out(std::uint32_t type_number, std::int64_t begin) {
  const ValueType& type = value_type(type_number);
  const bool is_mask = type_number == kMaskType;
  const bool holds_values = type.components > 0;
  const std::int64_t alignment = holds_values ? size_of(type.dtype) : is_mask ? 1 : 8;
  const std::int64_t value = holds_values ? type.bytes() : alignment;
  const std::int64_t statistic = is_mask ? 1 : alignment == 8 ? 8 : 4;
  // Each structure ends in some values, an average and a deviation.
  const auto end_of = [&](std::int64_t start, int values) {
    const std::int64_t statistics =
        round_up(round_up(start, alignment) + values * value, statistic);
    return round_up(statistics + 2 * statistic, kAlignment);
  };

  TreePlan plan{};
  plan.root = begin + kRootOffset;
  plan.tiles = plan.root + end_of(offsetof(IndexRoot, padding), 3);
  plan.tile_value = round_up(offsetof(IndexTile, active) + sizeof(std::uint32_t), alignment);
  plan.tile_bytes = round_up(plan.tile_value + value, kAlignment);
  plan.entry_bytes = round_up(value, sizeof(std::int64_t));
  const auto node = [](std::int32_t table, std::int64_t table_bytes) {
    return NodeArray{0, 0, round_up(table + table_bytes, kAlignment), table};
  };
  plan.nodes[kUpperLevel] =
      node(end_of(offsetof(IndexUpper, statistics), 2), IndexUpper::kSlots * plan.entry_bytes);
  plan.nodes[kLowerLevel] =
      node(end_of(offsetof(IndexLower, statistics), 2), IndexLower::kSlots * plan.entry_bytes);
  plan.nodes[kLeafLevel] = holds_values ? node(end_of(offsetof(IndexLeaf, rows), 2), 512 * value)
                                        : node(offsetof(IndexLeaf, rows), sizeof(LeafRows));
  return plan;
}

std::vector<CheckedGrid> check_chain(const std::vector<GridHead>& heads, std::int64_t size) {
  std::vector<CheckedGrid> grids;
  std::int64_t at = 0;
  const auto label = [&] { return text("grid ", grids.size(), " (at byte ", at, " of buffer)"); };
  const GridHead* previous = nullptr;
  for (const GridHead& head : heads) {
    check_frame(head, size - at, label());
    check_sequence(previous, &head, label());
    grids.push_back(check_grid(head, at, label()));
    at += static_cast<std::int64_t>(head.grid.grid_size);
    previous = &head;
  }
  if (at < size) check_frame({}, size - at, label());
  check_sequence(previous, nullptr, label());
  return grids;
}

}  // namespace

std::span<const ValueType> value_types() { return kValueTypes; }

const ValueType& value_type(std::uint32_t number) {
  return kValueTypes[number < std::size(kValueTypes) ? number : 0];
}

void refuse(const std::string& label, std::int64_t byte, const std::string& fault) {
  throw FormatError(text(label, ", byte ", byte, ": ", fault));
}

void check_frame(const GridHead& head, std::int64_t available, const std::string& label) {
  const GridHeader& grid = head.grid;
  if (static_cast<std::uint32_t>(grid.magic) == kOpenVdbMagic) {
    refuse(label, 0, "this is OpenVDB, not NanoVDB; convert it with nanovdb_convert");
  }
  if (available < kHeadBytes) {
    refuse(label, available, "the data is cut inside the grid's header, or is not NanoVDB");
  }
  if (grid.magic != kGridMagic && grid.magic != kOldMagic) {
    refuse(label, 0, "no NanoVDB grid starts here: the magic number is wrong");
  }
  if (grid.version >> 21 != kVersion >> 21) {
    refuse(label, offsetof(GridHeader, version),
           text("the grid is of NanoVDB ", grid.version >> 21, ", but voxnear reads only ",
                kVersion >> 21));
  }
  if (grid.grid_size < kHeadBytes || grid.grid_size % kAlignment != 0) {
    refuse(label, offsetof(GridHeader, grid_size), text("no grid has ", grid.grid_size, " bytes"));
  }
  if (std::cmp_greater(grid.grid_size, available)) {
    refuse(label, available, text("the data is cut: the grid has ", grid.grid_size, " bytes"));
  }
}

void check_sequence(const GridHead* previous, const GridHead* head, const std::string& label) {
  const std::uint64_t next = previous == nullptr ? 0 : previous->grid.grid_index + std::uint64_t{1};
  const bool chain_is_open = previous != nullptr && next < previous->grid.grid_count;
  if (head == nullptr) {
    if (!chain_is_open) return;
    throw FormatError(text(label, ": the data is cut: it ends after ", next, " of ",
                           previous->grid.grid_count, " grids"));
  }
  const GridHeader& grid = head->grid;
  const std::uint64_t index = chain_is_open ? next : 0;
  const std::uint32_t count =
      chain_is_open ? previous->grid.grid_count : std::max(grid.grid_count, 1U);
  if (grid.grid_index != index || grid.grid_count != count) {
    refuse(label, offsetof(GridHeader, grid_index),
           text("the header says grid ", grid.grid_index, " of ", grid.grid_count,
                " where the chain needs grid ", index, " of ", count));
  }
}

Transform transform_of(const GridHeader& header) {
  const Map<double>& map = header.map64;
  Transform transform{{map.matrix[0], map.matrix[4], map.matrix[8]},
                      {map.translation[0], map.translation[1], map.translation[2]}};
  const double size = map.matrix[0];
  const auto agrees = [&](int axis) {  // NanoVDB stores (size + origin) - origin
    const double rounding = 1e-6 * size + 1e-15 * std::abs(map.translation[axis]);
    return std::abs(header.voxel_size[axis] - size) <= rounding;
  };
  if (map.matrix[4] != size || map.matrix[8] != size || !agrees(0)) return transform;
  for (const int axis : {1, 2}) {
    const double stated = header.voxel_size[axis];
    if (!agrees(axis) && stated > 0) transform.voxel_size[axis] = stated;
  }
  return transform;
}

std::string why_unsupported(const GridHeader& header) {
  const std::uint32_t number = header.grid_type;
  if (value_type(number).components == 0 && number != kOnIndexType && number != kAllIndexType &&
      number != kMaskType) {
    return text("grids of the type ", value_type(number).name, " (", number, ") are not supported");
  }
  const Map<double>& map = header.map64;
  for (int entry = 0; entry < 9; ++entry) {
    if (entry % 4 != 0 && map.matrix[entry] != 0) {
      return "the map is rotated or sheared; only a scale along the axes and a shift are supported";
    }
  }
  const Transform transform = transform_of(header);
  for (int axis = 0; axis < 3; ++axis) {
    const double size = transform.voxel_size[axis];
    if (!std::isfinite(size) || size <= 0 || !std::isfinite(transform.origin[axis])) {
      return text("the map is mirrored, flat or not finite: an axis has the voxel size ", size,
                  " and the origin ", transform.origin[axis]);
    }
  }
  return {};
}

CheckedGrid check_grid(const GridHead& head, std::int64_t begin, std::string label) {
  if (const std::string why = why_unsupported(head.grid); !why.empty()) {
    throw FormatError(text(label, ": ", why));
  }
  const auto size = static_cast<std::int64_t>(head.grid.grid_size);
  if (head.tree.node_offsets[3] != kRootOffset - kTreeOffset) {
    refuse(label, kTreeOffset + 3 * sizeof(std::int64_t), "the root does not follow the header");
  }
  TreePlan plan = lay_out(head.grid.grid_type, begin);
  const std::int64_t root_end =
      plan.tiles - begin + std::int64_t{head.root_tiles} * plan.tile_bytes;
  if (root_end > size) {
    refuse(label, offsetof(GridHead, root_tiles),
           text(head.root_tiles, " root tiles do not fit in the grid's ", size, " bytes"));
  }
  for (int level = kLeafLevel; level <= kUpperLevel; ++level) {
    NodeArray& nodes = plan.nodes[level];
    nodes.count = head.tree.node_counts[level];
    if (nodes.count == 0) continue;
    const std::int64_t offset = head.tree.node_offsets[level];
    if (offset < root_end - kTreeOffset || offset % kAlignment != 0 ||
        offset > size - kTreeOffset - nodes.count * nodes.node_bytes) {
      refuse(label, kTreeOffset + level * std::int64_t{sizeof offset},
             text(nodes.count, " ", kLevelNames[level], " at the offset ", offset,
                  " do not fit in the grid's ", size, " bytes"));
    }
    nodes.begin = begin + kTreeOffset + offset;
  }
  return {std::move(label), begin, head, plan};
}

std::string name_in(const GridHeader& header) {
  return {header.name, strnlen(header.name, kNameBytes - 1)};
}

void refuse_link(std::span<const CheckedGrid> grids, std::uint64_t fault) {
  const auto at = static_cast<std::int64_t>(fault >> kLinkFaultBits);
  const CheckedGrid& grid = *--std::ranges::upper_bound(grids, at, {}, &CheckedGrid::begin);
  refuse(grid.label, at - grid.begin,
         static_cast<LinkFault>(fault & 1) == LinkFault::stray
             ? "a link leads to none of the grid's nodes"
             : "two links lead to this node");
}

void check_found(Device device, std::span<const CheckedGrid> grids, Level level,
                 std::int64_t found) {
  double most = 0;
  for (const CheckedGrid& grid : grids) {
    most += static_cast<double>(grid.plan.nodes[level].count) +
            static_cast<double>(grid.head.tree.voxel_count >> kVoxelBits[level]);
  }
  if (static_cast<double>(found) > most) {
    throw FormatError(text(grids.size() == 1 ? grids[0].label : "buffer", ": the masks give ",
                           found, " ", kLevelNames[level], ", but the headers allow only ", most));
  }
  LeafTable::check_size(static_cast<double>(found));
  // A GPU refuses what it cannot hold. The host grants it, and kills the process when it is used.
  const double bytes = static_cast<double>(found) * kPeakBytesPerLeaf;
  const double memory =
      static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
  if (device.is_cpu() && memory > 0 && bytes > memory) {
    throw MemoryError(text("the grids' active tiles expand to ", found, " ", kLevelNames[level],
                           ", which need ", describe_bytes(bytes)));
  }
}

void check_voxel_count(const CheckedGrid& grid, std::int64_t found) {
  if (std::cmp_equal(found, grid.head.tree.voxel_count)) return;
  refuse(grid.label, kTreeOffset + offsetof(TreeHeader, voxel_count),
         text("the header gives ", grid.head.tree.voxel_count,
              " active voxels, but the nodes hold ", found));
}

GridBatch read_grids(Context& context, const AnyView& buffer, std::span<const CheckedGrid> grids,
                     Array<FoundNode>* leaves) {
  Topology topology = read_trees_op(context, buffer, grids);
  const std::vector<MemberStart>& starts = topology.table.starts();
  std::vector<Transform> transforms;
  std::vector<std::string> names;
  for (std::size_t member = 0; member < grids.size(); ++member) {
    const GridHead& head = grids[member].head;
    check_voxel_count(grids[member], starts[member + 1].voxel - starts[member].voxel);
    transforms.push_back(transform_of(head.grid));
    names.push_back(name_in(head.grid));
  }
  if (leaves != nullptr) *leaves = topology.leaves;
  return {std::move(topology.table), Members(std::move(transforms), std::move(names))};
}

}  // namespace voxnear::detail::nvdb

namespace voxnear {

GridBatch GridBatch::from_nanovdb(const AnyView& buffer, std::optional<Device> device,
                                  const Stream& stream) {
  const detail::Phase phase("GridBatch::from_nanovdb");
  using namespace detail;
  check_dtype(buffer, "buffer", {DType::uint8});
  check_shape(buffer, "buffer", {kAnyExtent});
  const Device target = device.value_or(buffer.device());
  if (target != buffer.device()) {
    // A table is far smaller than its NanoVDB bytes, so it is the table that moves.
    const Stream reading = target.is_cpu() ? stream : Stream();
    return from_nanovdb(buffer, std::nullopt, reading).to(target, stream);
  }
  Context context(target, stream);
  const bool aligned = reinterpret_cast<std::uintptr_t>(buffer.data()) % sizeof(std::int64_t) == 0;
  const AnyArray bytes =
      aligned ? AnyArray(buffer, nullptr) : AnyArray::copy_of(buffer, target, stream);
  const auto grids = nvdb::check_chain(nvdb::read_heads_op(context, bytes), bytes.size());
  return nvdb::read_grids(context, bytes, grids);
}

}  // namespace voxnear
