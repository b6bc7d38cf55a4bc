#include "io/stored_channels.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <optional>
#include <string_view>
#include <utility>

#include "core/text.h"
#include "io/blind_data.h"

namespace voxnear::detail::nvdb {
namespace {

constexpr std::string_view kValuesName = "values";
constexpr std::string_view kTensorName = "fvdb_jdata";  // and then, for an index grid, the dtype
constexpr std::int64_t kWordBytes = sizeof(std::int64_t);
constexpr std::int64_t kLeavesPerTask = 256;

/// A record whose payload lies inside its grid.
struct Blind {
  BlindRecord record;
  std::string name;
  std::int64_t record_at;
  std::int64_t at;
  std::int64_t bytes;
};

class ChannelFinder {
 public:
  ChannelFinder(const Bytes& bytes, const CheckedGrid& grid)
      : bytes_(bytes), grid_(grid), voxels_(static_cast<std::int64_t>(grid.head.tree.voxel_count)) {
    if (voxels_ < 0 || voxels_ > kMostLeaves * 512) {
      refuse(grid.label, kTreeOffset + offsetof(TreeHeader, voxel_count),
             text("no batch can have ", grid.head.tree.voxel_count, " voxels"));
    }
    list_records();
  }

  [[nodiscard]] std::vector<StoredChannel> find() const {
    const ValueType& type = value_type(grid_.head.grid.grid_type);
    if (type.components > 0) return {own_values(type)};
    std::vector<StoredChannel> channels;
    if (grid_.head.grid.grid_type == kMaskType) return channels;
    for (std::size_t index = 0; index < records_.size(); ++index) {
      const Blind& blind = records_[index];
      if (blind.record.kind == kChannelKind) {
        channels.push_back(channel(index));
      } else if (blind.name.starts_with(kTensorName)) {
        channels.push_back(tensor(blind));
      } else {
        continue;
      }
      std::string& name = channels.back().info.name;
      const auto is_same = [&](const StoredChannel& other) { return other.info.name == name; };
      if (name.empty()) name = text("channel_", index);
      while (std::ranges::count_if(channels, is_same) > 1) name += text("_", index);
    }
    return channels;
  }

 private:
  void list_records() {
    const GridHeader& header = grid_.head.grid;
    const std::int64_t size = bytes_.size();
    constexpr std::int64_t kRecordBytes = sizeof(BlindRecord);
    if (header.blind_count > 0 &&
        (header.blind_offset < kHeadBytes ||
         header.blind_offset > size - header.blind_count * kRecordBytes)) {
      refuse(grid_.label, offsetof(GridHeader, blind_offset),
             text(header.blind_count, " records of blind data do not fit in the grid"));
    }
    for (std::int64_t index = 0; index < header.blind_count; ++index) {
      const std::int64_t at = header.blind_offset + index * kRecordBytes;
      const auto record = load<BlindRecord>(bytes_, at);
      if (record.payload < -at || record.payload > size - at ||
          (record.element_bytes != 0 &&
           std::cmp_greater(record.count, (size - at - record.payload) / record.element_bytes))) {
        refuse(grid_.label, at, "the payload of this record does not fit in the grid");
      }
      records_.push_back({record, std::string(record.name, strnlen(record.name, kNameBytes - 1)),
                          at, at + record.payload,
                          static_cast<std::int64_t>(record.count * record.element_bytes)});
    }
  }

  [[nodiscard]] Shape rows_of(const ValueType& type) const {
    return type.components == 1 ? Shape(voxels_) : Shape{voxels_, type.components};
  }

  [[nodiscard]] DType dtype_named(std::string_view name, const Blind& blind) const {
    try {
      return parse_dtype(name);
    } catch (const Error&) {
      refuse(grid_.label, blind.record_at, text("data of the type '", name, "' is not supported"));
    }
  }

  /// The rank and the extents at `at` in a payload. The first extent must be the voxels.
  [[nodiscard]] Shape shape_at(std::int64_t at, const Blind& blind) const {
    const std::int64_t words = (blind.at + blind.bytes - at) / kWordBytes;
    const std::int64_t rank = words > 0 ? load<std::int64_t>(bytes_, at) : 0;
    if (rank >= 1 && rank <= Shape::kMaxRank && rank < words) {
      std::vector<std::int64_t> extents(static_cast<std::size_t>(rank));
      std::memcpy(extents.data(), bytes_.data() + at + kWordBytes, extents.size() * kWordBytes);
      try {
        if (extents[0] == voxels_) return Shape(std::span<const std::int64_t>(extents));
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): refused below, with its place.
      }
    }
    refuse(grid_.label, at, text("this is not the shape of data for ", voxels_, " voxels"));
  }

  /// fVDB records the shape that a value grid's tensor had, such as [N, 1, 3].
  [[nodiscard]] StoredChannel own_values(const ValueType& type) const {
    Shape shape = rows_of(type);
    for (const Blind& blind : records_) {
      if (!blind.name.starts_with(kTensorName)) continue;
      shape = shape_at(blind.at, blind);
      if (shape.row_size() != type.components) {
        refuse(grid_.label, blind.at, text("a grid of ", type.name, " cannot hold ", shape));
      }
    }
    return {{std::string(kValuesName), type.dtype, shape}};
  }

  [[nodiscard]] StoredChannel tensor(const Blind& blind) const {
    const DType dtype = dtype_named(blind.name.substr(kTensorName.size()), blind);
    const Shape shape = shape_at(blind.at, blind);
    const std::int64_t preface = (1 + shape.rank()) * kWordBytes;
    if (std::cmp_greater(shape.size(), (blind.bytes - preface) / size_of(dtype))) {
      refuse(grid_.label, blind.at, text("a tensor of ", shape, " does not fit in its record"));
    }
    return {{std::string(kValuesName), dtype, shape}, blind.at + preface, voxels_, 1};
  }

