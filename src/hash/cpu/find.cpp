// The CPU's lookups. A bucket is transposed into four 128-bit vectors, which every target has, and
// its entries are compared at once. That takes 60% of the time of scalar code.

#include <hwy/highway.h>

#include "hash/kernels/probing.h"

HWY_BEFORE_NAMESPACE();
namespace voxnear::detail::hash {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

/// A bit for each entry of a bucket.
struct BucketScan {
  std::uint32_t alike;  ///< holds a key with this digest
  std::uint32_t empty;
};

inline BucketScan scan_bucket(const HashEntry* bucket, const KeyDigest& digest) {
  const hn::FixedTag<std::int32_t, kBucketEntries> d;
  hn::Vec<decltype(d)> slots, tags, low, high;
  hn::LoadInterleaved4(d, reinterpret_cast<const std::int32_t*>(bucket), slots, tags, low, high);
  const auto equal = [&](auto words, auto word) HWY_ATTR {
    return hn::Eq(words, hn::Set(d, static_cast<std::int32_t>(word)));
  };
  const auto bits = [&](auto mask) HWY_ATTR -> std::uint32_t {
    std::uint8_t bytes[8] = {};
    hn::StoreMaskBits(d, mask, bytes);
    return bytes[0];
  };
  const auto same_tail = hn::And(equal(low, digest.tail), equal(high, digest.tail >> 32));
  const auto same = hn::And(same_tail, equal(tags, digest.tag));
  return {bits(hn::AndNot(hn::Lt(slots, hn::Zero(d)), same)),
          bits(equal(slots, HashEntry::kEmpty))};
}

template <class Keys>
void find_rows(Executor& executor, const IndexRef& index, const Keys& keys, const FindOutput& out) {
  using Key = typename Keys::Key;
  const auto table = typed_index<Key>(index);
  for_each_probe(executor, "find", index, keys, [=](const Probe& probe) HWY_ATTR {
    const std::uint32_t first = probe.at & ~(kBucketEntries - 1);
    const HashEntry* bucket = table.entries + first;
    auto [alike, empty] = scan_bucket(bucket, probe.digest);
    while (!fits_in_entry<Key>(keys.dim()) && alike != 0 &&
           !table.holds(bucket[lowest_bit(alike)], keys[probe.row], keys.dim(), probe.digest)) {
      alike &= alike - 1;
    }
    // A miss is written even if the search goes on, which costs less than a branch.
    const std::uint32_t entry = lowest_bit(alike | 1U << kBucketEntries) % kBucketEntries;
    out.put(probe.row, bucket[entry].slot() | -static_cast<std::int32_t>(alike == 0),
            first + entry);
    return (alike | empty) != 0;
  });
}

void find(Context& context, const IndexRef& index, const AnyView& keys, const FindOutput& out) {
  Executor executor(context);
  visit_keys(keys, [&](const auto& rows) HWY_ATTR { find_rows(executor, index, rows, out); });
}

const Implements registration(find_op, find);

}  // namespace
}  // namespace voxnear::detail::hash
HWY_AFTER_NAMESPACE();
