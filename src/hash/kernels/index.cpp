// The steps that change a table's index, claims apart. Where an entry lies depends on races between
// threads, but no result does: every contest is settled by the lowest row.

#include "backend/executor.h"
#include "hash/kernels/claiming.h"
#include "hash/ops.h"

namespace voxnear::detail::hash {
namespace {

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
        const std::uint64_t seen = atomic_load(&target.head);
        if (take_if_empty(target, seen, entry.head, entry.tail) == kEmptyWord) return;
      }
    }
  });
}

const Implements withdraw_registration(withdraw_op, withdraw);
const Implements commit_registration(commit_op, commit);
const Implements elect_registration(elect_op, elect);
const Implements rehash_registration(rehash_op, rehash);

}  // namespace
}  // namespace voxnear::detail::hash
