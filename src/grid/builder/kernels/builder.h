#pragma once

// The one builder. An operation is a *source*: a trivially copyable object with
//
//   template <class Sink> VOXNEAR_DEVICE void operator()(std::int64_t item, Sink& sink) const;
//
// that adds pieces of leaves to the sink, in any order and with any overlap:
//
//   sink.add_word(leaf, x, bits)     the voxels of one mask word; none is fine
//   sink.add(leaf, mask)             a whole mask; an empty one is fine
//   sink.add_lazily(leaf, word_of)   the mask of the words `word_of(x)`, which is not empty
//
// The builder runs the source to learn which leaves there are, numbers those in NanoVDB's order,
// and runs it again to fill in their masks. So a source must add the same pieces each time.
//
// Where the data is dense enough in its box, the leaves are marked in a bitmap over all their
// possible keys, and counting its bits sorts and deduplicates them at once. Elsewhere the pieces
// are listed and sorted. Either way, scratch is proportional to the data.

#include <cstdint>

#include "backend/executor.h"
#include "grid/builder/kernels/key_space.h"
#include "grid/table/kernels/leaf_mask.h"
#include "grid/table/leaf_table.h"
#include "primitives/kernels/chunk_scan.h"

namespace voxnear::detail {

struct BuildPlan {
  std::int64_t members = 0;
  Box bounds;              ///< holds a voxel of every leaf that is added; it need not be tight
  std::int64_t items = 0;  ///< the source runs on 0 up to this
  std::int64_t words = 0;  ///< roughly how many mask words it adds; this bounds the scratch
  bool disjoint = false;   ///< whether every leaf is added once, by `add` or `add_lazily`
};

/// 32 keys of the bitmap. Side by side, the two halves cost one load.
struct alignas(8) KeyWord {
  std::uint32_t marked;
  std::int32_t marked_before;
};

/// The builder's scratch, as sinks see it: the bitmap, or else the list.
struct LeafDirectory {
  KeySpace space;
  KeyWord* bitmap = nullptr;
  KeyTable::Reader tabled{};  ///< on the CPU

  std::int32_t* piece_counts = nullptr;        ///< for each item
  const std::int64_t* piece_starts = nullptr;  ///< for each item, once the pieces are counted
  Leaf* piece_leaves = nullptr;
  const std::int32_t* piece_numbers = nullptr;  ///< each piece's leaf in the table

  /// A leaf's place in the bitmap.
  [[nodiscard]] VOXNEAR_DEVICE std::uint32_t key_of(const Leaf& leaf) const {
    if constexpr (Executor::kIsGpu) {
      return space.key_of(leaf);
    } else {
      return tabled(leaf);
    }
  }
};

/// The first run's sink: it notes each piece's leaf.
class NamingSink {
 public:
  VOXNEAR_DEVICE NamingSink(const LeafDirectory& directory, std::int64_t item)
      : directory_(directory),
        next_(directory.piece_starts != nullptr ? directory.piece_starts[item] : 0) {}

  VOXNEAR_DEVICE void add_word(const Leaf& leaf, int /*x*/, std::uint64_t bits) {
    if (bits != 0) note(leaf);
  }

  VOXNEAR_DEVICE void add(const Leaf& leaf, const LeafMask& mask) {
    if (!is_empty(mask)) note(leaf);
  }

  template <class WordOf>
  VOXNEAR_DEVICE void add_lazily(const Leaf& leaf, const WordOf& /*word_of*/) {
    note(leaf);
  }

  [[nodiscard]] VOXNEAR_DEVICE std::int64_t next_piece() const { return next_; }

 private:
  VOXNEAR_DEVICE void note(const Leaf& leaf) {
    if (directory_.bitmap != nullptr) {
      const std::uint32_t key = directory_.key_of(leaf);
      std::uint32_t* marked = &directory_.bitmap[key / 32].marked;
      const std::uint32_t bit = 1U << (key % 32);
      // Most pieces find their leaf marked, and a load is far cheaper than an update.
      if ((load_cached(marked) & bit) == 0) atomic_or(marked, bit);
    } else {
      if (directory_.piece_leaves != nullptr) directory_.piece_leaves[next_] = leaf;
      ++next_;
    }
  }

