#include "hash/table.h"

#include <algorithm>
#include <utility>

#include "core/text.h"
#include "voxnear/error.h"

namespace voxnear::detail::hash {
namespace {

// Keys fill at most half the entries. Tombstones may take an eighth more, so that a full table
// whose keys come and go is rebuilt only after a quarter of them have gone.
constexpr std::int64_t kEntriesPerKey = 2;
constexpr std::int64_t kEntriesPerSpareTombstone = 8;
constexpr std::int64_t kLeastRoom = 8;

// The index is sized before duplicates are known. It shrinks again if it then has room for more
// than this many times the capacity.
constexpr std::int64_t kMostSpareRoom = 4;

std::int64_t room_of(const Table& table) { return table.entries.size() / kEntriesPerKey; }

/// At least `needed`. Doubling keeps the cost of growth constant for each key.
std::int64_t grown(std::int64_t now, std::int64_t needed) {
  return std::max(needed, std::min(2 * now, HashTable::kMaxSize));
}

void move_index(Context& context, Table& table, const Array<HashEntry>& entries) {
  const IndexRef from = table.index();
  const Array<HashEntry> old = std::exchange(table.entries, entries);
  context.writes(entries);
  if (table.size > 0) rehash_op(context, from, table.index());
  table.tombstones = 0;
}

AnyArray extended(Context& context, const AnyArray& array, std::int64_t rows) {
  AnyArray longer = context.allocate(array.dtype(), array.shape().with_rows(rows));
  context.writes(longer);
  auto* bytes = static_cast<std::byte*>(longer.mutable_data());
  context.copy_bytes(bytes, array.data(), array.bytes());
  context.fill_bytes(bytes + array.bytes(), 0, longer.bytes() - array.bytes());
  return longer;
}

void extend_slots(Context& context, Table& table, std::int64_t capacity) {
  table.keys = extended(context, table.keys, capacity);
  for (AnyArray& values : table.values) values = extended(context, values, capacity);
  table.live = extended(context, table.live, live_words(capacity)).as<std::uint64_t>();
}

Array<std::int32_t> zeroed_counter(Context& context) {
  auto counter = context.allocate<std::int32_t>(1);
  context.zero(counter);
  return counter;
}

/// The number of fresh rows, with one wait.
std::int64_t count_fresh(Context& context, const Claims& claims) {
  const auto total = zeroed_counter(context);
  tally_op(context, claims.fresh, claims.rows, total.data());
  return context.read(total.data());
}

/// Sets `claims.fresh` to the rows whose keys may be new, and returns their number. Old keys are
/// looked up first only where that may spare the index a rebuild.
std::int64_t mark_candidates(Context& context, const Table& table, const AnyView& keys,
                             const Claims& claims) {
  if (table.size == 0 || table.size + claims.rows <= room_of(table)) {
    context.fill_bytes(claims.fresh, 1, static_cast<std::size_t>(claims.rows));
    return claims.rows;
  }
  find_op(context, table.index(), keys, {.slots = claims.slots, .missing = claims.fresh});
  return count_fresh(context, claims);
}

void make_room_in_index(Context& context, Table& table, std::int64_t candidates) {
  const std::int64_t needed = table.size + candidates;
  if (needed > HashTable::kMaxSize) {
    throw ValueError(text("keys has ", candidates, " rows that are not among the table's ",
                          table.size, " keys, but the two may sum to ", HashTable::kMaxSize,
                          " at most"));
  }
  const std::int64_t room = room_of(table);
  if (needed > room) {
    move_index(context, table, make_entries(context, grown(room, needed)));
  } else if (needed + table.tombstones > room + table.entries.size() / kEntriesPerSpareTombstone) {
    move_index(context, table, make_entries(context, room));
  }
}

/// What an insertion needs once its claims are made.
struct Plan {
  Array<std::int32_t> ranks;  ///< empty if every row is new, or none
  std::int64_t added = 0;
  Array<HashEntry> smaller_index;
  Array<std::int32_t> chosen;  ///< the new keys' slots; empty if they follow `end`
};

/// Does everything that can fail. Its last step takes the slots.
Plan plan_commit(Context& context, Table& table, const Claims& claims) {
  Plan plan;
  plan.added = count_fresh(context, claims);
  if (plan.added > 0 && plan.added < claims.rows) {
    plan.ranks = context.allocate<std::int32_t>(claims.rows + 1);
    rank_op(context, claims.fresh, claims.rows, plan.ranks.data());
  }

  const std::int64_t size = table.size + plan.added;
  if (size > table.capacity()) extend_slots(context, table, grown(table.capacity(), size));
  if (room_of(table) > kMostSpareRoom * std::max(table.capacity(), kLeastRoom)) {
    plan.smaller_index = make_entries(context, 2 * table.capacity());
  }
  if (plan.added == 0) return plan;
  if (table.size == table.end) {
    take_range_op(context, table.live.data(), table.end, size);
  } else {
    plan.chosen = lowest_slots_op(context, table.live.data(), std::max(table.end, size), plan.added,
                                  /*take=*/true);
  }
  return plan;
}

/// Writes the rows of the new keys. Where every row is new and goes to the end, that is one copy.
void write_new_rows(Context& context, const Table& table, const AnyView& keys,
                    const NewRows& values, const Claims& claims, bool appended) {
  const auto write = [&](const AnyArray& array, const void* from) {
    const std::size_t bytes = row_bytes(array);
    if (!appended) {
      move_rows_op(context,
                   {array.mutable_data(), from, bytes, claims.slots, claims.fresh, claims.rows});
      return;
    }
    void* to = static_cast<std::byte*>(array.mutable_data()) + table.end * bytes;
    from != nullptr ? context.copy_bytes(to, from, claims.rows * bytes)
                    : context.fill_bytes(to, 0, claims.rows * bytes);
  };
  write(table.keys, keys.data());
  for (std::size_t i = 0; i < values.size(); ++i) {
    write(table.values[i], values[i] ? values[i]->data() : nullptr);
  }
}

// The work is done on a copy of the state, so a failure leaves nothing to undo but the claims.
void add_keys(Context& context, Table& table, const AnyView& keys, const NewRows& values,
              const Claims& claims) {
  const std::int64_t candidates = mark_candidates(context, table, keys, claims);
  if (candidates == 0) return;
  Table next = table;
  make_room_in_index(context, next, candidates);

  claim_op(context, next.index(), keys, claims);
  Plan plan;
  try {
    plan = plan_commit(context, next, claims);
  } catch (...) {
    withdraw_op(context, next.index(), claims);
    throw;
  }

  if (plan.added > 0) {
    const bool all_new = plan.added == claims.rows;
    commit_op(context, next.index(), claims, plan.ranks.data(), plan.chosen.data());
    write_new_rows(context, next, keys, values, claims, all_new && plan.chosen.empty());
    next.size += plan.added;
    next.end = std::max(next.end, next.size);
  }
  if (!plan.smaller_index.empty()) move_index(context, next, plan.smaller_index);
  table = std::move(next);
}

template <class Copy>
Table copy_arrays(const Table& table, const Copy& copy) {
  const auto words = static_cast<std::int64_t>(sizeof(HashEntry) / sizeof(std::uint64_t));
  const AnyArray entries = copy(AnyView(table.entries.data(), DType::uint64,
                                        {table.entries.size(), words}, table.entries.device()));
  Table result = table;
  result.entries = {
      {static_cast<HashEntry*>(entries.mutable_data()), entries.rows(), entries.device()},
      entries.storage()};
  result.keys = copy(table.keys);
  for (AnyArray& values : result.values) values = copy(values);
  result.live = copy(table.live).template as<std::uint64_t>();
  return result;
}

}  // namespace

void Table::declare_read(Context& context) const {
  context.reads(entries, keys, live);
  for (const AnyArray& array : values) context.reads(array);
}

void Table::declare_write(Context& context) const {
  context.writes(entries, keys, live);
  for (const AnyArray& array : values) context.writes(array);
}

Array<HashEntry> make_entries(Context& context, std::int64_t room) {
  const std::int64_t least = std::clamp(room, kLeastRoom, HashTable::kMaxSize) * kEntriesPerKey;
  auto entries =
      context.allocate<HashEntry>((least + kBucketEntries - 1) / kBucketEntries * kBucketEntries);
  context.fill_bytes(entries.data(), 0xFF, entries.size() * sizeof(HashEntry));
  return entries;
}

void reserve(Context& context, Table& table, std::int64_t capacity) {
  Table next = table;
  if (capacity > next.capacity()) extend_slots(context, next, capacity);
  if (capacity > room_of(next)) move_index(context, next, make_entries(context, capacity));
  table = std::move(next);
}

void clear(Context& context, Table& table) {
  context.fill_bytes(table.entries.data(), 0xFF, table.entries.size() * sizeof(HashEntry));
  context.zero(table.live);
  table.size = table.end = table.tombstones = 0;
}

void insert(Context& context, Table& table, const AnyView& keys, const NewRows& values,
            bool overwrite, const Insertion& result) {
  const std::int64_t rows = keys.rows();
  if (rows == 0) return;
  const Claims claims{result.slots.data(), result.inserted.data(), rows};
  const bool any_values =
      std::ranges::any_of(values, [](auto& given) { return given.has_value(); });
  if (!overwrite || !any_values || table.size == 0) {
    add_keys(context, table, keys, values, claims);
    return;
  }
  const auto positions = context.allocate<std::uint32_t>(rows);
  const auto first = context.allocate<bool>(rows);
  const std::int64_t size_before = table.size;
  add_keys(context, table, keys, values, claims);
  if (table.size == size_before + rows) return;

  const FindOutput found{claims.slots, positions.data()};
  find_op(context, table.index(), keys, found);
  elect_op(context, table.index(), found, rows, first.data(), nullptr);
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (!values[i]) continue;
    move_rows_op(context, {table.values[i].mutable_data(), values[i]->data(), row_bytes(*values[i]),
                           claims.slots, first.data(), rows});
  }
}

