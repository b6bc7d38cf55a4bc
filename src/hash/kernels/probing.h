#pragma once

// What the kernels on a table's index share. For kernel files.

#include <algorithm>
#include <cstdint>

#include "backend/executor.h"
#include "hash/ops.h"

namespace voxnear::detail::hash {

/// Both words of an empty entry.
inline constexpr std::uint64_t kEmptyWord = ~std::uint64_t{0};

VOXNEAR_DEVICE inline std::uint64_t head_of(std::uint32_t tag, std::uint32_t slot) {
  return std::uint64_t{tag} << 32 | slot;
}

/// The same head with another slot.
VOXNEAR_DEVICE inline std::uint64_t with_slot(std::uint64_t head, std::uint32_t slot) {
  return head_of(static_cast<std::uint32_t>(head >> 32), slot);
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

/// One row's search.
struct Probe {
  KeyDigest digest;
  std::uint32_t at;  ///< the entry where it goes on
  std::int32_t row;
};

template <class Keys>
VOXNEAR_DEVICE inline Probe start_probe(const Keys& keys, std::int64_t row, std::uint32_t count) {
  const KeyDigest digest = digest_of(keys[row], keys.dim());
  return {digest, home_of(digest, count), static_cast<std::int32_t>(row)};
}

/// About as many cache misses as a CPU core keeps in flight.
inline constexpr int kInFlight = 32;
/// Rows in a CPU's unit of work: enough that filling and draining the pipeline cost little.
inline constexpr std::int64_t kTile = 2048;

// Searches take turns, a bucket each, and ask for the bucket that they will read in their next
// turn.
template <class Keys, class Step>
void interleave_probes(const IndexRef& index, const Keys& keys, std::int64_t next, std::int64_t end,
                       const Step& step) {
  Probe probes[kInFlight];
  Probe* last = probes;
  for (; last != probes + kInFlight && next < end; ++last) {
    *last = start_probe(keys, next++, index.count);
    __builtin_prefetch(index.entries + last->at);
  }
  while (last != probes) {
    for (Probe* probe = probes; probe < last; ++probe) {
      if (!step(*probe)) {
        probe->at = next_bucket(probe->at, index.count);
      } else {
        *probe = next < end ? start_probe(keys, next++, index.count) : *--last;
      }
      __builtin_prefetch(index.entries + probe->at);
    }
  }
}

/// For each key, calls `step(probe)` at one bucket after another until it returns true. A GPU hides
/// the wait for a bucket behind other threads, and a CPU behind other keys.
template <class Keys, class Step>
void for_each_probe(Executor& executor, const char* name, const IndexRef& index, const Keys& keys,
                    const Step& step) {
  if constexpr (Executor::kIsGpu) {
    const std::uint32_t count = index.count;
    executor.for_each(name, keys.rows, [=] VOXNEAR_DEVICE(std::int64_t row) {
      Probe probe = start_probe(keys, row, count);
      while (!step(probe)) probe.at = next_bucket(probe.at, count);
    });
  } else {
    executor.for_each_block<32, NoShared>(
        name, (keys.rows + kTile - 1) / kTile, [=](const auto& block, NoShared&) {
          const std::int64_t begin = block.index() * kTile;
          interleave_probes(index, keys, begin, std::min(keys.rows, begin + kTile), step);
        });
  }
}

/// Calls `body(row)` for each row. On a CPU it first asks for `entry_of` a later row.
template <class EntryOf, class Body>
void for_each_entry(Executor& executor, const char* name, std::int64_t rows,
                    [[maybe_unused]] const EntryOf& entry_of, const Body& body) {
  if constexpr (Executor::kIsGpu) {
    executor.for_each(name, rows, body);
  } else {
    executor.for_each_block<32, NoShared>(
        name, (rows + kTile - 1) / kTile, [=](const auto& block, NoShared&) {
          const std::int64_t end = std::min(rows, (block.index() + 1) * kTile);
          for (std::int64_t row = block.index() * kTile; row < end; ++row) {
            if (row + kInFlight < end) __builtin_prefetch(entry_of(row + kInFlight));
            body(row);
          }
        });
  }
}

}  // namespace voxnear::detail::hash
