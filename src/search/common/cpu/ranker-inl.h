// Sorting a few candidates without a mispredicted branch. Highway includes this once for each
// instruction set.

#if defined(VOXNEAR_SEARCH_RANKER_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef VOXNEAR_SEARCH_RANKER_INL_H
#undef VOXNEAR_SEARCH_RANKER_INL_H
#else
#define VOXNEAR_SEARCH_RANKER_INL_H
#endif

#include <algorithm>

#include "search/common/cpu/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace voxnear::detail::search::HWY_NAMESPACE {

/// A candidate's place by (s, row) is the number of those that go before it.
template <class Word>
class Ranker {
  static constexpr int kVectorsRanked = 4;

 public:
  /// Ranking n costs n^2 / lanes operations; beyond this, partitioning first is cheaper.
  static constexpr int kMostRanked = 64;
  /// Vectors may read this far past the end.
  static constexpr int kSlack = kVectorsRanked * kMostLanes;

  struct Run {
    Word* s = nullptr;
    Word* rows = nullptr;

    Run operator+(std::int64_t offset) const { return {s + offset, rows + offset}; }
  };

  // Comparing s alone takes half the time, and is enough unless two are equal.
  HWY_INLINE void sort(Run run, int count, Run sorted) {
    Word ranks[kMostRanked + kSlack];
    if (HWY_LIKELY(rounds_by_row_ == 0)) {
      rank_all<false>(run, count, ranks);
      if (HWY_UNLIKELY(!all_differ(ranks, count))) rounds_by_row_ = kRoundsAfterTie;
    }
    if (HWY_UNLIKELY(rounds_by_row_ > 0)) {
      --rounds_by_row_;
      rank_all<true>(run, count, ranks);
    }
    const Word* HWY_RESTRICT s = run.s;
    const Word* HWY_RESTRICT rows = run.rows;
    // Loads come in bunches, because some processors hold each until earlier stores' addresses are
    // known. The last bunch overlaps the one before.
    const auto place = [&]<int kBunch>(int first) {
      Word bunch[3][kBunch];
      for (int i = 0; i < kBunch; ++i) {
        bunch[0][i] = ranks[first + i];
        bunch[1][i] = s[first + i];
        bunch[2][i] = rows[first + i];
      }
      for (int i = 0; i < kBunch; ++i) {
        sorted.s[bunch[0][i]] = bunch[1][i];
        sorted.rows[bunch[0][i]] = bunch[2][i];
      }
    };
    if (count < 4) {
      for (int i = 0; i < count; ++i) place.template operator()<1>(i);
    } else {
      for (int i = 0; i < count; i += 4) place.template operator()<4>(std::min(i, count - 4));
    }
  }

 private:
  static constexpr int kRoundsAfterTie = 16;  // one tie is a sign of more, as on a lattice

  template <class M, class V>
  static HWY_INLINE V plus_one_where(M mask, V count) {
    const Tag<Word> d;
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
    return hn::IfThenElse(mask, hn::Add(count, hn::Set(d, 1)), count);  // one masked addition
#else
    return hn::Sub(count, hn::VecFromMask(d, mask));
#endif
  }

  // For a few vectors of candidates from `first` on, counts those that go before each.
  template <bool kByRow, int kVectors>
  static HWY_INLINE void rank_vectors(Run run, int count, int first, Word* HWY_RESTRICT ranks) {
    const Tag<Word> d;
    const int lanes = static_cast<int>(hn::Lanes(d));
    auto rank0 = hn::Zero(d);
    auto rank1 = rank0;
    auto rank2 = rank0;
    auto rank3 = rank0;
    for (int j = 0; j < count; ++j) {
      const auto add = [&](auto rank, int at) HWY_ATTR {
        auto bar = hn::LoadU(d, run.s + first + at);
        if constexpr (kByRow) {
          const auto their_rows = hn::LoadU(d, run.rows + first + at);
          bar = plus_one_where(hn::Lt(hn::Set(d, run.rows[j]), their_rows), bar);
        }
        return plus_one_where(hn::Lt(hn::Set(d, run.s[j]), bar), rank);
      };
      rank0 = add(rank0, 0);
      rank1 = add(rank1, lanes);
      if constexpr (kVectors > 2) {
        rank2 = add(rank2, 2 * lanes);
        rank3 = add(rank3, 3 * lanes);
      }
    }
    hn::StoreU(rank0, d, ranks + first);
    hn::StoreU(rank1, d, ranks + first + lanes);
    if constexpr (kVectors > 2) {
      hn::StoreU(rank2, d, ranks + first + 2 * lanes);
      hn::StoreU(rank3, d, ranks + first + 3 * lanes);
    }
  }

  template <bool kByRow>
  static HWY_INLINE void rank_all(Run run, int count, Word* HWY_RESTRICT ranks) {
    const int lanes = static_cast<int>(hn::Lanes(Tag<Word>()));
    int first = 0;
    for (; count - first > 2 * lanes; first += kVectorsRanked * lanes) {
      rank_vectors<kByRow, kVectorsRanked>(run, count, first, ranks);
    }
    if (first < count) rank_vectors<kByRow, 2>(run, count, first, ranks);
  }

  // Candidates that tie share the lower rank, which lowers the sum.
  static HWY_INLINE bool all_differ(const Word* ranks, int count) {
    const Tag<Word> d;
    auto sum = hn::Zero(d);
    for (int i = 0; i < count; i += static_cast<int>(hn::Lanes(d))) {
      sum = hn::Add(sum, hn::IfThenElseZero(hn::FirstN(d, count - i), hn::LoadU(d, ranks + i)));
    }
    return hn::GetLane(hn::SumOfLanes(d, sum)) == count * (count - 1) / 2;
  }

  int rounds_by_row_ = 0;
};

}  // namespace voxnear::detail::search::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
