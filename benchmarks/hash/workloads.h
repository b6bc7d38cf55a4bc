#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "support/harness.h"

namespace voxnear::benchmarks {

using Triple = std::array<std::int32_t, 3>;

/// SplitMix64's output function: one-to-one, so distinct numbers give distinct keys.
inline std::uint64_t random_word(std::uint64_t number) {
  std::uint64_t word = (number + 1) * 0x9E3779B97F4A7C15;
  word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9;
  word = (word ^ word >> 27) * 0x94D049BB133111EB;
  return word ^ word >> 31;
}

inline std::int64_t random_long(std::int64_t number) {
  return static_cast<std::int64_t>(random_word(number));
}

inline Triple random_triple(std::int64_t number) {
  const std::uint64_t word = random_word(number);
  return {static_cast<std::int32_t>(word >> 42) - (1 << 21),
          static_cast<std::int32_t>(word >> 21 & 0x1FFFFF) - (1 << 20),
          static_cast<std::int32_t>(word & 0x1FFFFF) - (1 << 20)};
}

inline Triple lattice_triple(std::int64_t number) {
  return {static_cast<std::int32_t>(number % 400 * 1024),
          static_cast<std::int32_t>(number / 400 % 400 * 1024),
          static_cast<std::int32_t>(number / 160000 * 1024)};
}

/// The keys that each table holds. Key i of them is made from the number i.
inline std::int64_t key_count(Device device) {
  return device.kind == DeviceKind::cuda ? 50'000'000 : 5'000'000;
}

/// The number of a batch's key in `row`.
using Batch = std::int64_t (*)(std::int64_t row, std::int64_t count);

inline std::int64_t in_order(std::int64_t row, std::int64_t /*count*/) { return row; }
inline std::int64_t absent(std::int64_t row, std::int64_t count) { return count + row; }
/// Every key once, far from the order of insertion: the factor is a prime above any count.
inline std::int64_t shuffled(std::int64_t row, std::int64_t count) {
  return row * 2654435761 % count;
}
/// An eighth of the keys, eight times each, in the order of first appearance.
inline std::int64_t repeated(std::int64_t row, std::int64_t count) {
  return row % 8 == 0 ? row / 8
                      : static_cast<std::int64_t>(random_word(row + count) % (row / 8 + 1));
}

template <class Key>
std::vector<Key> make_keys(Key (*make)(std::int64_t), Batch batch, std::int64_t count) {
  std::vector<Key> keys(count);
  for (std::int64_t row = 0; row < count; ++row) keys[row] = make(batch(row, count));
  return keys;
}

/// Key number i has slot i.
inline void check_slots(const std::vector<std::int32_t>& slots, Batch batch) {
  std::int64_t wrong = 0;
  for (std::int64_t row = 0, count = std::ssize(slots); row < count; ++row) {
    const std::int64_t number = batch(row, count);
    wrong += slots[row] != (number < count ? number : -1) ? 1 : 0;
  }
  require(wrong == 0, "wrong slots");
}

/// Such as "hash insert 5M 3xint32".
inline std::string workload_name(const std::string& operation, Device device,
                                 const std::string& keys) {
  return "hash " + operation + " " + std::to_string(key_count(device) / 1'000'000) + "M " + keys;
}

}  // namespace voxnear::benchmarks
