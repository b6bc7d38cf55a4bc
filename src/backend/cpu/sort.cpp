// A stable radix sort. One parallel pass on the top digit cuts the input into buckets that fit in a
// core's cache; each is then finished there, from the lowest digit up. So main memory is crossed
// about twice, however wide the keys are.

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "backend/executor.h"

namespace voxnear::detail {
namespace {

constexpr int kDigitBits = 8;  // 256 open cache lines for each array still fit in L1
constexpr int kDigits = 1 << kDigitBits;
constexpr std::int64_t kInCache = std::int64_t{1} << 15;  // pairs that sort within L2
constexpr std::int64_t kByInsertion = 48;                 // fewer than a histogram is worth
constexpr std::int64_t kPiece = std::int64_t{1} << 16;    // one task of a parallel pass

using Histogram = std::array<std::int64_t, kDigits>;

template <class Key, bool kHasValues>
struct Run {
  Key* keys;
  std::uint32_t* values;

  Run operator+(std::int64_t offset) const {
    return {keys + offset, kHasValues ? values + offset : nullptr};
  }

  void set(std::int64_t to, const Run& source, std::int64_t from) const {
    keys[to] = source.keys[from];
    if constexpr (kHasValues) values[to] = source.values[from];
  }

  void assign(const Run& source, std::int64_t count) const {
    std::copy_n(source.keys, count, keys);
    if constexpr (kHasValues) std::copy_n(source.values, count, values);
  }
};

template <class Key>
struct Bits {
  Bits(int begin, int end)
      : shift(begin), mask(static_cast<Key>(~Key{0}) >> (8 * sizeof(Key) - (end - begin))) {}
  Key operator()(Key key) const { return (key >> shift) & mask; }

