#pragma once

// A table's state, and its operations on arguments that are checked and on its device.

#include <cstdint>
#include <optional>
#include <vector>

#include "hash/ops.h"
#include "primitives/gather.h"
#include "voxnear/hash_map.h"

namespace voxnear::detail::hash {

/// The layout is the same on every device. A copy shares the arrays.
struct Table {
  Array<HashEntry> entries;
  AnyArray keys;                 ///< `[capacity, key_dim]`
  std::vector<AnyArray> values;  ///< each `[capacity, ...]`
  Array<std::uint64_t> live;     ///< a bit for each slot in use
  std::int64_t size = 0;
  std::int64_t end = 0;  ///< no slot from here on has been used since the table was last empty
  std::int64_t tombstones = 0;

  [[nodiscard]] std::int64_t capacity() const { return keys.rows(); }

  [[nodiscard]] IndexRef index() const {
    return {entries.data(), static_cast<std::uint32_t>(entries.size()), keys.data(),
            static_cast<std::uint32_t>(end)};
  }

  void declare_read(Context& context) const;
  void declare_write(Context& context) const;
};

/// For each value array, the rows to insert, if any.
using NewRows = std::vector<std::optional<AnyArray>>;

/// The words of `Table::live` that hold this many slots.
inline std::int64_t live_words(std::int64_t slots) { return (slots + 63) / 64; }

/// Empty entries for `room` keys.
Array<HashEntry> make_entries(Context& context, std::int64_t room);

void reserve(Context& context, Table& table, std::int64_t capacity);
void clear(Context& context, Table& table);

void insert(Context& context, Table& table, const AnyView& keys, const NewRows& values,
            bool overwrite, const Insertion& result);
void erase(Context& context, Table& table, const AnyView& keys, bool* erased);

/// Fills an empty table. `slots` ascend, and are below `HashTable::kMaxSize`.
void restore(Context& context, Table& table, const std::vector<std::int64_t>& slots,
             const AnyView& keys, const NewRows& values);

Table copy_to(const Table& table, Device device, const Stream& stream);

}  // namespace voxnear::detail::hash
