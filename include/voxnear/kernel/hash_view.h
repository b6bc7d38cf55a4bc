#pragma once

// Looks keys up in a HashMap or HashSet from CUDA kernels, SYCL kernels or, for a table on the CPU,
// host code. It needs no other header of voxnear and nothing to link.

#include <cstdint>
#include <type_traits>

#include "voxnear/kernel/qualifiers.h"

namespace voxnear {
namespace detail {

/// What an entry holds of its key. For keys of up to 12 bytes it is one-to-one, so a lookup reads
/// the entry alone. `tag` depends on the whole key, so it also serves as a fingerprint.
struct KeyDigest {
  std::uint64_t tail;
  std::uint32_t tag;
};

struct alignas(16) HashEntry {
  static constexpr std::int32_t kEmpty = -1;
  static constexpr std::int32_t kErased = -2;

  std::uint64_t head;  ///< the tag above the slot, so that one atomic claims both
  std::uint64_t tail;

  [[nodiscard]] VOXNEAR_HOST_DEVICE std::uint32_t tag() const {
    return static_cast<std::uint32_t>(head >> 32);
  }
  [[nodiscard]] VOXNEAR_HOST_DEVICE std::int32_t slot() const {
    return static_cast<std::int32_t>(head);
  }
};

/// One cache line of a CPU, and the most that a GPU reads at the price of one random access.
inline constexpr std::uint32_t kBucketEntries = 4;

/// One-to-one. Each high bit of the result depends on every bit of `word`.
VOXNEAR_HOST_DEVICE inline std::uint64_t scramble(std::uint64_t word) {
  constexpr std::uint64_t kOdd = 0xD6E8FEB86659FD93;
  word = (word ^ (word >> 32)) * kOdd;
  return (word ^ (word >> 32)) * kOdd;
}

template <class Key>
VOXNEAR_HOST_DEVICE inline bool fits_in_entry(int key_dim) {
  return key_dim * sizeof(Key) <= 12;
}

/// 2^64 over the golden ratio.
inline constexpr std::uint64_t kGolden = 0x9E3779B97F4A7C15;

template <class Key>
VOXNEAR_HOST_DEVICE inline KeyDigest digest_of(const Key* key, int key_dim) {
  std::uint64_t tail = 0;
  std::uint64_t rest = 0;
  for (int i = 0; i < key_dim; ++i) {
    const std::uint64_t element = static_cast<std::make_unsigned_t<Key>>(key[i]);
    const int bit = 8 * static_cast<int>(sizeof(Key)) * i;
    if (!fits_in_entry<Key>(key_dim)) {
      tail = scramble(tail) + element;
    } else if (bit < 64) {
      tail |= element << bit;
    } else {
      rest |= element << (bit - 64);
    }
  }
  return {tail, static_cast<std::uint32_t>(rest + (tail * kGolden >> 32))};
}

/// Where a key's search starts. It goes round that entry's bucket, then round each next bucket.
VOXNEAR_HOST_DEVICE inline std::uint32_t home_of(const KeyDigest& digest, std::uint32_t entries) {
  const std::uint64_t hash = scramble(digest.tail + digest.tag * kGolden) >> 32;
  return static_cast<std::uint32_t>(hash * entries >> 32);
}

/// The entry `step` places after `at`, going round its bucket.
VOXNEAR_HOST_DEVICE inline std::uint32_t round_bucket(std::uint32_t at, std::uint32_t step) {
  constexpr std::uint32_t kWithin = kBucketEntries - 1;
  return (at & ~kWithin) | ((at + step) & kWithin);
}

/// The same place in the next bucket.
VOXNEAR_HOST_DEVICE inline std::uint32_t next_bucket(std::uint32_t position,
                                                     std::uint32_t entries) {
  position += kBucketEntries;
  return position >= entries ? position - entries : position;
}

template <class Key>
VOXNEAR_HOST_DEVICE inline bool same_key(const Key* a, const Key* b, int key_dim) {
  bool same = true;
  for (int i = 0; i < key_dim; ++i) same &= a[i] == b[i];
  return same;
}

/// A table's entries, and its keys by slot.
template <class Key>
struct HashIndex {
  struct Match {
    std::int32_t slot;       ///< -1 for a miss
    std::uint32_t position;  ///< of the entry
    bool settled;            ///< false if the search goes on in the next bucket
  };

  /// Whether `entry`, which no insertion is changing, holds `key`.
  [[nodiscard]] VOXNEAR_HOST_DEVICE bool holds(const HashEntry& entry, const Key* key, int key_dim,
                                               const KeyDigest& digest) const {
    const bool alike =
        ((entry.tail ^ digest.tail) | (entry.tag() ^ digest.tag) | (entry.head & 0x80000000)) == 0;
    if (fits_in_entry<Key>(key_dim)) return alike;
    return alike && same_key(keys + std::int64_t{entry.slot()} * key_dim, key, key_dim);
  }

  /// Searches the bucket from entry `at` on. A GPU is fastest when it stops at the first answer.
  [[nodiscard]] VOXNEAR_HOST_DEVICE Match search(const Key* key, int key_dim,
                                                 const KeyDigest& digest, std::uint32_t at) const {
    for (std::uint32_t step = 0; step < kBucketEntries; ++step) {
      const std::uint32_t position = round_bucket(at, step);
      const HashEntry entry = entries[position];
      if (holds(entry, key, key_dim, digest)) return {entry.slot(), position, true};
      if (entry.slot() == HashEntry::kEmpty) return {-1, 0, true};
    }
    return {-1, 0, false};
  }

  const HashEntry* entries;
  const Key* keys;
  std::uint32_t count;  ///< of entries
};

}  // namespace detail

/// A read-only view of a table whose keys have elements of type `Key`. It is trivially copyable, so
/// a kernel takes it by value. It is valid until the table next changes or is destroyed.
template <class Key>
class HashView {
 public:
  HashView() = default;
  HashView(const detail::HashIndex<Key>& index, int key_dim) : index_(index), key_dim_(key_dim) {}

  [[nodiscard]] VOXNEAR_HOST_DEVICE int key_dim() const { return key_dim_; }

  /// The slot of the key whose `key_dim()` elements are at `key`, or -1.
  [[nodiscard]] VOXNEAR_HOST_DEVICE std::int32_t find(const Key* key) const {
    return find_sized(key, key_dim_);
  }

  /// The same for a key given element by element, which keeps it in registers: `find(x, y, z)`.
  /// A key of another length than `key_dim()` is a miss.
  template <class... Rest>
  [[nodiscard]] VOXNEAR_HOST_DEVICE std::int32_t find(Key first, Rest... rest) const {
    constexpr int kLength = 1 + sizeof...(Rest);
    const Key key[kLength] = {first, rest...};
    return kLength == key_dim_ ? find_sized(key, kLength) : -1;
  }

  /// The elements of the key in `slot`.
  [[nodiscard]] VOXNEAR_HOST_DEVICE const Key* key(std::int32_t slot) const {
    return index_.keys + std::int64_t{slot} * key_dim_;
  }

 private:
  [[nodiscard]] VOXNEAR_HOST_DEVICE std::int32_t find_sized(const Key* key, int length) const {
    const detail::KeyDigest digest = detail::digest_of(key, length);
    // A table is never full, so this ends.
    for (std::uint32_t at = detail::home_of(digest, index_.count);;
         at = detail::next_bucket(at, index_.count)) {
      const auto match = index_.search(key, length, digest, at);
      if (match.settled) return match.slot;
    }
  }

  detail::HashIndex<Key> index_{};
  int key_dim_ = 0;
};

}  // namespace voxnear
