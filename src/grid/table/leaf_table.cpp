#include "grid/table/leaf_table.h"

#include <bit>
#include <utility>

#include "core/text.h"
#include "voxnear/error.h"

namespace voxnear::detail {
namespace {

constexpr std::size_t kLeafBytes =
    sizeof(LeafMask) + sizeof(Leaf) + sizeof(LeafRows) + (kSlotsPerLeaf + 2) * sizeof(std::int32_t);

std::size_t table_bytes(std::int64_t members, std::int64_t leaves) {
  return leaves * kLeafBytes + (members + 1) * sizeof(MemberStart) + sizeof(Box) +
         2 * sizeof(std::int32_t);
}

template <class T>
void carve(T*& array, std::int64_t count, std::uint8_t*& next) {
  array = reinterpret_cast<T*>(next);
  next += count * sizeof(T);
}

}  // namespace

LeafTable::LeafTable(Context& context, std::int64_t members, std::int64_t leaves)
    : members_(members), leaves_(leaves) {
  check_size(static_cast<double>(leaves));
  if (members > kMostMembers) {
    throw ValueError(text("a batch has at most ", kMostMembers, " members, not ", members));
  }
  bytes_ = context.allocate<std::uint8_t>(static_cast<std::int64_t>(table_bytes(members, leaves)));
  context.writes(bytes_);
}

LeafTable LeafTable::empty(Context& context, std::int64_t members) {
  LeafTable table(context, members, 0);
  context.zero(table.bytes_);
  table.starts_.resize(members + 1);
  return table;
}

void LeafTable::check_size(double leaves) {
  if (leaves <= static_cast<double>(kMostLeaves)) return;
  throw MemoryError(text("the grids would take at least ", describe_bytes(leaves * kLeafBytes),
                         ", and a batch holds at most ", kMostLeaves, " leaves"));
}

void LeafTable::read_summary(Context& context, const std::function<void()>& meanwhile) {
  starts_.resize(members_ + 2);
  context.download(starts_.data(), view().starts, starts_.size() * sizeof(MemberStart), meanwhile);
  bounds_ = std::bit_cast<Box>(starts_.back());
  starts_.pop_back();
}

LeafTable LeafTable::moved_to(Array<std::uint8_t> bytes) const {
  LeafTable table = *this;
  table.bytes_ = std::move(bytes);
  return table;
}

TableView LeafTable::view() const {
  TableView view{.leaf_count = leaves_, .members = members_};
  std::uint8_t* next = bytes_.data();
  carve(view.masks, leaves_, next);
  carve(view.leaves, leaves_, next);
  carve(view.rows, leaves_, next);
  carve(view.starts, members_ + 1, next);
  carve(view.bounds, 1, next);
  carve(view.slots, kSlotsPerLeaf * leaves_, next);
  carve(view.lower_starts, leaves_ + 1, next);
  carve(view.upper_starts, leaves_ + 1, next);
  return view;
}

GridView LeafTable::lookup_view() const {
  const TableView table = view();
  return {table.leaves, table.masks, table.rows, table.slots, table.slot_count()};
}

}  // namespace voxnear::detail
