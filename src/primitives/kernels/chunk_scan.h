#pragma once

// Sums and running sums of computed values, fused with the code that makes and uses them.
//
// Grid operations are short, so launches and waits decide their time. The items are cut into a
// bounded number of chunks. One launch sums each chunk; a second has each block add up the chunks
// before its own, and walk on from there. Between the two the host may read the total, and allocate
// what the second launch writes.
//
// A sum is any trivially copyable type whose `+` is associative and commutative, with `T{}` as
// zero.

#include <algorithm>
#include <cstdint>
#include <numeric>

#include "backend/executor.h"

namespace voxnear::detail {

inline constexpr int kChunkThreads = 256;

template <class T>
struct BlockSums {
  T of_group[kChunkThreads / 32];

  /// The sum over the threads up to and including this one, and in `total` that over all. Every
  /// thread of a block of `kChunkThreads` calls it.
  VOXNEAR_DEVICE T scan(const Block& block, T value, T& total) {
    if constexpr (Executor::kIsGpu) {
      const Group group = block.group();
      for (int distance = 1; distance < Group::kLanes; distance *= 2) {
        const T below = shuffle_up(group, value, distance);
        if (group.lane() >= distance) value = value + below;
      }
      if (group.lane() == Group::kLanes - 1) of_group[block.group_index()] = value;
      block.sync();
      total = T{};
      for (int other = 0; other < kChunkThreads / 32; ++other) {
        if (other == block.group_index()) value = value + total;
        total = total + of_group[other];
      }
      block.sync();
    } else {
      total = value;
    }
    return value;
  }

  VOXNEAR_DEVICE T sum(const Block& block, const T& value) {
    T total;
    scan(block, value, total);
    return total;
  }

 private:
  struct Words {
    std::uint32_t at[sizeof(T) / 4];
  };

  VOXNEAR_DEVICE static T shuffle_up(const Group& group, const T& value, int distance) {
    auto words = bit_cast<Words>(value);
    VOXNEAR_UNROLL
    for (std::uint32_t& word : words.at) word = group.shuffle_up(word, distance);
    return bit_cast<T>(words);
  }
};

template <class T>
struct ChunkSums {
  Array<T> sums;
  std::int64_t items;
  std::int64_t chunk_size;

  /// The sum of all items, with one wait.
  [[nodiscard]] T read_total(Context& context) const {
    const std::vector<T> host = context.download(sums.data(), sums.size());
    return std::accumulate(host.begin(), host.end(), T{});
  }
};

/// Sums `value_of(i)`, which is called once for each i below `items`.
template <class T, class Value>
ChunkSums<T> sum_chunks(Executor& executor, const char* name, std::int64_t items, Value value_of) {
  // Enough to fill the device. Adding up the earlier chunks costs the square of this.
  constexpr std::int64_t kMostChunks = Executor::kIsGpu ? 1024 : 256;
  const std::int64_t size = (items / (kMostChunks * kChunkThreads) + 1) * kChunkThreads;
  ChunkSums<T> chunks{executor.context().allocate<T>((items + size - 1) / size), items, size};
  T* sums = chunks.sums.data();
  executor.for_each_block<kChunkThreads, BlockSums<T>>(
      name, chunks.sums.size(), [=] VOXNEAR_DEVICE(const Block& block, BlockSums<T>& shared) {
        const std::int64_t end = minimum(items, (block.index() + 1) * size);
        T sum{};
        for (std::int64_t i = block.index() * size + block.thread(); i < end; i += block.size()) {
          sum = sum + value_of(i);
        }
        sum = shared.sum(block, sum);
        if (block.thread() == 0) sums[block.index()] = sum;
      });
  return chunks;
}

/// Calls `use(i, value, sum)` for each item, where `sum` includes the item's own `value`.
/// `value_of` gives what it gave to `sum_chunks`, or only its base class `T`.
template <class T, class Summed, class Value, class Use>
void scan_chunks(Executor& executor, const char* name, const ChunkSums<Summed>& chunks,
                 Value value_of, Use use) {
  const Summed* sums = chunks.sums.data();
  const std::int64_t items = chunks.items;
  const std::int64_t size = chunks.chunk_size;
  executor.for_each_block<kChunkThreads, BlockSums<T>>(
      name, chunks.sums.size(), [=] VOXNEAR_DEVICE(const Block& block, BlockSums<T>& shared) {
        T before{};
        for (std::int64_t chunk = block.thread(); chunk < block.index(); chunk += block.size()) {
          before = before + static_cast<const T&>(sums[chunk]);
        }
        before = shared.sum(block, before);
        const std::int64_t end = minimum(items, (block.index() + 1) * size);
        for (std::int64_t first = block.index() * size; first < end; first += block.size()) {
          const std::int64_t i = first + block.thread();
          const T value = i < end ? value_of(i) : T{};
          T total;
          const T sum = shared.scan(block, value, total);
          if (i < end) use(i, value, before + sum);
          before = before + total;
        }
      });
}

}  // namespace voxnear::detail
