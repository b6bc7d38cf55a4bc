// Gathering and sorting the points that a CPU walk finds. Highway includes this once for each
// instruction set.

#if defined(VOXNEAR_SEARCH_CANDIDATES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef VOXNEAR_SEARCH_CANDIDATES_INL_H
#undef VOXNEAR_SEARCH_CANDIDATES_INL_H
#else
#define VOXNEAR_SEARCH_CANDIDATES_INL_H
#endif

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <memory>

#include "search/common/cpu/lanes-inl.h"
#include "search/common/cpu/ranker-inl.h"
#include "search/common/numbers.h"

HWY_BEFORE_NAMESPACE();
namespace voxnear::detail::search::HWY_NAMESPACE {

// It must be inlined: GCC takes a function that only prefetches for one without effect, and drops
// the call.
HWY_INLINE void prefetch_entries(const void* array, std::int64_t size, std::int64_t at,
                                 std::int64_t count) {
  constexpr std::int64_t kLine = 64;
  constexpr std::int64_t kMostEntries = 64;  // the hardware follows longer rows by itself
  const char* first = static_cast<const char*>(array) + at * size;
  const std::int64_t bytes = std::min(count, kMostEntries) * size;
  for (std::int64_t byte = 0; byte < bytes - size; byte += kLine)
    __builtin_prefetch(first + byte, 1);
  __builtin_prefetch(first + bytes - 1, 1);
}

template <class T>
HWY_INLINE void prefetch_output(const NeighborOutput& output, std::int64_t at, std::int64_t count) {
  prefetch_entries(output.indices, output.wide_indices ? 8 : 4, at, count);
  if (output.distances != nullptr) prefetch_entries(output.distances, sizeof(T), at, count);
}

/// For each byte, the places of its set bits.
inline constexpr auto kSetBits = [] {
  std::array<std::array<std::uint16_t, 8>, 256> table{};
  for (int byte = 0; byte < 256; ++byte) {
    for (int bit = 0, count = 0; bit < 8; ++bit) {
      if ((byte >> bit & 1) != 0) table[byte][count++] = static_cast<std::uint16_t>(bit);
    }
  }
  return table;
}();

/// One query's candidates. Both s and rows are held as integers of one width, which sort as s does.
template <class T>
class Candidates {
 public:
  using Word = typename Real<T>::Bits;

  [[nodiscard]] std::int64_t size() const { return size_; }
  [[nodiscard]] T s(std::int64_t i) const { return bit_cast<T>(held_.s[i]); }
  [[nodiscard]] std::uint32_t row(std::int64_t i) const {
    return static_cast<std::uint32_t>(held_.rows[i]);
  }

  /// Those that wait for `settle` included, and so perhaps the excluded row.
  [[nodiscard]] std::int64_t offered() const { return size_ + waiting_; }

  /// Starts again, for a query that must not find the row `excluded`.
  void clear(std::uint32_t excluded) {
    size_ = 0;
    waiting_ = 0;
    staged_leaves_ = 0;
    excluded_ = excluded;
  }

  /// Takes the leaves' points that are in the span and within the limit. It only notes which they
  /// are: a loop over them here would be mispredicted at every leaf.
  HWY_INLINE void offer(Metric metric, const Leaf<T>* all, Span span, LeafSet leaves,
                        const Point<T>& query, T limit) {
    if (HWY_UNLIKELY(staged_leaves_ + popcount(leaves.bits) > kMostStaged)) settle();
    if (HWY_LIKELY(metric == Metric::l2)) return stage<Metric::l2>(all, span, leaves, query, limit);
    if (metric == Metric::l1) return stage<Metric::l1>(all, span, leaves, query, limit);
    stage<Metric::linf>(all, span, leaves, query, limit);
  }

  /// The same for some slots of anything that is shaped like a leaf.
  template <class Points>
  HWY_INLINE void offer(Metric metric, const Points& leaf, std::uint32_t allowed,
                        const Point<T>& query, T limit) {
    if (HWY_UNLIKELY(staged_leaves_ == kMostStaged)) settle();
    const int at = staged_leaves_++;
    const std::uint32_t slots =
        measure(metric, leaf, query, limit, staged_s_ + at * kWidth) & allowed;
    staged_rows_[at] = leaf.row;
    staged_slots_[at] = slots;
    waiting_ += popcount(slots);
  }

