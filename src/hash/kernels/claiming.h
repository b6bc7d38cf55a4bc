#pragma once

// How a row claims an entry for its key. For kernel files.
//
// A claimed entry names a row, as the slot `end + row`. Entries only ever fill, and equal keys
// visit them in the same order, so they meet in one. Each meeting strikes out the higher row, which
// leaves the first. If all keys turn out to be new, the slots are already right.

#include <cstdint>

#include "hash/kernels/probing.h"

namespace voxnear::detail::hash {

inline constexpr auto kErased = static_cast<std::uint32_t>(HashEntry::kErased);

/// Takes the entry if it is still empty, and returns its head from before. `seen` is that head as
/// last read.
VOXNEAR_DEVICE inline std::uint64_t take_if_empty(HashEntry& entry, std::uint64_t seen,
                                                  std::uint64_t head, std::uint64_t tail) {
  if (seen == kEmptyWord) seen = atomic_cas(&entry.head, kEmptyWord, head);
  if (seen == kEmptyWord) entry.tail = tail;
  return seen;
}

template <class Keys>
struct Claimer {
  /// Whether the probe's search ends at entry `at`, whose head was last read as `seen`.
  [[nodiscard]] VOXNEAR_DEVICE bool settles_at(const Probe& probe, std::uint32_t at,
                                               std::uint64_t seen) const {
    const std::uint64_t mine = head_of(probe.digest.tag, index.end + probe.row);
    HashEntry& entry = index.entries[at];
    seen = take_if_empty(entry, seen, mine, probe.digest.tail);
    if (seen != kEmptyWord) {
      const auto slot = static_cast<std::uint32_t>(seen);
      if (seen >> 32 != probe.digest.tag || slot == kErased) return false;
      if (slot < index.end) {
        if (!table.holds(entry, keys[probe.row], keys.dim(), probe.digest)) return false;
        claims.fresh[probe.row] = false;
        claims.slots[probe.row] = static_cast<std::int32_t>(slot);
        return true;
      }
      if (!claimed_for(entry, slot - index.end, probe)) return false;
      if (seen > mine) seen = atomic_min(&entry.head, mine);
      claims.fresh[static_cast<std::uint32_t>(seen > mine ? seen : mine) - index.end] = false;
    }
    claims.slots[probe.row] = static_cast<std::int32_t>(~at);
    return true;
  }

  /// Whether an entry with the probe's tag, claimed by `rival`, is for the probe's key. The entry's
  /// tail may not be written yet, and nobody may wait for it, so the rival's row has the last word.
  [[nodiscard]] VOXNEAR_DEVICE bool claimed_for(const HashEntry& entry, std::uint32_t rival,
                                                const Probe& probe) const {
    if (fits_in_entry<typename Keys::Key>(keys.dim()) && probe.digest.tail != kEmptyWord &&
        atomic_load(&entry.tail) == probe.digest.tail) {
      return true;
    }
    return same_key(keys[rival], keys[probe.row], keys.dim());
  }

  IndexRef index;
  Keys keys;
  Claims claims;
  HashIndex<typename Keys::Key> table = typed_index<typename Keys::Key>(index);
};

}  // namespace voxnear::detail::hash