  const LeafDirectory& directory_;
  std::int64_t next_;
};

/// How a GPU runs a source for the second time. With `by_word`, eight lanes run each item and make
/// one word each, so that a mask's atomic updates travel together. That suits a source that does
/// little but add masks that overlap.
enum class Fill : std::uint8_t { by_item, by_word };

/// The second run's sink: it joins `kWords` words of each piece, from `first_word` on, to its
/// leaf's mask.
template <int kWords>
class FillingSink {
 public:
  VOXNEAR_DEVICE FillingSink(const LeafDirectory& directory, std::int64_t item, int first_word,
                             LeafMask* masks, bool disjoint)
      : directory_(directory),
        next_(directory.piece_starts != nullptr ? directory.piece_starts[item] : 0),
        first_word_(first_word),
        masks_(masks),
        disjoint_(disjoint) {}

  VOXNEAR_DEVICE void add_word(const Leaf& leaf, int x, std::uint64_t bits) {
    if (bits == 0) return;
    if (kWords == 1 && x != first_word_) return void(++next_);
    std::uint64_t* word = &mask_of(leaf).words[x];
    if constexpr (Executor::kIsGpu) {
      atomic_or(word, bits);
    } else {
      if (deferred_count_ == kMostDeferred) flush();
      __builtin_prefetch(word, /*for writing*/ 1);
      deferred_[deferred_count_++] = {word, bits};
    }
  }

  VOXNEAR_DEVICE void add(const Leaf& leaf, const LeafMask& mask) {
    if (!is_empty(mask)) add_lazily(leaf, [&](int x) { return mask.words[x]; });
  }

  template <class WordOf>
  VOXNEAR_DEVICE void add_lazily(const Leaf& leaf, const WordOf& word_of) {
    const int first = kWords == 8 ? 0 : first_word_;  // a constant lets the source unroll
    LeafMask mask;
    VOXNEAR_UNROLL
    for (int i = 0; i < kWords; ++i) mask.words[i] = word_of(first + i);
    LeafMask& target = mask_of(leaf);
    if (kWords == 8 && disjoint_) {
      target = mask;
      return;
    }
    VOXNEAR_UNROLL
    for (int i = 0; i < kWords; ++i) {
      if (mask.words[i] != 0) atomic_or(target.words + first + i, mask.words[i]);
    }
  }

  /// Finishes the deferred words.
  VOXNEAR_DEVICE void flush() {
    for (int i = 0, count = deferred_count_; i < count; ++i) {
      atomic_or(deferred_[i].word, deferred_[i].bits);
    }
    deferred_count_ = 0;
  }

 private:
  // A CPU's atomic update waits for its cache miss, so scattered words are fetched in batches.
  static constexpr int kMostDeferred = Executor::kIsGpu ? 1 : 64;

  struct Deferred {
    std::uint64_t* word;
    std::uint64_t bits;
  };

  VOXNEAR_DEVICE LeafMask& mask_of(const Leaf& leaf) {
    if (directory_.bitmap == nullptr) return masks_[directory_.piece_numbers[next_++]];
    const std::uint32_t key = directory_.key_of(leaf);
    const KeyWord word = directory_.bitmap[key / 32];
    return masks_[word.marked_before + popcount(word.marked & ((1U << (key % 32)) - 1))];
  }

  const LeafDirectory& directory_;
  std::int64_t next_;
  int first_word_;
  LeafMask* masks_;
  bool disjoint_;
  int deferred_count_ = 0;
  Deferred deferred_[kMostDeferred];
};

/// The steps of `build` that are the same for every source.
class LeafNumbering {
 public:
  LeafNumbering(Executor& executor, const BuildPlan& plan);

  [[nodiscard]] const LeafDirectory& directory() const { return directory_; }

  /// Once the pieces are counted, makes room to list them, with one wait.
  void make_list();

