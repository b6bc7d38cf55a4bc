// Each grid of a file is decoded, read and dropped by itself on the host, so memory follows the
// result and not the far larger NanoVDB bytes of all grids.

#include <algorithm>
#include <cmath>
#include <optional>
#include <set>
#include <utility>

#include "core/phase.h"
#include "core/text.h"
#include "io/container.h"
#include "io/outline.h"
#include "io/stored_channels.h"
#include "voxnear/nvdb.h"

namespace voxnear {
namespace detail::nvdb {
namespace {

constexpr std::size_t kMostNamesListed = 8;

struct Member {
  std::optional<GridBatch> grid;
  std::vector<Channel> channels;
};

void keep_named(std::vector<StoredGrid>& grids, const std::vector<std::string>& names,
                const InputFile& file) {
  if (names.empty()) throw ValueError("names must hold a name, but is empty");
  std::set<std::string_view> present;
  for (const StoredGrid& grid : grids) present.insert(grid.name);
  for (const std::string& name : names) {
    if (present.contains(name)) continue;
    std::string listed;
    for (std::size_t i = 0; i < std::min(grids.size(), kMostNamesListed); ++i) {
      listed += text(i == 0 ? "'" : ", '", grids[i].name, "'");
    }
    throw ValueError(text(file.name(), " has no grid named '", name, "'; it has ", listed,
                          grids.size() > kMostNamesListed ? ", ..." : ""));
  }
  const std::set<std::string_view> wanted(names.begin(), names.end());
  std::erase_if(grids, [&](const StoredGrid& grid) { return !wanted.contains(grid.name); });
}

Member load_member(const InputFile& file, const StoredGrid& stored, bool with_channels,
                   const Stream& stream) {
  Context host(Device::cpu(), stream);
  const auto [head, bytes, is_outline] = fetch_grid(host, file, stored);
  const CheckedGrid checked = check_grid(load<GridHead>(bytes, 0), 0, stored.label);
  Array<FoundNode> leaves;
  Member member{is_outline ? read_leaves(host, bytes, checked, leaves, stream)
                           : read_grids(host, bytes, {&checked, 1}, &leaves),
                {}};
  if (!with_channels) return member;
  for (const StoredChannel& channel : find_channels(bytes, checked)) {
    member.channels.push_back(
        {channel.info.name, gather_channel(host, bytes, checked, channel, *member.grid, leaves)});
  }
  return member;
}

/// Such as "'values' float32 [0, 3]". Equal for members whose channels can be joined.
std::string describe_channels(const Member& member) {
  std::set<std::string> parts;
  for (const auto& [name, values] : member.channels) {
    const std::string shape = values.shape().with_rows(0).to_string();
    parts.insert(text("'", name, "' ", values.dtype(), " [N", shape.substr(2)));
  }
  std::string joined;
  for (const std::string& part : parts) joined += text(joined.empty() ? "" : ", ", part);
  return joined.empty() ? "no channels" : joined;
}

/// The first member with voxels. All others with voxels must have the same channels.
const Member& check_alike(const std::vector<Member>& members,
                          const std::vector<StoredGrid>& stored) {
  const auto has_voxels = [](const Member& member) { return member.grid->num_voxels() > 0; };
  const auto model = std::ranges::find_if(members, has_voxels);
  if (model == members.end()) return members.front();
  const std::string expected = describe_channels(*model);
  for (std::size_t i = 0; i < members.size(); ++i) {
    if (!has_voxels(members[i]) || describe_channels(members[i]) == expected) continue;
    throw FormatError(text(stored[i].label, ": '", stored[i].name, "' has ",
                           describe_channels(members[i]), ", but '",
                           stored[model - members.begin()].name, "' has ", expected,
                           "; pick grids with `names`, or turn `channels` off"));
  }
  return *model;
}

AnyArray join_channel(Context& context, const std::vector<Member>& members, const Channel& model,
                      std::int64_t voxels) {
  if (context.device().is_cpu() && model.values.rows() == voxels) return model.values;
  AnyArray joined = context.allocate(model.values.dtype(), model.values.shape().with_rows(voxels));
  auto* next = static_cast<std::uint8_t*>(joined.mutable_data());
  for (const Member& member : members) {
    if (member.grid->num_voxels() == 0) continue;
    const AnyArray& part = std::ranges::find(member.channels, model.name, &Channel::name)->values;
    context.upload(next, part.data(), part.bytes());
    next += part.bytes();
  }
  return joined;
}

NvdbGridInfo inspect_grid(const InputFile& file, const StoredGrid& stored) {
  Context host(Device::cpu(), {});
  const auto [head, bytes, is_outline] = fetch_grid(host, file, stored);
  const GridHeader& grid = head.grid;
  NvdbGridInfo info{};
  info.name = name_in(grid);
  info.type = value_type(grid.grid_type).name;
  info.version = text(grid.version >> 21, ".", grid.version >> 10 & 2047, ".", grid.version & 1023);
  info.codec = stored.codec;
  info.has_checksum = (grid.checksum_head & grid.checksum_tail) != kNoChecksum;
  info.num_voxels = static_cast<std::int64_t>(head.tree.voxel_count);
  info.num_leaves = head.tree.node_counts[kLeafLevel];
  info.num_bytes = static_cast<std::int64_t>(grid.grid_size);
  if (!head.box.empty()) info.bounds = {std::to_array(head.box.low), std::to_array(head.box.high)};
  for (int axis = 0; axis < 3; ++axis) {
    const double* column = grid.map64.matrix + axis;  // its length is right under rotation too
    info.voxel_size[axis] = std::hypot(column[0], column[3], column[6]);
    info.origin[axis] = grid.map64.translation[axis];
  }
  info.unsupported = why_unsupported(grid);
  if (!info.unsupported.empty()) return info;
  std::ranges::copy(transform_of(grid).voxel_size, info.voxel_size.begin());
  const CheckedGrid checked = check_grid(load<GridHead>(bytes, 0), 0, stored.label);
  for (const StoredChannel& channel : find_channels(bytes, checked)) {
    info.channels.push_back(channel.info);
  }
  return info;
}

}  // namespace
}  // namespace detail::nvdb

NvdbContents load_nvdb(const std::filesystem::path& path, const LoadOptions& options,
                       const Stream& stream) {
  const detail::Phase phase("load_nvdb");
  using namespace detail;
  using namespace detail::nvdb;
  Context context(options.device, stream);
  const Stream host_stream = options.device.is_cpu() ? stream : Stream();
  const InputFile file(path);
  std::vector<StoredGrid> stored = list_grids(file);
  if (options.names) keep_named(stored, *options.names, file);

  std::vector<Member> members(stored.size());
  for_each_grid(std::ssize(stored), [&](std::int64_t i) {
    members[i] = load_member(file, stored[i], options.channels, host_stream);
  });
  const Member& model = check_alike(members, stored);

  std::vector<GridBatch> grids;
  grids.reserve(members.size());
  for (const Member& member : members) grids.push_back(*member.grid);
  NvdbContents contents{GridBatch::concat(grids, host_stream).to(options.device, stream), {}};
  for (const Channel& channel : model.channels) {
    contents.channels.push_back(
        {channel.name, join_channel(context, members, channel, contents.grid.num_voxels())});
  }
  return contents;
}

std::vector<NvdbGridInfo> inspect_nvdb(const std::filesystem::path& path) {
  const detail::Phase phase("inspect_nvdb");
  using namespace detail::nvdb;
  const detail::InputFile file(path);
  const std::vector<StoredGrid> stored = list_grids(file);
  std::vector<NvdbGridInfo> infos(stored.size());
  for_each_grid(std::ssize(stored),
                [&](std::int64_t i) { infos[i] = inspect_grid(file, stored[i]); });
  return infos;
}

}  // namespace voxnear
