#include <algorithm>
#include <cstring>
#include <set>

#include "core/phase.h"
#include "core/text.h"
#include "grid/nanovdb/read.h"
#include "io/blind_data.h"
#include "io/checksum.h"
#include "io/container.h"
#include "io/outline.h"
#include "primitives/gather.h"
#include "voxnear/nvdb.h"

namespace voxnear {
namespace detail::nvdb {
namespace {

// Members are encoded together until they reach this size, which bounds the memory that a save
// takes and still gives every thread work.
constexpr std::int64_t kRoundBytes = std::int64_t{128} << 20;

std::int64_t padded(std::int64_t bytes) {
  return (bytes + kAlignment - 1) / kAlignment * kAlignment;
}

void check_channels(const std::vector<ChannelView>& channels, std::int64_t voxels) {
  std::set<std::string_view> names;
  for (const auto& [name, values] : channels) {
    if (name.empty() || name.size() >= kNameBytes || name.find('\0') != std::string::npos) {
      throw ValueError(text("a channel's name must have 1 to ", kNameBytes - 1,
                            " bytes and no NUL, but one has ", name.size(), ": '", name.c_str(),
                            "'"));
    }
    if (!names.insert(name).second) throw ValueError(text("two channels are named '", name, "'"));
    if (values.shape().rank() == 0 || values.rows() != voxels) {
      throw ValueError(text("the channel '", name, "' must have a row for each of the ", voxels,
                            " voxels, but has the shape ", values.shape()));
    }
    if (row_bytes(values) == 0 || row_bytes(values) > UINT32_MAX) {
      throw ValueError(text("a row of the channel '", name, "' must have 1 to ", UINT32_MAX,
                            " bytes, but the shape is ", values.shape()));
    }
  }
}

/// The number of NanoVDB's type for these rows, or 0.
std::uint32_t type_of(const AnyView& values) {
  const Shape& shape = values.shape();
  if (shape.rank() > 2 || (shape.rank() == 2 && shape[1] == 1)) return 0;
  const auto types = value_types();
  const auto found = std::ranges::find_if(types, [&](const ValueType& type) {
    return type.dtype == values.dtype() && type.components == shape.row_size();
  });
  return found == types.end() ? 0 : static_cast<std::uint32_t>(found - types.begin());
}

struct BlindData {
  BlindRecord record;
  std::int64_t skipped;  // leading zeros
  const void* source;
};

BlindRecord make_record(std::string_view name, std::int64_t count, std::int64_t element_bytes) {
  BlindRecord record{};
  record.count = static_cast<std::uint64_t>(count);
  record.element_bytes = static_cast<std::uint32_t>(element_bytes);
  name.copy(record.name, kNameBytes - 1);
  return record;
}

std::int64_t payload_bytes(const BlindRecord& record) {
  return static_cast<std::int64_t>(record.count * record.element_bytes);
}

Bytes append_blind_data(Context& host, const Bytes& topology, const std::vector<BlindData>& parts) {
  std::int64_t record_at = topology.size();
  std::int64_t payload_at = record_at + std::ssize(parts) * std::int64_t{sizeof(BlindRecord)};
  std::int64_t size = payload_at;
  for (const BlindData& part : parts) size += padded(payload_bytes(part.record));
  Bytes grid = host.allocate<std::uint8_t>(size);
  host.copy(grid.data(), topology.data(), topology.size());
  host.zero(grid.slice(payload_at, size));
  for (auto [record, skipped, source] : parts) {
    record.payload = payload_at - record_at;
    store(grid, record_at, record);
    host.copy_bytes(grid.data() + payload_at + skipped, source,
                    static_cast<std::size_t>(payload_bytes(record) - skipped));
    record_at += sizeof(BlindRecord);
    payload_at += padded(payload_bytes(record));
  }
  store<std::uint64_t>(grid, offsetof(GridHeader, grid_size), static_cast<std::uint64_t>(size));
  store(grid, offsetof(GridHeader, blind_count), static_cast<std::uint32_t>(parts.size()));
  return grid;
}

/// A member's grid with its rows of the channels, each behind a background of zeros.
Bytes with_channels(Context& host, const Bytes& topology, const std::vector<Channel>& channels,
                    std::int64_t begin, std::int64_t end) {
  std::vector<BlindData> parts;
  std::vector<ChannelShape> shapes;
  for (const auto& [name, values] : channels) {
    BlindRecord record = make_record(name, end - begin + 1, row_bytes(values));
    record.kind = kChannelKind;
    record.type = type_of(values);
    if (record.type == 0) {
      const Shape shape = values.shape().with_rows(end - begin);
      ChannelShape& entry =
          shapes.emplace_back(ChannelShape{std::ssize(parts), {}, shape.rank(), {}});
      name_of(values.dtype()).copy(entry.dtype, sizeof(entry.dtype) - 1);
      std::ranges::copy(shape.extents(), entry.extents);
    }
    parts.push_back(
        {record, static_cast<std::int64_t>(row_bytes(values)), values.slice(begin, end).data()});
  }
  if (!shapes.empty()) {
    const std::string name = text(kShapesName, kShapesVersion);
    parts.push_back(
        {make_record(name, std::ssize(shapes), sizeof(ChannelShape)), 0, shapes.data()});
  }
  return append_blind_data(host, topology, parts);
}

/// The checksums come first in a grid, so its bytes are made twice.
Segment encode_outline(const Bytes& outline, const GridBatch& member, NvdbCodec codec) {
  GridHead head = whole_head(outline, member);
  RunningChecksums sums(static_cast<std::int64_t>(head.grid.grid_size));
  expand(head, outline, member, [&](std::span<const std::uint8_t> piece) { sums.add(piece); });
  head.grid.checksum_head = sums.result().head;
  head.grid.checksum_tail = sums.result().tail;
  return make_segment(head, [=](const Sink& sink) { expand(head, outline, member, sink); }, codec);
}

Segment encode_member(const GridBatch& batch, std::int64_t member,
                      const std::vector<Channel>& channels, NvdbCodec codec, const Stream& stream) {
  Context host(Device::cpu(), stream);
  const GridBatch alone = batch.slice(member, member + 1, stream);
  const std::int64_t size = alone.nanovdb_offsets().back();
  const bool as_outline = codec != NvdbCodec::blosc && size > kLargestWholeGrid &&
                          size > 2 * alone.table().leaves() * std::int64_t{sizeof(IndexLeaf)};
  Bytes grid = as_outline ? outline_of(host, alone, stream) : alone.to_nanovdb(stream);
  if (!channels.empty()) {
    const std::vector<MemberStart>& starts = batch.table().starts();
    grid = with_channels(host, grid, channels, starts[member].voxel, starts[member + 1].voxel);
  }
  store(grid, offsetof(GridHeader, grid_index), static_cast<std::uint32_t>(member));
  store(grid, offsetof(GridHeader, grid_count), static_cast<std::uint32_t>(batch.size()));
  if (as_outline) return encode_outline(grid, alone, codec);
  write_checksums(grid);
  return make_segment(host, grid, codec);
}

}  // namespace
}  // namespace detail::nvdb

void save_nvdb(const std::filesystem::path& path, const GridBatch& grid,
               const std::vector<ChannelView>& channels, const SaveOptions& options,
               const Stream& stream) {
  const detail::Phase phase("save_nvdb");
  using namespace detail;
  using namespace detail::nvdb;
  if (grid.size() == 0) throw ValueError("grid must have a member: a .nvdb file cannot hold none");
  check_channels(channels, grid.num_voxels());
  AtomicFile file(path);

  // The table is far smaller than its NanoVDB bytes, so those are made on the host.
  const Stream host_stream = grid.device().is_cpu() ? stream : Stream();
  const GridBatch batch = grid.to(Device::cpu(), stream);
  std::vector<Channel> on_host;
  std::int64_t channel_bytes = 0;
  for (const auto& [name, values] : channels) {
    Context source(values.device(), values.device() == grid.device() ? stream : Stream());
    on_host.push_back({name, source.deliver({values, nullptr}, Device::cpu())});
    channel_bytes += row_bytes(values);
  }

  const std::vector<std::int64_t> offsets = batch.nanovdb_offsets();
  const auto bytes_before = [&](std::int64_t member) {
    return offsets[member] + batch.table().starts()[member].voxel * channel_bytes;
  };
  for (std::int64_t begin = 0, end = 0; begin < batch.size(); begin = end) {
    while (end < batch.size() && bytes_before(end) - bytes_before(begin) < kRoundBytes) ++end;
    std::vector<Segment> segments(static_cast<std::size_t>(end - begin));
    for_each_grid(end - begin, [&](std::int64_t i) {
      segments[i] = encode_member(batch, begin + i, on_host, options.codec, host_stream);
    });
    for (const Segment& segment : segments) {
      file.write(segment.preface);
      segment.payload([&](std::span<const std::uint8_t> piece) { file.write(piece); });
    }
  }
  file.commit();
}

}  // namespace voxnear
