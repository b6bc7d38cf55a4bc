#pragma once

// The segmented reduction: one value for each segment and column, combined in a fixed order.
//
// A segment's rows are combined in order `kFan` at a time, those results `kFan` at a time, and so
// on. So the bytes depend on neither the device nor the other segments, no thread has much to do,
// and there is no atomic. Short segments and huge ones take the same few launches.
//
// Call the rows behind one result of a level its *span*. Cut the sorted rows into windows of that
// size. Leaving aside the first span of each segment, a window holds the start of at most one: that
// of the segment which the window begins in. So a level's results are kept by window. The first
// spans are left to the last launch, which is all that a short segment needs.
//
// A reducer has
//
//   using Value
//   Value load(row, column)
//   Value combine(earlier, later)
//   void store(segment, column, value, rows)    with `Value{}` if `rows` is 0

#include <cstdint>

#include "backend/executor.h"
#include "primitives/segments.h"

namespace voxnear::detail {

/// An item of a launch over rows of columns.
struct RowAndColumn {
  VOXNEAR_DEVICE RowAndColumn(std::int64_t item, std::int64_t columns)
      // A 32-bit division is several times as fast, on every device.
      : row((item | columns) >> 32 == 0
                ? static_cast<std::uint32_t>(item) / static_cast<std::uint32_t>(columns)
                : item / columns),
        column(item - row * columns) {}

  std::int64_t row;
  std::int64_t column;
};

template <int kFanBits, class Reducer>
struct SegmentTree {
  using Value = typename Reducer::Value;
  static constexpr int kFan = 1 << kFanBits;
  static constexpr int kMostLevels = 31 / kFanBits;

  /// Combines `value` with `load(first)`, `load(first + 1)` and so on, `count` in all.
  template <class Load>
  [[nodiscard]] VOXNEAR_DEVICE Value fold(Value value, std::int64_t first, int count,
                                          Load load) const {
    constexpr int kInFlight = Executor::kIsGpu ? 4 : 1;
    int i = 0;
    for (; i + kInFlight <= count; i += kInFlight) {
      Value loaded[kInFlight];
      VOXNEAR_UNROLL
      for (int j = 0; j < kInFlight; ++j) loaded[j] = load(first + i + j);
      VOXNEAR_UNROLL
      for (int j = 0; j < kInFlight; ++j) value = reducer.combine(value, loaded[j]);
    }
    for (; i < count; ++i) value = reducer.combine(value, load(first + i));
    return value;
  }

  /// How many spans of `level`, after the one at `begin`, lie before `end` and in the same span of
  /// the level above. Level 0 is the rows.
  [[nodiscard]] VOXNEAR_DEVICE static int siblings(int level, std::int64_t begin,
                                                   std::int64_t end) {
    return static_cast<int>(
        minimum<std::int64_t>((end - 1 - begin) >> (kFanBits * level), kFan - 1));
  }

  [[nodiscard]] VOXNEAR_DEVICE Value fold_rows(std::int64_t begin, std::int64_t end,
                                               std::int64_t column) const {
    const auto load = [&](std::int64_t place) { return reducer.load(rows[place], column); };
    return fold(load(begin), begin + 1, siblings(0, begin, end), load);
  }

  /// Combines `value`, which stands for the span of `level` at `begin`, with its siblings.
  [[nodiscard]] VOXNEAR_DEVICE Value fold_spans(const Value& value, int level, std::int64_t begin,
                                                std::int64_t end, std::int64_t column) const {
    const Value* results = of_level[level] + column;
    return fold(value, (begin >> (kFanBits * level)) + 1, siblings(level, begin, end),
                [&](std::int64_t window) { return results[window * columns]; });
  }

  VOXNEAR_DEVICE void reduce_window(int level, std::int64_t item) const {
    const auto [window, column] = RowAndColumn(item, columns);
    const int bits = kFanBits * level;
    const std::int64_t segment = keys[window << bits];
    if (segment == count) return;
    const std::int64_t begin = (window << bits) + (starts[segment] & ((1 << bits) - 1));
    const std::int64_t end = starts[segment + 1];
    if (begin == starts[segment] || begin >= end) return;
    if (level == 1) {
      of_level[1][item] = fold_rows(begin, end, column);
    } else {
      const Value first = of_level[level - 1][(begin >> (bits - kFanBits)) * columns + column];
      of_level[level][item] = fold_spans(first, level - 1, begin, end, column);
    }
  }

  VOXNEAR_DEVICE void reduce_segment(std::int64_t item) const {
    const auto [segment, column] = RowAndColumn(item, columns);
    const std::int64_t begin = starts[segment];
    const std::int64_t end = starts[segment + 1];
    Value value = begin < end ? fold_rows(begin, end, column) : Value{};
    for (int level = 1; end - begin > std::int64_t{1} << (kFanBits * level); ++level) {
      value = fold_spans(value, level, begin, end, column);
    }
    reducer.store(segment, column, value, static_cast<std::int32_t>(end - begin));
  }

  Reducer reducer;
  const std::uint32_t* rows;
  const std::uint32_t* keys;
  const std::int32_t* starts;
  std::int64_t count;
  std::int64_t columns;
  Value* of_level[kMostLevels + 1] = {};
};

/// `kFan` is `2^kFanBits`. Never waits.
template <int kFanBits, class Reducer>
void reduce_segments(Executor& executor, const Segments& segments, std::int64_t columns,
                     const Reducer& reducer) {
  SegmentTree<kFanBits, Reducer> tree{
      reducer, segments.rows.data(), segments.keys.data(), segments.starts.data(), segments.count(),
      columns};
  const auto items_of = [&](int level) {
    const std::int64_t last_window = (segments.rows.size() - 1) >> (kFanBits * level);
    return last_window > 0 ? (last_window + 1) * columns : 0;
  };
  std::int64_t items = 0;
  for (int level = 1; items_of(level) > 0; ++level) items += items_of(level);
  const auto results = executor.context().allocate<typename Reducer::Value>(items);

  items = 0;
  for (int level = 1; items_of(level) > 0; items += items_of(level++)) {
    tree.of_level[level] = results.data() + items;
    executor.for_each("reduce spans", items_of(level),
                      [=] VOXNEAR_DEVICE(std::int64_t item) { tree.reduce_window(level, item); });
  }
  executor.for_each("reduce segments", segments.count() * columns,
                    [=] VOXNEAR_DEVICE(std::int64_t item) { tree.reduce_segment(item); });
}

}  // namespace voxnear::detail
