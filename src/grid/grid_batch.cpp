// What the host knows of a batch, and moving it.

#include "voxnear/grid_batch.h"

#include <utility>

#include "core/phase.h"
#include "core/text.h"
#include "grid/table/leaf_table.h"
#include "grid/table/members.h"
#include "voxnear/error.h"

namespace voxnear {

using namespace detail;

GridBatch::GridBatch(LeafTable table, Members members)
    : table_(std::make_shared<LeafTable>(std::move(table))),
      members_(std::make_shared<Members>(std::move(members))) {}

GridBatch GridBatch::with_table(LeafTable table) const {
  GridBatch grid = *this;
  grid.table_ = std::make_shared<LeafTable>(std::move(table));
  return grid;
}

GridBatch GridBatch::with_members(Members members) const {
  GridBatch grid = *this;
  grid.members_ = std::make_shared<Members>(std::move(members));
  return grid;
}

Device GridBatch::device() const { return table_->device(); }
std::int64_t GridBatch::size() const { return table_->members(); }
std::int64_t GridBatch::num_voxels() const { return table_->voxels(); }
std::int64_t GridBatch::num_leaves() const { return table_->leaves(); }

std::vector<std::int64_t> GridBatch::row_splits() const {
  std::vector<std::int64_t> splits;
  splits.reserve(size() + 1);
  for (const MemberStart& start : table_->starts()) splits.push_back(start.voxel);
  return splits;
}

std::vector<Vec3> GridBatch::voxel_size() const {
  std::vector<Vec3> sizes;
  sizes.reserve(size());
  for (std::int64_t member = 0; member < size(); ++member) {
    sizes.push_back(std::to_array(members_->transform(member).voxel_size));
  }
  return sizes;
}

std::vector<Vec3> GridBatch::origin() const {
  std::vector<Vec3> origins;
  origins.reserve(size());
  for (std::int64_t member = 0; member < size(); ++member) {
    origins.push_back(std::to_array(members_->transform(member).origin));
  }
  return origins;
}

std::vector<std::string> GridBatch::names() const {
  std::vector<std::string> names = members_->names();
  names.resize(size());
  return names;
}

GridBatch GridBatch::with_transform(const PerMember& voxel_size, const PerMember& origin) const {
  return with_members({size(), voxel_size, origin, members_->names()});
}

GridBatch GridBatch::with_names(std::vector<std::string> names) const {
  if (std::ssize(names) != size()) {
    throw ValueError(
        text("names must have one entry for each of ", size(), " members, but has ", names.size()));
  }
  check_names(names);
  return with_members(Members(members_->transforms(), std::move(names)));
}

GridBatch GridBatch::to(Device device, const Stream& stream) const {
  const Phase phase("GridBatch::to");
  if (device == this->device()) return *this;
  const Array<std::uint8_t>& bytes = table_->bytes();
  AnyArray source = bytes;
  if (!this->device().is_cpu()) {
    Context context(this->device(), device.is_cpu() ? stream : Stream());
    context.reads(bytes);
    source = context.deliver(bytes, Device::cpu());
  }
  if (device.is_cpu()) return with_table(table_->moved_to(source.as<std::uint8_t>()));
  Context context(device, stream);
  const auto copy = context.input(source).as<std::uint8_t>();
  context.writes(copy);
  return with_table(table_->moved_to(copy));
}

GridView GridBatch::view(const Stream& stream) const {
  record_use(stream);
  return table_->lookup_view();
}

void GridBatch::record_use(const Stream& stream) const {
  Context(device(), stream).reads(table_->bytes());
}

}  // namespace voxnear