  int shift;
  Key mask;
};

// Some processors hold each load until the addresses of all earlier stores are known. So these two
// load a bunch of keys before they store anything.
constexpr int kBunch = 4;

template <class Key>
Histogram count_digits(const Key* keys, std::int64_t count, Bits<Key> digit) {
  Histogram histogram{};
  std::int64_t i = 0;
  for (; i + kBunch <= count; i += kBunch) {
    Key digits[kBunch];
    for (int j = 0; j < kBunch; ++j) digits[j] = digit(keys[i + j]);
    for (const Key value : digits) ++histogram[value];
  }
  for (; i < count; ++i) ++histogram[digit(keys[i])];
  return histogram;
}

/// With `kToMemory` the target is outside the cache, and each digit's next line is prefetched.
template <bool kToMemory, class Key, bool V>
void scatter(Run<Key, V> from, Run<Key, V> to, std::int64_t count, Bits<Key> digit,
             Histogram& next) {
  constexpr int kKeysInLine = 64 / sizeof(Key);
  constexpr int kValuesInLine = 64 / sizeof(std::uint32_t);
  std::int64_t i = 0;
  for (; i + kBunch <= count; i += kBunch) {
    Key keys[kBunch];
    std::uint32_t values[kBunch];
    const Run<Key, V> bunch{keys, values};
    std::int64_t places[kBunch];
    for (int j = 0; j < kBunch; ++j) bunch.set(j, from, i + j);
    for (int j = 0; j < kBunch; ++j) places[j] = next[digit(keys[j])]++;
    for (int j = 0; j < kBunch; ++j) {
      to.set(places[j], bunch, j);
      if constexpr (kToMemory) {
        __builtin_prefetch(to.keys + places[j] + kKeysInLine, 1);
        if constexpr (V) __builtin_prefetch(to.values + places[j] + kValuesInLine, 1);
      }
    }
  }
  for (; i < count; ++i) to.set(next[digit(from.keys[i])]++, from, i);
}

// Each of these sorts `data`, using `spare`, and says whether the result is in `spare`.

template <class Key, bool V>
bool sort_by_insertion(Run<Key, V> data, Run<Key, V> spare, std::int64_t count, Bits<Key> bits) {
  for (std::int64_t i = 0; i < count; ++i) {
    std::int64_t at = i;
    for (; at > 0 && bits(spare.keys[at - 1]) > bits(data.keys[i]); --at) {
      spare.set(at, spare, at - 1);
    }
    spare.set(at, data, i);
  }
  return true;
}

template <class Key, bool V>
bool sort_from_lowest_digit(Run<Key, V> data, Run<Key, V> spare, std::int64_t count, int begin_bit,
                            int end_bit) {
  bool in_spare = false;
  for (int bit = begin_bit; bit < end_bit; bit += kDigitBits) {
    const Bits<Key> digit(bit, std::min(end_bit, bit + kDigitBits));
    Histogram next = count_digits(data.keys, count, digit);
    if (next[digit(data.keys[0])] == count) continue;
    std::int64_t sum = 0;
    for (std::int64_t& start : next) start = std::exchange(sum, sum + start);
    scatter<false>(data, spare, count, digit, next);
    std::swap(data, spare);
    in_spare = !in_spare;
  }
  return in_spare;
}

template <class Key, bool V>
bool sort_run(Run<Key, V> data, Run<Key, V> spare, std::int64_t count, int begin_bit, int end_bit) {
  if (count <= 1 || begin_bit >= end_bit) return false;
  if (count <= kByInsertion) return sort_by_insertion(data, spare, count, {begin_bit, end_bit});
  if (count <= kInCache) return sort_from_lowest_digit(data, spare, count, begin_bit, end_bit);

  const int rest_bit = std::max(begin_bit, end_bit - kDigitBits);
  const Bits<Key> digit(rest_bit, end_bit);
  std::vector<Histogram> next((count + kPiece - 1) / kPiece);
  const auto for_each_piece = [&](const auto& body) {
    parallel_ranges(std::ssize(next), 1, [&](std::int64_t first, std::int64_t last) {
      for (std::int64_t piece = first; piece < last; ++piece) {
        body(next[piece], data + piece * kPiece, std::min(kPiece, count - piece * kPiece));
      }
    });
  };
  for_each_piece([&](Histogram& histogram, Run<Key, V> piece, std::int64_t size) {
    histogram = count_digits(piece.keys, size, digit);
  });
  std::array<std::int64_t, kDigits + 1> starts{};
  for (int value = 0; value < kDigits; ++value) {
    std::int64_t sum = starts[value];
    for (Histogram& histogram : next) histogram[value] = std::exchange(sum, sum + histogram[value]);
    starts[value + 1] = sum;
    if (sum - starts[value] == count) return sort_run(data, spare, count, begin_bit, rest_bit);
  }
  for_each_piece([&](Histogram& histogram, Run<Key, V> piece, std::int64_t size) {
    scatter<true>(piece, spare, size, digit, histogram);
  });
  parallel_ranges(kDigits, 1, [&](std::int64_t first, std::int64_t last) {
    for (std::int64_t value = first; value < last; ++value) {
      const std::int64_t begin = starts[value];
      const std::int64_t size = starts[value + 1] - begin;
      if (sort_run(spare + begin, data + begin, size, begin_bit, rest_bit)) {
        (spare + begin).assign(data + begin, size);
      }
    }
  });
  return true;
}

}  // namespace

template <class Key>
void Executor::sort_pairs(Array<Key>& keys, Array<std::uint32_t>& values, int end_bit,
                          int begin_bit) {
  ++counters().launches;
  auto spare_keys = context_.allocate<Key>(keys.shape());
  auto spare_values = context_.allocate<std::uint32_t>(values.shape());
  if (sort_run<Key, true>({keys.data(), values.data()}, {spare_keys.data(), spare_values.data()},
                          keys.size(), begin_bit, end_bit)) {
    keys = std::move(spare_keys);
    values = std::move(spare_values);
  }
}

template <class Key>
void Executor::sort_keys(Array<Key>& keys, int end_bit, int begin_bit) {
  ++counters().launches;
  auto spare = context_.allocate<Key>(keys.shape());
  if (sort_run<Key, false>({keys.data(), nullptr}, {spare.data(), nullptr}, keys.size(), begin_bit,
                           end_bit)) {
    keys = std::move(spare);
  }
}

VOXNEAR_INSTANTIATE_SORTS

}  // namespace voxnear::detail