  /// Once the leaves are marked or listed, gives a table that holds them, with one wait.
  [[nodiscard]] LeafTable make_table();

 private:
  Executor& executor_;
  BuildPlan plan_;
  LeafDirectory directory_;
  Array<KeyWord> bitmap_;
  KeyTable key_table_;
  Array<std::int32_t> piece_counts_;
  Array<std::int64_t> piece_starts_;
  Array<Leaf> piece_leaves_;
  Array<std::int32_t> piece_numbers_;
};

/// Completes a table whose leaves, in order, and masks, none empty, are written. One wait.
LeafTable finish_table(Executor& executor, LeafTable table);

/// The leaves of `source` under new `masks`, less the empty ones. Two waits.
LeafTable drop_empty_leaves(Executor& executor, const LeafTable& source, const LeafMask* masks);

/// The same, where `kept` has counted the others.
LeafTable drop_empty_leaves(Executor& executor, const LeafTable& source, const LeafMask* masks,
                            const ChunkSums<std::int32_t>& kept);

template <class Source>
void name_leaves(Executor& executor, const LeafDirectory& scratch, std::int64_t items,
                 Source source) {
  const LeafDirectory directory = scratch;
  executor.for_each("name leaves", items, [=] VOXNEAR_DEVICE(std::int64_t item) {
    NamingSink sink(directory, item);
    source(item, sink);
    if (directory.piece_counts != nullptr) {
      directory.piece_counts[item] = static_cast<std::int32_t>(sink.next_piece());
    }
  });
}

/// Runs the source with `kLanes` lanes for each item.
template <int kLanes, class Source>
void fill_masks(Executor& executor, const LeafDirectory directory, const BuildPlan& plan,
                LeafMask* masks, Source source) {
  const bool disjoint = plan.disjoint;
  executor.for_each("fill masks", plan.items * kLanes, [=] VOXNEAR_DEVICE(std::int64_t i) {
    const std::int64_t item = i / kLanes;
    FillingSink<8 / kLanes> sink(directory, item, static_cast<int>(i % kLanes), masks, disjoint);
    source(item, sink);
    sink.flush();
  });
}

/// The table of everything that `source` adds. Two waits, or three where the pieces are sorted.
template <Fill kFill = Fill::by_item, class Source>
LeafTable build(Executor& executor, const char* name, const BuildPlan& plan, Source source) {
  const Phase phase(name);
  if (plan.items == 0 || plan.bounds.empty()) {
    return LeafTable::empty(executor.context(), plan.members);
  }

  LeafNumbering numbering(executor, plan);
  name_leaves(executor, numbering.directory(), plan.items, source);
  if (numbering.directory().bitmap == nullptr) {
    numbering.make_list();
    name_leaves(executor, numbering.directory(), plan.items, source);
  }
  LeafTable table = numbering.make_table();

  LeafMask* masks = table.view().masks;
  if (!plan.disjoint || kFill == Fill::by_word)
    executor.context().fill_bytes(masks, 0, table.leaves() * sizeof(LeafMask));
  fill_masks<Executor::kIsGpu && kFill == Fill::by_word ? 8 : 1>(executor, numbering.directory(),
                                                                 plan, masks, source);
  return finish_table(executor, std::move(table));
}

/// For operations that add no leaves: `table` with the mask `mask_of(i)` in leaf i. Two waits.
template <class MaskOf>
LeafTable rebuild(Executor& executor, const char* name, const LeafTable& table, MaskOf mask_of) {
  const Phase phase(name);
  const auto scratch = executor.context().allocate<LeafMask>(table.leaves());
  LeafMask* masks = scratch.data();
  const auto kept = sum_chunks<std::int32_t>(executor, "make masks", table.leaves(),
                                             [=] VOXNEAR_DEVICE(std::int64_t i) {
                                               const LeafMask mask = mask_of(i);
                                               masks[i] = mask;
                                               return is_empty(mask) ? 0 : 1;
                                             });
  return drop_empty_leaves(executor, table, masks, kept);
}

}  // namespace voxnear::detail