  /// Makes all that were offered count in `size`.
  HWY_INLINE void settle() {
    if (HWY_UNLIKELY(offered() >= capacity_)) grow();  // vectors are stored even for none
    const Run added = held_ + size_;
    std::int64_t count = waiting_;
    if constexpr (kCompresses) {
      compress_staged(added);
    } else {
      pick_staged(added);
    }
    if (excluded_ != kNoRow) {
      const std::int64_t at =
          std::find(added.rows, added.rows + count, static_cast<Word>(excluded_)) - added.rows;
      if (at < count) {
        --count;
        added.s[at] = added.s[count];
        added.rows[at] = added.rows[count];
      }
    }
    size_ += count;
    waiting_ = 0;
    staged_leaves_ = 0;
  }

  /// Keeps the k lowest, in order.
  HWY_INLINE void keep_lowest(std::int64_t k) {
    if (size_ <= 1) return;
    if (k == 1) return keep_only_lowest();
    sort_into_spare(0, size_, k);
    std::swap(held_, spare_);
    size_ = std::min(size_, k);
  }

  /// Writes them from entry `at` of the output on.
  void write(const NeighborOutput& output, std::int64_t at) const {
    const std::int64_t size = size_;
    if (output.wide_indices) {
      convert_rows(static_cast<std::int64_t*>(output.indices) + at);
    } else {
      convert_rows(static_cast<std::int32_t*>(output.indices) + at);
    }
    if (output.distances == nullptr) return;
    T* distances = static_cast<T*>(output.distances) + at;
    const Tag<T> d;
    const auto lanes = static_cast<std::int64_t>(hn::Lanes(d));
    if (size < lanes) {
      for (std::int64_t i = 0; i < size; ++i)
        distances[i] = output.take_root ? square_root(s(i)) : s(i);
      return;
    }
    for (std::int64_t i = 0; i < size; i += lanes) {
      const std::int64_t from = std::min(i, size - lanes);
      const auto s = hn::BitCast(d, hn::LoadU(Tag<Word>(), held_.s + from));
      hn::StoreU(output.take_root ? hn::Sqrt(s) : s, d, distances + from);
    }
  }

 private:
  using Run = typename Ranker<Word>::Run;

  static constexpr int kMostStaged = 64;  // leaves
  // AVX-512 packs the chosen lanes of a vector in one instruction.
  static constexpr bool kCompresses = sizeof(Word) == 4 && HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3;

  // The hottest loop. It takes copies of all that it reads, which its stores then cannot alias.
  template <Metric kMetric>
  HWY_INLINE void stage(const Leaf<T>* all, Span span, LeafSet leaves, Point<T> query, T limit) {
    std::int64_t at = staged_leaves_;
    int waiting = waiting_;
    for (; leaves.bits != 0; leaves.bits &= leaves.bits - 1, ++at) {
      const int item = leaves.items[lowest_bit(leaves.bits)];
      const std::uint32_t slots =
          in_span(measure<kMetric>(all[item], query, limit, staged_s_ + at * kWidth), span, item);
      staged_rows_[at] = all[item].row;
      staged_slots_[at] = slots;
      waiting += popcount(slots);
    }
    staged_leaves_ = static_cast<int>(at);
    waiting_ = waiting;
  }

  // Both of these copy the staged points that are within the limit.

  HWY_INLINE void compress_staged(Run added) const {
    const Tag<Word> d;
    for (int leaf = 0; leaf < staged_leaves_; ++leaf) {
      const std::uint32_t slots = staged_slots_[leaf];
      const auto* s = reinterpret_cast<const Word*>(staged_s_ + leaf * kWidth);
      const auto* rows = reinterpret_cast<const Word*>(staged_rows_[leaf]);
      VOXNEAR_UNROLL
      for (std::size_t slot = 0; slot < kWidth; slot += hn::Lanes(d)) {
        const std::uint64_t bits = slots >> slot;
        const auto mask = hn::LoadMaskBits(d, reinterpret_cast<const std::uint8_t*>(&bits));
        const int at = popcount(slots & ((1U << slot) - 1));
        hn::StoreU(hn::Compress(hn::LoadU(d, s + slot), mask), d, added.s + at);
        hn::StoreU(hn::Compress(hn::LoadU(d, rows + slot), mask), d, added.rows + at);
      }
      added = added + popcount(slots);
    }
  }

