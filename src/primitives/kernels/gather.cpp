#include "primitives/gather.h"

#include "backend/executor.h"

namespace voxnear::detail {
namespace {

struct alignas(16) WideWord {
  std::uint64_t halves[2];
};

// Rows of up to this many words are copied by one lane each. Longer ones are shared by a group.
constexpr std::int64_t kMostWordsForOneLane = 6;

template <class Word>
void move_short_rows(Executor& executor, const RowMove& move, std::int64_t words) {
  executor.for_each("move short rows", move.rows, [=] VOXNEAR_DEVICE(std::int64_t row) {
    if (move.mask != nullptr && !move.mask[row]) return;
    const std::int64_t slot = move.slots[row];
    Word* to = static_cast<Word*>(move.to) + (move.gather ? row : slot) * words;
    const std::int64_t from = (move.gather ? slot : row) * words;
    for (std::int64_t i = 0; i < words; ++i) {
      to[i] = move.from != nullptr ? static_cast<const Word*>(move.from)[from + i] : Word{};
    }
  });
}

// A group reads the flags of as many rows as it has lanes, so rows that are left out cost little.
// Rows are cut into pieces, so that a few long ones still fill the device.
template <class Word>
void move_long_rows(Executor& executor, const RowMove& move, std::int64_t words) {
  constexpr std::int64_t kPieceWords = Executor::kIsGpu ? 128 : 1 << 16;
  const std::int64_t pieces = (words + kPieceWords - 1) / kPieceWords;
  const std::int64_t tiles = (move.rows + Group::kLanes - 1) / Group::kLanes;
  executor.for_each_group(
      "move long rows", tiles * pieces, [=] VOXNEAR_DEVICE(const Group& group, std::int64_t task) {
        const std::int64_t first_row = task / pieces * Group::kLanes;
        const std::int64_t begin = task % pieces * kPieceWords;
        const std::int64_t end = minimum(words, begin + kPieceWords);
        const std::int64_t own = first_row + group.lane();
        const bool wanted = own < move.rows && (move.mask == nullptr || move.mask[own]);
        for (std::uint32_t left = group.ballot(wanted); left != 0; left &= left - 1) {
          const std::int64_t row = first_row + lowest_bit(left);
          const std::int64_t slot = move.slots[row];
          Word* to = static_cast<Word*>(move.to) + (move.gather ? row : slot) * words;
          const std::int64_t from = (move.gather ? slot : row) * words;
          for (std::int64_t i = begin + group.lane(); i < end; i += Group::kLanes) {
            to[i] = move.from != nullptr ? static_cast<const Word*>(move.from)[from + i] : Word{};
          }
        }
      });
}

template <class Word>
bool try_move_rows(Executor& executor, const RowMove& move) {
  const auto alignment = reinterpret_cast<std::uintptr_t>(move.to) |
                         reinterpret_cast<std::uintptr_t>(move.from) | move.row_bytes;
  if (alignment % sizeof(Word) != 0) return false;
  const auto words = static_cast<std::int64_t>(move.row_bytes / sizeof(Word));
  words <= kMostWordsForOneLane ? move_short_rows<Word>(executor, move, words)
                                : move_long_rows<Word>(executor, move, words);
  return true;
}

void move_rows(Context& context, const RowMove& move) {
  Executor executor(context);
  if (move.row_bytes == 0 || try_move_rows<WideWord>(executor, move)) return;
  if (!try_move_rows<std::uint32_t>(executor, move)) try_move_rows<std::uint8_t>(executor, move);
}

const Implements registration(move_rows_op, move_rows);

}  // namespace
}  // namespace voxnear::detail
