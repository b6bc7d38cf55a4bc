// The steps that change a table's index of entries. Where an entry lies depends on races between
// threads, but no result does: every contest is settled by the lowest row.

#include "backend/executor.h"
#include "hash/ops.h"
#include "hash/probing.h"

namespace voxnear::detail::hash {
namespace {

constexpr auto kErased = static_cast<std::uint32_t>(HashEntry::kErased);

/// Takes the entry if it is empty, and returns its head from before.
VOXNEAR_DEVICE inline std::uint64_t take_if_empty(HashEntry& entry, std::uint64_t head,
                                                  std::uint64_t tail) {
  std::uint64_t seen = atomic_load(&entry.head);
  if (seen == kEmptyWord) seen = atomic_cas(&entry.head, kEmptyWord, head);
  if (seen == kEmptyWord) entry.tail = tail;
  return seen;
}

/// Whether an entry with the probe's tag, claimed by `rival`, is for the probe's key. The entry's
/// tail may not be written yet, and nobody may wait for it, so the rival's row has the last word.
template <class Keys>
VOXNEAR_DEVICE inline bool claimed_for(const HashEntry& entry, std::uint32_t rival,
                                       const Keys& keys, const Probe& probe) {
  if (fits_in_entry<typename Keys::Key>(keys.dim()) && probe.digest.tail != kEmptyWord &&
      atomic_load(&entry.tail) == probe.digest.tail) {
    return true;
  }
  return same_key(keys[rival], keys[probe.row], keys.dim());
}

// A claimed entry names a row, as the slot `end + row`. Entries only ever fill, and equal keys
// visit them in the same order, so they meet in one. Each meeting strikes out the higher row, which
// leaves the first. If all keys turn out to be new, the slots are already right.
template <class Keys>
void claim_rows(Executor& executor, const IndexRef& index, const Keys& keys, const Claims& claims) {
  const auto table = typed_index<typename Keys::Key>(index);
  for_each_probe(executor, "claim", index, keys, [=] VOXNEAR_DEVICE(const Probe& probe) -> bool {
    if (!claims.fresh[probe.row]) return true;
    const std::uint64_t mine = head_of(probe.digest.tag, index.end + probe.row);
    for (std::uint32_t step = 0; step < kBucketEntries; ++step) {
      const std::uint32_t at = round_bucket(probe.at, step);
      HashEntry& entry = index.entries[at];
      std::uint64_t seen = take_if_empty(entry, mine, probe.digest.tail);
      if (seen != kEmptyWord) {
        const auto slot = static_cast<std::uint32_t>(seen);
        if (seen >> 32 != probe.digest.tag || slot == kErased) continue;
        if (slot < index.end) {
          if (!table.holds(entry, keys[probe.row], keys.dim(), probe.digest)) continue;
          claims.fresh[probe.row] = false;
          claims.slots[probe.row] = static_cast<std::int32_t>(slot);
          return true;
        }
        if (!claimed_for(entry, slot - index.end, keys, probe)) continue;
        if (seen > mine) seen = atomic_min(&entry.head, mine);
        claims.fresh[static_cast<std::uint32_t>(seen > mine ? seen : mine) - index.end] = false;
      }
      claims.slots[probe.row] = static_cast<std::int32_t>(~at);
      return true;
    }
    return false;
  });
}

void claim(Context& context, const IndexRef& index, const AnyView& keys, const Claims& claims) {
  Executor executor(context);
  visit_keys(keys, [&](const auto& rows) { claim_rows(executor, index, rows, claims); });
}

void withdraw(Context& context, const IndexRef& index, const Claims& claims) {
  Executor(context).for_each("withdraw", claims.rows, [=] VOXNEAR_DEVICE(std::int64_t row) {
    if (claims.fresh[row]) index.entries[~claims.slots[row]] = {kEmptyWord, kEmptyWord};
  });
}

void commit(Context& context, const IndexRef& index, const Claims& claims,
            const std::int32_t* ranks, const std::int32_t* chosen) {
  Executor executor(context);
  const auto claimed_entry = [=](std::int64_t row) {
    return index.entries + std::max(~claims.slots[row], 0);
  };
  const auto changed_entry = [=](std::int64_t row) {
    const bool changes = (ranks != nullptr || chosen != nullptr) && claims.fresh[row];
    return changes ? claimed_entry(row) : index.entries;
  };
  for_each_entry(
      executor, "commit", claims.rows, changed_entry, [=] VOXNEAR_DEVICE(std::int64_t row) {
        if (ranks != nullptr && !claims.fresh[row]) return;
        const auto rank = static_cast<std::uint32_t>(ranks != nullptr ? ranks[row] : row);
        const std::uint32_t slot = chosen != nullptr ? chosen[rank] : index.end + rank;
        if (slot != index.end + row) {
          std::uint64_t& head = index.entries[~claims.slots[row]].head;
          head = with_slot(head, slot);
        }
        claims.slots[row] = static_cast<std::int32_t>(slot);
      });
  if (ranks == nullptr) return;
  for_each_entry(executor, "resolve duplicates", claims.rows, claimed_entry,
                 [=] VOXNEAR_DEVICE(std::int64_t row) {
                   const std::int32_t claimed = claims.slots[row];
                   if (claimed < 0) claims.slots[row] = index.entries[~claimed].slot();
                 });
}

// Rows bid in their key's entry, in place of its slot, so that no scratch has the table's size.
// Every bid is above every slot, and the first row's is the highest.
VOXNEAR_DEVICE inline std::uint32_t bid_of(std::int64_t row) {
  return kErased - 1 - static_cast<std::uint32_t>(row);
}

void elect(Context& context, const IndexRef& index, const FindOutput& found, std::int64_t rows,
           bool* first, std::uint64_t* live) {
  Executor executor(context);
  const auto found_entry = [=](std::int64_t row) { return index.entries + found.positions[row]; };
  for_each_entry(executor, "bid", rows, found_entry, [=] VOXNEAR_DEVICE(std::int64_t row) {
    if (found.slots[row] < 0) return;
    std::uint64_t* head = &index.entries[found.positions[row]].head;
    const std::uint64_t seen = atomic_load(head);
    const std::uint64_t bid = with_slot(seen, bid_of(row));
    if (bid > seen) atomic_max(head, bid);
  });
  for_each_entry(executor, "settle bids", rows, found_entry, [=] VOXNEAR_DEVICE(std::int64_t row) {
    const std::int32_t slot = found.slots[row];
    first[row] = false;
    if (slot < 0) return;
    std::uint64_t* head = &index.entries[found.positions[row]].head;
    const std::uint64_t seen = atomic_load(head);
    if (static_cast<std::uint32_t>(seen) != bid_of(row)) return;
    first[row] = true;
    atomic_exchange(head, with_slot(seen, live != nullptr ? kErased : slot));
    if (live != nullptr) atomic_and(live + slot / 64, ~(std::uint64_t{1} << slot % 64));
  });
}

// Homes rise with the hash at any size of index, so this reads and writes almost in order.
void rehash(Context& context, const IndexRef& from, const IndexRef& to) {
  Executor(context).for_each("rehash", from.count, [=] VOXNEAR_DEVICE(std::int64_t i) {
    const HashEntry entry = from.entries[i];
    if (entry.slot() < 0) return;
    for (std::uint32_t at = home_of({entry.tail, entry.tag()}, to.count);;
         at = next_bucket(at, to.count)) {
      for (std::uint32_t step = 0; step < kBucketEntries; ++step) {
        HashEntry& target = to.entries[round_bucket(at, step)];
        if (take_if_empty(target, entry.head, entry.tail) == kEmptyWord) return;
      }
    }
  });
}

const Implements claim_registration(claim_op, claim);
const Implements withdraw_registration(withdraw_op, withdraw);
const Implements commit_registration(commit_op, commit);
const Implements elect_registration(elect_op, elect);
const Implements rehash_registration(rehash_op, rehash);

}  // namespace
}  // namespace voxnear::detail::hash