  /// What our own record of shapes says of a channel.
  [[nodiscard]] std::optional<ChannelInfo> described(std::size_t index) const {
    const Blind& shapes = records_.back();
    if (shapes.record.kind == kChannelKind || !shapes.name.starts_with(kShapesName)) return {};
    if (const std::string version = shapes.name.substr(kShapesName.size());
        version != kShapesVersion) {
      refuse(
          grid_.label, shapes.record_at,
          text("the channels are in version ", version, " of their format, but this voxnear reads ",
               kShapesVersion, "; upgrade voxnear"));
    }
    constexpr std::int64_t kEntryBytes = sizeof(ChannelShape);
    for (std::int64_t at = shapes.at; at + kEntryBytes <= shapes.at + shapes.bytes;
         at += kEntryBytes) {
      const auto entry = load<ChannelShape>(bytes_, at);
      if (std::cmp_not_equal(entry.record, index)) continue;
      const std::string_view dtype(entry.dtype, strnlen(entry.dtype, sizeof(entry.dtype)));
      return ChannelInfo{records_[index].name, dtype_named(dtype, shapes),
                         shape_at(at + offsetof(ChannelShape, rank), shapes)};
    }
    return {};
  }

  /// Elements of a type that nothing describes come as their bytes.
  [[nodiscard]] StoredChannel channel(std::size_t index) const {
    const Blind& blind = records_[index];
    const std::int64_t element = blind.record.element_bytes;
    const ValueType& type = value_type(blind.record.type);
    if (element == 0 || element > blind.bytes) {
      refuse(grid_.label, blind.record_at, "this channel lacks even a background");
    }
    const ChannelInfo info = described(index).value_or(
        type.components > 0 ? ChannelInfo{blind.name, type.dtype, rows_of(type)}
                            : ChannelInfo{blind.name, DType::uint8, {voxels_, element}});
    const auto item = static_cast<std::int64_t>(size_of(info.dtype));
    if (element % item != 0 || element / item != info.shape.row_size()) {
      refuse(grid_.label, blind.record_at,
             text("rows of ", element, " bytes cannot be ", info.dtype, " ", info.shape));
    }
    return {info, blind.at, static_cast<std::int64_t>(blind.record.count), 0};
  }

  const Bytes& bytes_;
  const CheckedGrid& grid_;
  std::int64_t voxels_;
  std::vector<Blind> records_;
};

}  // namespace

std::vector<StoredChannel> find_channels(const Bytes& bytes, const CheckedGrid& grid) {
  return ChannelFinder(bytes, grid).find();
}

AnyArray gather_channel(Context& host, const Bytes& bytes, const CheckedGrid& grid,
                        const StoredChannel& channel, const GridBatch& member,
                        const Array<FoundNode>& leaves) {
  AnyArray values = host.allocate(channel.info.dtype, channel.info.shape);
  if (values.empty()) return values;
  auto* out = static_cast<std::uint8_t*>(values.mutable_data());
  const auto row_bytes = static_cast<std::int64_t>(values.bytes()) / values.rows();
  const GridView view = member.table().lookup_view();
  const std::int64_t leaf_table = grid.plan.nodes[kLeafLevel].table;
  const bool numbers_all = grid.head.grid.grid_type == kAllIndexType;

  // Where the value of a leaf's `rank`-th active voxel lies, or -1. An index grid has in a leaf's
  // table the number of its first voxel, and in a tile the number that all its voxels share.
  const auto source_of = [&](const FoundNode& leaf, int slot, int rank) -> std::int64_t {
    const std::int64_t table = leaf.is_tile ? leaf.at : leaf.at + leaf_table;
    if (channel.at == StoredChannel::kInNodes) return table + (leaf.is_tile ? 0 : slot * row_bytes);
    const int step = leaf.is_tile ? 0 : numbers_all ? slot : rank;
    const std::uint64_t row = load<std::uint64_t>(bytes, table) + step - channel.first_number;
    if (std::cmp_greater_equal(row, channel.count)) return -1;
    return channel.at + static_cast<std::int64_t>(row) * row_bytes;
  };
  const auto copy_leaf = [&](const FoundNode& leaf) {
    const std::int32_t found = view.find_leaf(0, leaf.corner.x, leaf.corner.y, leaf.corner.z);
    for (int x = 0, rank = 0; x < 8; ++x) {
      const std::int64_t word = leaf.at + offsetof(IndexLeaf, mask) + x * kWordBytes;
      auto bits = leaf.is_tile ? ~std::uint64_t{0} : load<std::uint64_t>(bytes, word);
      for (; bits != 0; bits &= bits - 1, ++rank) {
        const int bit = std::countr_zero(bits);
        const std::int64_t source = source_of(leaf, 64 * x + bit, rank);
        if (source < 0) return false;
        std::memcpy(out + view.lookup_in_leaf(found, x, bit >> 3, bit) * row_bytes,
                    bytes.data() + source, static_cast<std::size_t>(row_bytes));
      }
    }
    return true;
  };

  std::vector<std::uint8_t> copied(static_cast<std::size_t>(leaves.size()));
  parallel_ranges(leaves.size(), kLeavesPerTask, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) copied[i] = copy_leaf(leaves.data()[i]) ? 1 : 0;
  });
  if (const auto failed = std::ranges::find(copied, 0); failed != copied.end()) {
    refuse(grid.label, leaves.data()[failed - copied.begin()].at,
           text("voxels here are numbered outside the ", channel.count, " rows of the channel '",
                channel.info.name, "'"));
  }
  return values;
}

}  // namespace voxnear::detail::nvdb
