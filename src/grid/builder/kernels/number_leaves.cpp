// The middle of the builder: from the leaves that a source named to their sorted, distinct list.

#include <algorithm>
#include <bit>
#include <utility>

#include "grid/builder/kernels/builder.h"

namespace voxnear::detail {
namespace {

constexpr int kWordsPerCell = 1 << (KeySpace::kSlotBits - 5);

// A cell of the bitmap takes 1 KiB, which is what sorting takes for about this many pieces.
constexpr double kMaskWordsPerCell = 16;
// So that a small member around the origin, which touches eight tiles, needs no sort. That spares
// launches and a wait, which are worth about as much as clearing and scanning the most cells.
constexpr double kFreeCellsPerMember = 8;
constexpr double kMostFreeCells = 1 << 17;
// The bitmap's bits, and so the leaves that it can count, stay within int32.
constexpr double kMostCells = (1 << (31 - KeySpace::kSlotBits)) - 1;

// Past this, cells and slots do not fit in one sort key.
constexpr double kMostNarrowCells = std::uint64_t{1} << (64 - KeySpace::kSlotBits);

LeafTable number_marked(Executor& executor, const LeafDirectory& directory, std::int64_t words,
                        std::int64_t members) {
  KeyWord* bitmap = directory.bitmap;
  const KeySpace space = directory.space;
  const auto marks = [=] VOXNEAR_DEVICE(std::int64_t i) { return popcount(bitmap[i].marked); };
  const auto sums = sum_chunks<std::int32_t>(executor, "count marks", words, marks);
  LeafTable table(executor.context(), members, sums.read_total(executor.context()));

  Leaf* leaves = table.view().leaves;
  scan_chunks<std::int32_t>(
      executor, "list marks", sums, marks,
      [=] VOXNEAR_DEVICE(std::int64_t i, std::int32_t count, std::int32_t end) {
        if (count == 0) return;
        std::int32_t next = end - count;
        bitmap[i].marked_before = next;
        const Leaf corner = space.corner_of(static_cast<std::uint32_t>(i / kWordsPerCell));
        for (std::uint32_t bits = bitmap[i].marked; bits != 0; bits &= bits - 1) {
          const int slot = static_cast<int>(i % kWordsPerCell) * 32 + lowest_bit(bits);
          leaves[next++] = {corner.x + (slot >> 8) * 8, corner.y + (slot >> 4 & 15) * 8,
                            corner.z + (slot & 15) * 8, corner.member};
        }
      });
  return table;
}

/// A root tile's coordinate as 20 bits that sort as it does.
VOXNEAR_DEVICE std::uint64_t tile_bits(std::int32_t coordinate) {
  return (static_cast<std::uint32_t>(coordinate) ^ 0x80000000U) >> 12;
}

/// The pieces in NanoVDB's order of their leaves.
Array<std::uint32_t> sort_pieces(Executor& executor, const KeySpace& key_space,
                                 const Array<Leaf>& pieces, std::int64_t members) {
  const KeySpace space = key_space;
  const Leaf* leaves = pieces.data();
  const bool narrow = space.cells() <= kMostNarrowCells;
  auto keys = executor.context().allocate<std::uint64_t>(pieces.size());
  auto order = executor.context().allocate<std::uint32_t>(pieces.size());

  // A wide key is sorted in two stable rounds. The first has tile z, upper slot and lower slot.
  constexpr int kLowBits = 20 + 15 + KeySpace::kSlotBits;
  std::uint64_t* key = keys.data();
  std::uint32_t* piece = order.data();
  executor.for_each("make keys", pieces.size(), [=] VOXNEAR_DEVICE(std::int64_t i) {
    const Leaf leaf = leaves[i];
    const std::uint64_t cell =
        narrow ? space.cell_of<std::uint64_t>(leaf)
               : tile_bits(leaf.z) << 15 | nvdb::IndexUpper::slot_of(leaf.x, leaf.y, leaf.z);
    key[i] = cell << KeySpace::kSlotBits | KeySpace::slot_of(leaf);
    piece[i] = static_cast<std::uint32_t>(i);
  });
  const auto bits_below = [](double count) {
    return static_cast<int>(std::bit_width(static_cast<std::uint64_t>(count) - 1));
  };
  executor.sort_pairs(keys, order,
                      narrow ? bits_below(space.cells()) + KeySpace::kSlotBits : kLowBits);
  if (narrow) return order;

  // Then tiles x and y with the member's low bits, and in a third round, if any, its high bits.
  const int high_bits = 40 + bits_below(static_cast<double>(members));
  for (int done = 0; done < high_bits; done += 64) {
    key = keys.data();
    piece = order.data();
    executor.for_each("make high keys", pieces.size(), [=] VOXNEAR_DEVICE(std::int64_t i) {
      const Leaf leaf = leaves[piece[i]];
      const auto member = static_cast<std::uint64_t>(leaf.member);
      key[i] =
          done == 0 ? member << 40 | tile_bits(leaf.x) << 20 | tile_bits(leaf.y) : member >> 24;
    });
    executor.sort_pairs(keys, order, std::min(64, high_bits - done));
  }
  return order;
}

LeafTable number_listed(Executor& executor, const KeySpace& space, const Array<Leaf>& pieces,
                        std::int32_t* numbers, std::int64_t members) {
  if (pieces.empty()) return {executor.context(), members, 0};
  const Array<std::uint32_t> sorted = sort_pieces(executor, space, pieces, members);
  const std::uint32_t* order = sorted.data();
  const Leaf* listed = pieces.data();
  const auto is_new = [=] VOXNEAR_DEVICE(std::int64_t i) {
    return i == 0 || !listed[order[i]].same_as(listed[order[i - 1]]) ? 1 : 0;
  };
  const auto sums = sum_chunks<std::int32_t>(executor, "count distinct", pieces.size(), is_new);
  LeafTable table(executor.context(), members, sums.read_total(executor.context()));

  Leaf* leaves = table.view().leaves;
  scan_chunks<std::int32_t>(executor, "list distinct", sums, is_new,
                            [=]
                            VOXNEAR_DEVICE(std::int64_t i, std::int32_t first, std::int32_t end) {
                              numbers[order[i]] = end - 1;
                              if (first != 0) leaves[end - 1] = listed[order[i]];
                            });
  return table;
}

}  // namespace

LeafNumbering::LeafNumbering(Executor& executor, const BuildPlan& plan)
    : executor_(executor), plan_(plan), directory_{KeySpace(plan.members, plan.bounds)} {
  Context& context = executor.context();
  const double cells = directory_.space.cells();
  const double affordable =
      static_cast<double>(plan.words) / kMaskWordsPerCell +
      std::min(static_cast<double>(plan.members) * kFreeCellsPerMember, kMostFreeCells);
  if (cells <= std::min(affordable, kMostCells)) {
    bitmap_ = context.allocate<KeyWord>(static_cast<std::int64_t>(cells) * kWordsPerCell);
    context.zero(bitmap_);
    directory_.bitmap = bitmap_.data();
    if constexpr (!Executor::kIsGpu)
      directory_.tabled = key_table_.fill(directory_.space, plan.bounds);
  } else {
    piece_counts_ = context.allocate<std::int32_t>(plan.items);
    directory_.piece_counts = piece_counts_.data();
  }
}

void LeafNumbering::make_list() {
  Context& context = executor_.context();
  piece_starts_ = context.allocate<std::int64_t>(plan_.items + 1);
  executor_.exclusive_scan(piece_counts_.data(), piece_starts_.data(), plan_.items);
  piece_counts_ = {};
  const std::int64_t pieces = context.read(piece_starts_.data() + plan_.items);
  if (pieces > INT32_MAX) {
    throw ValueError(text("the input is too large: it needs a sort of ", pieces,
                          " pieces of leaves, and the most is ", INT32_MAX));
  }
  piece_leaves_ = context.allocate<Leaf>(pieces);
  directory_.piece_counts = nullptr;
  directory_.piece_starts = piece_starts_.data();
  directory_.piece_leaves = piece_leaves_.data();
}

LeafTable LeafNumbering::make_table() {
  if (directory_.bitmap != nullptr) {
    return number_marked(executor_, directory_, bitmap_.size(), plan_.members);
  }
  piece_numbers_ = executor_.context().allocate<std::int32_t>(piece_leaves_.size());
  directory_.piece_numbers = piece_numbers_.data();
  return number_listed(executor_, directory_.space, std::exchange(piece_leaves_, {}),
                       piece_numbers_.data(), plan_.members);
}

}  // namespace voxnear::detail