  HWY_INLINE void pick_staged(Run added) const {
    std::uint16_t places[kMostStaged * kWidth];
    std::int64_t count = 0;
    for (int leaf = 0; leaf < staged_leaves_; ++leaf) {
      const std::uint32_t slots = staged_slots_[leaf];
      VOXNEAR_UNROLL
      for (int slot = 0; slot < kWidth; slot += 8) {
        auto set = kSetBits[slots >> slot & 0xFF];
        for (std::uint16_t& place : set)
          place = static_cast<std::uint16_t>(place + leaf * kWidth + slot);
        std::memcpy(places + count + popcount(slots & ((1U << slot) - 1)), set.data(), sizeof(set));
      }
      count += popcount(slots);
    }
    for (std::int64_t i = 0; i < count; ++i) {
      const unsigned place = places[i];
      added.s[i] = bit_cast<Word>(staged_s_[place]);
      added.rows[i] = static_cast<Word>(staged_rows_[place / kWidth][place % kWidth]);
    }
  }

  template <class Index>
  HWY_INLINE void convert_rows(Index* HWY_RESTRICT indices) const {
    const Word* HWY_RESTRICT rows = held_.rows;
    for (std::int64_t i = 0, size = size_; i < size; ++i) indices[i] = static_cast<Index>(rows[i]);
  }

  HWY_NOINLINE void grow() {
    const std::int64_t capacity = 2 * offered() + kWidth;
    const std::int64_t stride = capacity + Ranker<Word>::kSlack;
    auto memory = std::make_unique<Word[]>(4 * stride);
    const Run held{memory.get(), memory.get() + stride};
    std::copy_n(held_.s, size_, held.s);
    std::copy_n(held_.rows, size_, held.rows);
    held_ = held;
    spare_ = {memory.get() + 2 * stride, memory.get() + 3 * stride};
    memory_ = std::move(memory);
    capacity_ = capacity;
  }

  HWY_INLINE void keep_only_lowest() {
    Word s = held_.s[0];
    Word row = held_.rows[0];
    for (std::int64_t i = 1; i < size_; ++i) {
      const Word lower = -static_cast<Word>(held_.s[i] < s + (held_.rows[i] < row));
      row ^= (row ^ held_.rows[i]) & lower;
      s = std::min(s, held_.s[i]);
    }
    held_.s[0] = s;
    held_.rows[0] = row;
    size_ = 1;
  }

  // Quicksort that leaves out whatever lies beyond the first k.
  void sort_into_spare(std::int64_t begin, std::int64_t end, std::int64_t k) {
    while (end - begin > Ranker<Word>::kMostRanked) {
      const std::int64_t middle = partition(begin, end);
      spare_.s[middle] = held_.s[middle];
      spare_.rows[middle] = held_.rows[middle];
      if (middle + 1 < k) sort_into_spare(middle + 1, end, k);
      end = middle;
    }
    ranker_.sort(held_ + begin, static_cast<int>(end - begin), spare_ + begin);
  }

  // Returns where the pivot ends up. It is drawn at random, so no order of the input is slow.
  HWY_NOINLINE std::int64_t partition(std::int64_t begin, std::int64_t end) {
    const Run held = held_;
    const auto exchange = [held](std::int64_t a, std::int64_t b) {
      std::swap(held.s[a], held.s[b]);
      std::swap(held.rows[a], held.rows[b]);
    };
    std::int64_t drawn[3];
    for (std::int64_t& at : drawn) {
      random_ = random_ * 1664525U + 1013904223U;
      at = begin + multiply_high(random_, static_cast<std::uint32_t>(end - begin));
    }
    if (held.s[drawn[0]] > held.s[drawn[1]]) std::swap(drawn[0], drawn[1]);
    if (held.s[drawn[1]] > held.s[drawn[2]])
      drawn[1] = drawn[held.s[drawn[0]] > held.s[drawn[2]] ? 0 : 2];
    exchange(drawn[1], end - 1);
    const Word s = held.s[end - 1];
    const Word row = held.rows[end - 1];
    std::int64_t middle = begin;
    for (std::int64_t i = begin; i < end - 1; ++i) {
      const bool lower = held.s[i] < s + (held.rows[i] < row);
      exchange(i, middle);
      middle += lower;
    }
    exchange(middle, end - 1);
    return middle;
  }

  std::unique_ptr<Word[]> memory_;
  Run held_;
  Run spare_;
  std::int64_t size_ = 0;
  std::int64_t capacity_ = 0;
  std::uint32_t random_ = 1;
  Ranker<Word> ranker_;
  std::uint32_t excluded_ = kNoRow;

  // The leaves offered since `settle`, and the points in them that wait.
  int staged_leaves_ = 0;
  int waiting_ = 0;
  const std::uint32_t* staged_rows_[kMostStaged];
  alignas(64) T staged_s_[kMostStaged * kWidth];
  std::uint32_t staged_slots_[kMostStaged];
};

}  // namespace voxnear::detail::search::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
