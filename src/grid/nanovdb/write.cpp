#include <algorithm>

#include "core/phase.h"
#include "grid/nanovdb/layout.h"
#include "grid/ops.h"
#include "voxnear/grid_batch.h"

namespace voxnear {

using namespace detail;

constinit decltype(write_nanovdb_op) detail::write_nanovdb_op;

namespace {

Array<char> upload_names(Context& context, const std::vector<std::string>& names) {
  check_names(names);
  std::vector<char> fields(names.size() * nvdb::kNameBytes);
  for (std::size_t member = 0; member < names.size(); ++member) {
    std::ranges::copy(names[member], &fields[member * nvdb::kNameBytes]);
  }
  return context.upload<char>(fields);
}

}  // namespace

std::vector<std::int64_t> GridBatch::nanovdb_offsets() const {
  std::vector<std::int64_t> offsets(size() + 1);
  for (std::int64_t member = 0; member <= size(); ++member) {
    offsets[member] = nvdb::grid_offset(member, table_->starts()[member]);
  }
  return offsets;
}

Array<std::uint8_t> GridBatch::to_nanovdb(const Stream& stream) const {
  const Phase phase("GridBatch::to_nanovdb");
  Context context(device(), stream);
  context.require_float64("to_nanovdb");
  context.reads(table_->bytes());
  auto buffer = context.allocate<std::uint8_t>(nvdb::grid_offset(size(), table_->starts().back()));
  const Transforms transforms = members_->upload(context);
  const Array<char> names = upload_names(context, members_->names());
  write_nanovdb_op(context, *table_, transforms.view(), names.data(), buffer.data());
  return buffer;
}

}  // namespace voxnear