void erase(Context& context, Table& table, const AnyView& keys, bool* erased) {
  const std::int64_t rows = keys.rows();
  if (rows == 0) return;
  const auto slots = context.allocate<std::int32_t>(rows);
  const auto positions = context.allocate<std::uint32_t>(rows);
  const auto total = zeroed_counter(context);

  const FindOutput found{slots.data(), positions.data()};
  find_op(context, table.index(), keys, found);
  elect_op(context, table.index(), found, rows, erased, table.live.data());
  tally_op(context, erased, rows, total.data());
  const std::int64_t gone = context.read(total.data());
  table.size -= gone;
  table.tombstones += gone;
  if (table.size == 0) table.end = 0;
}

// With every other slot marked as taken, an insertion hands out exactly the slots asked for.
void restore(Context& context, Table& table, const std::vector<std::int64_t>& slots,
             const AnyView& keys, const NewRows& values) {
  if (slots.empty()) return;
  const std::int64_t end = slots.back() + 1;
  reserve(context, table, end);
  std::vector<std::uint64_t> bits(live_words(end), ~std::uint64_t{0});
  for (const std::int64_t slot : slots) bits[slot / 64] ^= std::uint64_t{1} << slot % 64;
  context.upload(table.live.data(), bits.data(), bits.size() * sizeof(bits[0]));
  table.end = end;

  const std::int64_t rows = keys.rows();
  insert(context, table, keys, values, /*overwrite=*/false,
         {context.allocate<std::int32_t>(rows), context.allocate<bool>(rows)});
  if (table.size != rows) {
    throw ValueError(text("keys must be distinct, but its ", rows, " rows hold ", table.size));
  }
  for (std::uint64_t& word : bits) word = ~word;
  context.upload(table.live.data(), bits.data(), bits.size() * sizeof(bits[0]));
}

Table copy_to(const Table& table, Device device, const Stream& stream) {
  const Device source = table.entries.device();
  if (!source.is_cpu() && source != device) {
    Context context(source, device.is_cpu() ? stream : Stream());
    table.declare_read(context);
    const Table host = copy_arrays(table, [&](const AnyView& array) {
      return context.deliver({array, nullptr}, Device::cpu());
    });
    return device.is_cpu() ? host : copy_to(host, device, stream);
  }
  Context context(device, stream);
  if (source == device) table.declare_read(context);
  Table copy = copy_arrays(table, [&](const AnyView& array) {
    return AnyArray::copy_of(array, device, context.stream());
  });
  copy.declare_write(context);
  return copy;
}

}  // namespace voxnear::detail::hash
