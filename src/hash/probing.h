#pragma once

// What the kernels on a table's index share. For kernel files.

#include <cstdint>

#include "backend/executor.h"
#include "hash/ops.h"

namespace voxnear::detail::hash {

inline constexpr std::uint64_t kEmptyHead = ~std::uint64_t{0};

VOXNEAR_DEVICE inline std::uint64_t head_of(std::uint32_t tag, std::uint32_t slot) {
  return std::uint64_t{tag} << 32 | slot;
}

/// The same head with another slot.
VOXNEAR_DEVICE inline std::uint64_t with_slot(std::uint64_t head, std::uint32_t slot) {
  return head_of(static_cast<std::uint32_t>(head >> 32), slot);
}

/// The entry after `position` in a search that began at `home`.
VOXNEAR_DEVICE inline std::uint32_t next_position(std::uint32_t position, std::uint32_t home,
                                                  std::uint32_t count) {
  constexpr std::uint32_t kWithin = kBucketEntries - 1;
  std::uint32_t next = (position & ~kWithin) | ((position + 1) & kWithin);
  if (((next ^ home) & kWithin) == 0) next += kBucketEntries;
  return next >= count ? next - count : next;
}

/// A call's keys. `kDim` is their length, or 0 where that is known only at run time.
template <class T, int kDim>
struct KeyRows {
  using Key = T;

  [[nodiscard]] VOXNEAR_DEVICE int dim() const { return kDim != 0 ? kDim : run_time_dim; }
  [[nodiscard]] VOXNEAR_DEVICE const Key* operator[](std::int64_t row) const {
    return data + row * dim();
  }

  const Key* data;
  int run_time_dim;
  std::int64_t rows;
};

/// Calls `body` with the keys as `KeyRows`. The two usual kinds of key get code of their own.
template <class Body>
void visit_keys(const AnyView& keys, const Body& body) {
  const auto dim = static_cast<int>(keys.shape()[1]);
  const auto call = [&]<class Key, int kDim>(KeyRows<Key, kDim>) {
    body(KeyRows<Key, kDim>{keys.data_as<Key>(), dim, keys.rows()});
  };
  if (keys.dtype() == DType::int32) {
    dim == 3 ? call(KeyRows<std::int32_t, 3>{}) : call(KeyRows<std::int32_t, 0>{});
  } else if (keys.dtype() == DType::int64) {
    dim == 1 ? call(KeyRows<std::int64_t, 1>{}) : call(KeyRows<std::int64_t, 0>{});
  } else {
    call(KeyRows<std::int16_t, 0>{});
  }
}

template <class Key>
HashIndex<Key> typed_index(const IndexRef& index) {
  return {index.entries, static_cast<const Key*>(index.keys), index.count};
}

/// The start of one key's search.
struct Probe {
  KeyDigest digest;
  std::uint32_t home;
};

template <class Keys>
VOXNEAR_DEVICE inline Probe probe_of(const Keys& keys, std::int64_t row, std::uint32_t count) {
  const KeyDigest digest = digest_of(keys[row], keys.dim());
  return {digest, home_of(digest, count)};
}

/// Calls `body(row, probe)` for each key. A GPU hides the wait for a bucket behind other threads. A
/// CPU asks for the buckets of later rows while it works on this one.
template <class Keys, class Body>
void for_each_probe(Executor& executor, const char* name, const IndexRef& index, const Keys& keys,
                    const Body& body) {
  if constexpr (Executor::kIsGpu) {
    const std::uint32_t count = index.count;
    executor.for_each(name, keys.rows, [=] VOXNEAR_DEVICE(std::int64_t row) {
      body(row, probe_of(keys, row, count));
    });
  } else {
    constexpr std::int64_t kAhead = 32;   // about as many misses as a core keeps in flight
    constexpr std::int64_t kTile = 1024;  // long enough that filling the pipeline costs little
    executor.for_each_block<32, Probe[kAhead]>(
        name, (keys.rows + kTile - 1) / kTile, [=](const auto& block, Probe* ring) {
          const std::int64_t begin = block.index() * kTile;
          const std::int64_t end = minimum(keys.rows, begin + kTile);
          for (std::int64_t row = begin; row < end + kAhead; ++row) {
            Probe& probe = ring[row & (kAhead - 1)];
            if (row >= begin + kAhead) body(row - kAhead, probe);
            if (row >= end) continue;
            probe = probe_of(keys, row, index.count);
            __builtin_prefetch(index.entries + probe.home);
          }
        });
  }
}

}  // namespace voxnear::detail::hash
