#include "io/container.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <utility>

#include "core/text.h"
#include "io/checksum.h"
#include "io/codec.h"
#include "io/outline.h"

namespace voxnear::detail::nvdb {
namespace {

struct SegmentHeader {
  std::uint64_t magic;
  std::uint32_t version;
  std::uint16_t grid_count;
  std::uint16_t codec;
};

struct GridRecord {
  std::uint64_t grid_bytes;
  std::uint64_t stored_bytes;
  std::uint64_t name_hash;
  std::uint64_t voxel_count;
  std::uint32_t grid_type;
  std::uint32_t grid_class;
  double world_low[3];
  double world_high[3];
  Box box;
  double voxel_size[3];
  std::uint32_t name_bytes;  // with the NUL
  std::uint32_t node_counts[4];
  std::uint32_t tile_counts[3];
  std::uint16_t codec;
  std::uint16_t blind_count;
  std::uint32_t version;
};

static_assert(sizeof(SegmentHeader) == 16 && sizeof(GridRecord) == 176);

std::uint64_t hash_of(const std::string& name) {
  std::uint64_t hash = 0;
  for (const char c : name) hash = hash * 67 + static_cast<unsigned char>(c) + (hash >> 56);
  return hash;
}

std::string label_of(const InputFile& file, std::size_t index, std::int64_t at) {
  return text(file.name(), ": grid ", index, " (at byte ", at, " of the file)");
}

bool is_container(const InputFile& file) {
  if (file.size() < std::int64_t{sizeof(SegmentHeader)}) return false;
  const auto header = file.read<SegmentHeader>(0);
  if (header.magic != kOldMagic) return header.magic == kFileMagic;
  // Old grids and old containers share their magic number. Where a container has its version and a
  // codec, a grid has its checksums, and its version after them.
  const auto is_ours = [](std::uint32_t version) { return version >> 21 == kVersion >> 21; };
  return header.codec <= static_cast<int>(NvdbCodec::blosc) &&
         (is_ours(header.version) || !is_ours(file.read<std::uint32_t>(sizeof(header))));
}

std::vector<StoredGrid> list_raw(const InputFile& file) {
  std::vector<StoredGrid> grids;
  GridHead previous{};
  std::int64_t at = 0;
  do {
    const std::string label = label_of(file, grids.size(), at);
    GridHead head{};
    file.read(&head, at, std::min(kHeadBytes, file.size() - at));
    check_frame(head, file.size() - at, label);
    check_sequence(grids.empty() ? nullptr : &previous, &head, label);
    const auto size = static_cast<std::int64_t>(head.grid.grid_size);
    grids.push_back({name_in(head.grid), label, NvdbCodec::raw, at, size, head.grid.grid_size});
    previous = head;
    at += size;
  } while (at < file.size());
  return grids;
}

/// Adds the grids of the segment at `at`, and returns where it ends.
std::int64_t list_segment(const InputFile& file, std::int64_t at, std::vector<StoredGrid>& grids) {
  const auto header = file.read<SegmentHeader>(at);
  if (header.magic != kFileMagic && header.magic != kOldMagic) {
    refuse(file.name(), at, "no segment starts here: the magic number is wrong");
  }
  if (header.version >> 21 != kVersion >> 21) {
    refuse(file.name(), at + offsetof(SegmentHeader, version),
           text("the file is of NanoVDB ", header.version >> 21, ", but voxnear reads only ",
                kVersion >> 21));
  }
  if (header.codec > static_cast<int>(NvdbCodec::blosc)) {
    refuse(file.name(), at + offsetof(SegmentHeader, codec),
           text("the codec ", header.codec, " is unknown"));
  }
  at += sizeof(SegmentHeader);

  const std::size_t first = grids.size();
  for (int i = 0; i < header.grid_count; ++i) {
    const auto record = file.read<GridRecord>(at);
    at += sizeof(GridRecord);
    file.check_holds(at, record.name_bytes);
    std::string name(std::min<std::size_t>(record.name_bytes, kNameBytes - 1), '\0');
    file.read(name.data(), at, std::ssize(name));
    name.resize(std::strlen(name.c_str()));
    at += record.name_bytes;
    grids.push_back({name,
                     {},
                     static_cast<NvdbCodec>(header.codec),
                     0,
                     static_cast<std::int64_t>(record.stored_bytes),
                     record.grid_bytes});
  }
  for (std::size_t index = first; index < grids.size(); ++index) {
    StoredGrid& grid = grids[index];
    file.check_holds(at, static_cast<std::uint64_t>(grid.stored_bytes));
    grid.at = at;
    grid.label = label_of(file, index, at);
    at += grid.stored_bytes;
  }
  return at;
}

GridRecord record_of(const GridHead& head, std::int64_t stored_bytes, NvdbCodec codec) {
  const GridHeader& grid = head.grid;
  const std::string name = name_in(grid);
  GridRecord record{};
  record.grid_bytes = grid.grid_size;
  record.stored_bytes = static_cast<std::uint64_t>(stored_bytes);
  record.name_hash = hash_of(name);
  record.voxel_count = head.tree.voxel_count;
  record.grid_type = grid.grid_type;
  record.grid_class = grid.grid_class;
  std::ranges::copy(grid.world_low, record.world_low);
  std::ranges::copy(grid.world_high, record.world_high);
  record.box = head.box;
  std::ranges::copy(grid.voxel_size, record.voxel_size);
  record.name_bytes = static_cast<std::uint32_t>(name.size() + 1);
  std::ranges::copy(head.tree.node_counts, record.node_counts);
  record.node_counts[3] = 1;
  record.codec = static_cast<std::uint16_t>(codec);
  record.blind_count = static_cast<std::uint16_t>(grid.blind_count);
  record.version = grid.version;
  return record;
}

std::vector<std::uint8_t> preface_of(const GridHead& head, std::int64_t stored_bytes,
                                     NvdbCodec codec) {
  std::vector<std::uint8_t> preface;
  if (codec == NvdbCodec::raw) return preface;
  const SegmentHeader header{kFileMagic, kVersion, 1, static_cast<std::uint16_t>(codec)};
  const GridRecord record = record_of(head, stored_bytes, codec);
  const auto name = bytes_of(head.grid.name).first(record.name_bytes);
  for (const auto part : {bytes_of(header), bytes_of(record), name}) {
    preface.insert(preface.end(), part.begin(), part.end());
  }
  return preface;
}

Bytes read_bytes(Context& host, const InputFile& file, std::int64_t at, std::int64_t size) {
  Bytes bytes = host.allocate<std::uint8_t>(size);
  file.read(bytes.data(), at, size);
  return bytes;
}

std::optional<Outlined> fetch_outline(Context& host, const InputFile& file,
                                      const StoredGrid& stored) {
  constexpr std::int64_t kPieceBytes = std::int64_t{1} << 20;
  const bool compressed = stored.codec == NvdbCodec::zip || stored.codec == NvdbCodec::blosc;
  const std::uint64_t least = stored.grid_bytes / (compressed ? kMostGrowth : 1);
  if (stored.grid_bytes <= kLargestWholeGrid || std::cmp_less(stored.stored_bytes, least))
    return {};
  const auto size = static_cast<std::int64_t>(stored.grid_bytes);
  return read_outline(host, size, [&](const Sink& sink) {
    if (compressed) {
      const Bytes payload = read_bytes(host, file, stored.at, stored.stored_bytes);
      return decode_pieces(payload, size, stored.codec, sink);
    }
    for (std::int64_t at = 0; at < size; at += kPieceBytes) {
      sink(span_of(read_bytes(host, file, stored.at + at, std::min(kPieceBytes, size - at))));
    }
  });
}

FetchedGrid fetch_whole(Context& host, const InputFile& file, const StoredGrid& stored) {
  const Bytes payload = read_bytes(host, file, stored.at, stored.stored_bytes);
  const Bytes bytes = decode(host, payload, stored.grid_bytes, stored.codec, stored.label);
  const auto head = bytes.size() < kHeadBytes ? GridHead{} : load<GridHead>(bytes, 0);
  check_frame(head, bytes.size(), stored.label);
  const Bytes grid = bytes.slice(0, static_cast<std::int64_t>(head.grid.grid_size));
  verify_checksums(grid, stored.codec == NvdbCodec::blosc, stored.label);
  return {head, grid};
}

}  // namespace

std::vector<StoredGrid> list_grids(const InputFile& file) {
  if (file.size() == 0) throw FormatError(text(file.name(), ": the file is empty"));
  std::vector<StoredGrid> grids;
  if (is_container(file)) {
    for (std::int64_t at = 0; at < file.size();) at = list_segment(file, at, grids);
  } else {
    grids = list_raw(file);
  }
  if (grids.empty()) throw FormatError(text(file.name(), ": the file holds no grids"));
  grids.back().is_last = true;
  return grids;
}

FetchedGrid fetch_grid(Context& host, const InputFile& file, const StoredGrid& stored) {
  const std::optional<Outlined> found = fetch_outline(host, file, stored);
  FetchedGrid grid =
      found ? FetchedGrid{found->head, found->outline, true} : fetch_whole(host, file, stored);
  // Nothing else shows that a file was cut between two segments.
  if (stored.is_last) check_sequence(&grid.head, nullptr, file.name());
  return grid;
}

Segment make_segment(Context& host, const Bytes& grid, NvdbCodec codec) {
  const auto head = load<GridHead>(grid, 0);
  Bytes payload = encode(host, grid, codec);
  // NanoVDB's reader never returns from a file that is shorter than a grid's header.
  if (head.grid.grid_index == 0 && payload.size() < std::int64_t{sizeof(GridHeader)}) {
    codec = NvdbCodec::none;
    payload = grid;
  }
  return {preface_of(head, payload.size(), codec),
          [payload](const Sink& sink) { sink(span_of(payload)); }};
}

Segment make_segment(const GridHead& head, const Pieces& grid, NvdbCodec codec) {
  if (codec != NvdbCodec::zip) {
    return {preface_of(head, static_cast<std::int64_t>(head.grid.grid_size), codec), grid};
  }
  std::vector<std::uint8_t> payload = zip_pieces(grid);
  std::vector<std::uint8_t> preface = preface_of(head, std::ssize(payload), codec);
  return {std::move(preface), [payload = std::move(payload)](const Sink& sink) { sink(payload); }};
}

}  // namespace voxnear::detail::nvdb
