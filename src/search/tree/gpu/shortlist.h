#pragma once

// One lane's top-k, in registers.

#include <cstdint>

#include "primitives/kernels/sorting_networks.h"
#include "search/common/numbers.h"

namespace voxnear::detail::search::tree {

/// `a < b` where neither s is negative. A float32 candidate then sorts as one 64-bit word does.
template <class T>
VOXNEAR_DEVICE bool precedes(Candidate<T> a, Candidate<T> b) {
  if constexpr (sizeof(T) == 4) {
    const auto word = [](Candidate<T> candidate) {
      return std::uint64_t{bit_cast<std::uint32_t>(candidate.s)} << 32 | candidate.row;
    };
    return positive_less(word(a), word(b));
  } else {
    return (a.s < b.s) | ((a.s <= b.s) & (a.row < b.row));  // `a < b` would branch
  }
}

/// Selects field by field, which compiles to no branch.
template <class T>
VOXNEAR_DEVICE Candidate<T> choose(bool first, Candidate<T> a, Candidate<T> b) {
  return {first ? a.row : b.row, first ? a.s : b.s};
}

/// The compare-exchange of a sorting network.
template <class T>
struct PutInOrder {
  VOXNEAR_DEVICE void operator()(int i, int j) const {
    const bool exchange = precedes(entries[j], entries[i]);
    const Candidate<T> lower = choose(exchange, entries[j], entries[i]);
    entries[j] = choose(exchange, entries[i], entries[j]);
    entries[i] = lower;
  }

  Candidate<T>* entries;
};

/// The best `kSize` candidates, in order. For a smaller k the first ones are filled with the lowest
/// candidate there is, so that the k-th best is always the last.
template <class T, int kSize>
struct Shortlist {
  VOXNEAR_DEVICE Shortlist(int k, T limit) {
    VOXNEAR_UNROLL
    for (int i = 0; i < kSize; ++i) entries[i] = choose<T>(i < kSize - k, {0, 0}, {kNoRow, limit});
  }

  [[nodiscard]] VOXNEAR_DEVICE Candidate<T> worst() const { return entries[kSize - 1]; }

  /// Takes several at once, for about a third of the comparisons of inserting them one by one.
  template <int kBatch>
  VOXNEAR_DEVICE void merge(Candidate<T> (&batch)[kBatch]) {
    static_assert(kBatch <= kSize);
    sort_odd_even<0, kBatch>(PutInOrder<T>{batch});
    VOXNEAR_UNROLL
    for (int i = 0; i < kBatch; ++i) {
      Candidate<T>& held = entries[kSize - 1 - i];
      held = choose(precedes(batch[i], held), batch[i], held);
    }
    merge_bitonic<0, kSize>(PutInOrder<T>{entries});
  }

  Candidate<T> entries[kSize];
};

}  // namespace voxnear::detail::search::tree
