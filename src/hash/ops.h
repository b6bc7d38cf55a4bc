#pragma once

// The device's steps in a table's operations. Keys are `[N, key_dim]` of the table's type.

#include <cstddef>
#include <cstdint>

#include "core/op.h"
#include "voxnear/kernel/hash_view.h"

namespace voxnear::detail::hash {

/// A table as the steps see it.
struct IndexRef {
  HashEntry* entries;
  std::uint32_t count;  ///< of entries
  const void* keys;     ///< by slot
  std::uint32_t end;    ///< above every slot in use
};

/// Where `find_op` writes, for each row. The last two may be null.
struct FindOutput {
  VOXNEAR_HOST_DEVICE void put(std::int64_t row, std::int32_t slot, std::uint32_t position) const {
    slots[row] = slot;
    if (positions != nullptr) positions[row] = position;
    if (missing != nullptr) missing[row] = slot < 0;
  }

  std::int32_t* slots;
  std::uint32_t* positions = nullptr;
  bool* missing = nullptr;
};

/// An insertion between its claims and their commitment.
struct Claims {
  /// Each row's slot if its key is old, else the complement of its entry's position.
  std::int32_t* slots;
  /// Before the claims, the rows that take part. After them, the first row of each new key.
  bool* fresh;
  std::int64_t rows;
};

// The index of entries.

VOXNEAR_API extern Op<void(Context&, const IndexRef&, const AnyView& keys, const FindOutput&)>
    find_op;

/// Gives each new key an entry whose slot is `end` plus the key's first row.
VOXNEAR_API extern Op<void(Context&, const IndexRef&, const AnyView& keys, const Claims&)> claim_op;

/// Empties the claimed entries again.
VOXNEAR_API extern Op<void(Context&, const IndexRef&, const Claims&)> withdraw_op;

/// Gives the r-th new key the slot `chosen[r]`, or `end + r` if that is null, and every row its
/// key's slot. `ranks` is from `rank_op`, or null if every row is fresh.
VOXNEAR_API extern Op<void(Context&, const IndexRef&, const Claims&, const std::int32_t* ranks,
                           const std::int32_t* chosen)>
    commit_op;

/// Marks in `first` the first row of each key that `find_op` found. If `live` is given, it also
/// erases those keys.
VOXNEAR_API extern Op<void(Context&, const IndexRef&, const FindOutput&, std::int64_t rows,
                           bool* first, std::uint64_t* live)>
    elect_op;

/// Puts the keys of `from` into `to`, which is empty, and leaves the tombstones behind.
VOXNEAR_API extern Op<void(Context&, const IndexRef& from, const IndexRef& to)> rehash_op;

// Flags, slots and key types.

/// Writes the number of true flags before each row, and then their total.
VOXNEAR_API extern Op<void(Context&, const bool* flags, std::int64_t rows, std::int32_t* ranks)>
    rank_op;

/// Adds the number of true flags to `total`.
VOXNEAR_API extern Op<void(Context&, const bool* flags, std::int64_t rows, std::int32_t* total)>
    tally_op;

/// The lowest `count` slots below `end` whose bit in `live` is set or, with `take`, is clear and is
/// now set. Nothing changes if it throws.
VOXNEAR_API extern Op<Array<std::int32_t>(Context&, std::uint64_t* live, std::int64_t end,
                                          std::int64_t count, bool take)>
    lowest_slots_op;

/// Sets the bits from `begin` up to `end`.
VOXNEAR_API extern Op<void(Context&, std::uint64_t* live, std::int64_t begin, std::int64_t end)>
    take_range_op;

/// Converts between signed integer types. `misfit`, if not null, is lowered to the index of each
/// element that changed its value.
VOXNEAR_API extern Op<void(Context&, const AnyView& from, const AnyView& to, std::int64_t* misfit)>
    convert_op;

/// Sets `slots` to -1 in the rows where `keys` and their conversion differ.
VOXNEAR_API extern Op<void(Context&, const AnyView& keys, const AnyView& converted,
                           std::int32_t* slots)>
    miss_misfits_op;

}  // namespace voxnear::detail::hash
