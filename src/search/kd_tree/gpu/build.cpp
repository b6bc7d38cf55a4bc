// Builds the k-d tree from the top, with one radix sort of all points for each round of splits.

#include "primitives/partition_point.h"
#include "search/kd_tree/gpu/layout.h"

namespace voxnear::detail::search::kd {
namespace {

/// The cells that a round splits: each is the part of one member within an aligned block of
/// `1 << shift` positions. A cell's number is the sum of its member's and its block's.
struct Cells {
  [[nodiscard]] std::int64_t count() const { return splits.members + ((splits.rows - 1) >> shift); }

  [[nodiscard]] VOXNEAR_DEVICE std::int64_t holding(std::int64_t position) const {
    return splits.member_of(position) + (position >> shift);
  }

  /// A cell's positions. Where a member and a block begin together, one number has none.
  [[nodiscard]] VOXNEAR_DEVICE Span span(std::int64_t cell) const {
    const auto has_begun = [&](std::int64_t g) { return g + (splits.begin(g) >> shift) <= cell; };
    const std::int64_t member = partition_point(1, splits.members, has_begun) - 1;
    const std::int64_t block = cell - member;
    return {static_cast<int>(maximum(splits.begin(member), block << shift)),
            static_cast<int>(minimum(splits.end(member), (block + 1) << shift))};
  }

  SplitsView splits;
  int shift;
};

template <class T>
struct Split {
  int axis;
  T origin;  ///< a coordinate in the cell, so that float32 keys resolve float64 points far from 0
};

/// Takes each cell's widest axis among one sample for each lane, which outliers seldom enter.
template <class T>
void choose_splits(Executor& executor, const T* points, int dimension, const std::uint32_t* rows,
                   Cells cells, Split<T>* splits) {
  executor.for_each_group(
      "k-d axes", cells.count(), [=] VOXNEAR_DEVICE(const Group& group, std::int64_t cell) {
        const Span span = cells.span(cell);
        if (span.begin >= span.end) return;
        const std::int64_t step = std::int64_t{span.end - span.begin - 1} * group.lane();
        const T* point =
            points + std::int64_t{rows[span.begin + step / (Group::kLanes - 1)]} * dimension;
        const bool finite = row_is_finite(point, dimension);
        const std::uint32_t usable = group.ballot(finite);
        int widest = 0;
        T most = 0;
        for (int axis = 0; axis < dimension; ++axis) {
          const T extent = -least_of(group, finite ? -point[axis] : Real<T>::kInfinity) -
                           least_of(group, finite ? point[axis] : Real<T>::kInfinity);
          if (extent > most) {
            most = extent;
            widest = axis;
          }
        }
        if (group.lane() == lowest_bit(usable | 1U << (Group::kLanes - 1))) {
          splits[cell] = {widest, finite ? point[widest] : 0};
        }
      });
}

/// Orders each cell along its axis. The sort is stable, so equal points keep the order of their
/// rows.
template <class T>
void sort_cells(Executor& executor, const T* points, int dimension, Cells cells,
                Array<std::uint32_t>& order) {
  const auto chosen = executor.context().allocate<Split<T>>(cells.count());
  Array<std::uint64_t> sorted = executor.context().allocate<std::uint64_t>(order.size());
  const Split<T>* splits = chosen.data();
  const std::uint32_t* rows = order.data();
  std::uint64_t* keys = sorted.data();
  choose_splits(executor, points, dimension, rows, cells, chosen.data());
  executor.for_each("k-d keys", order.size(), [=] VOXNEAR_DEVICE(std::int64_t position) {
    const std::int64_t cell = cells.holding(position);
    const Split<T> split = splits[cell];
    const T x = points[std::int64_t{rows[position]} * dimension + split.axis];
    const auto bits = bit_cast<std::uint32_t>(static_cast<float>(x - split.origin));
    keys[position] =
        static_cast<std::uint64_t>(cell) << 32 | (bits >> 31 != 0 ? ~bits : bits | 1U << 31);
  });
  executor.sort_pairs(sorted, order, 32 + bits_for(cells.count()));
}

template <class T>
Array<std::uint32_t> order_points(Executor& executor, const Cloud& cloud) {
  const auto dimension = static_cast<int>(cloud.points.shape()[1]);
  Array<std::uint32_t> order = executor.context().allocate<std::uint32_t>(cloud.points.rows());
  std::uint32_t* rows = order.data();
  executor.for_each("k-d rows", order.size(), [=] VOXNEAR_DEVICE(std::int64_t row) {
    rows[row] = static_cast<std::uint32_t>(row);
  });
  // The first round takes each member whole. Rounds cut in four, which halves their number, until
  // there is about one left for each axis. Those cut in two, and so even out the leaves' sides.
  Cells cells{cloud.splits.view(), 31};
  for (int left = bits_for(cloud.largest_member) - kWidthBits; left > 0;) {
    sort_cells(executor, cloud.points.data_as<T>(), dimension, cells, order);
    left -= left > dimension ? 2 : 1;
    cells.shift = kWidthBits + left;
  }
  return order;
}

/// Where a level's boxes and lowest rows are.
template <class T>
struct Parents {
  /// Records a child along one axis, from the intervals that the lanes hold.
  VOXNEAR_DEVICE void enclose(const Group& group, std::int64_t child, int axis, T low,
                              T high) const {
    low = least_of(group, low);
    high = -least_of(group, -high);
    T* at = boxes + (child / kWidth * dimension + axis) * 2 * kWidth + child % kWidth;
    if (group.lane() == 0) at[0] = low;
    if (group.lane() == 1) at[kWidth] = high;
  }

  VOXNEAR_DEVICE void note_rows(const Group& group, std::int64_t child, std::uint32_t row) const {
    row = group.min(row);
    if (group.lane() == 0) lowest_rows[child] = row;
  }

  T* boxes;
  std::uint32_t* lowest_rows;
  int dimension;
};

template <class T>
Parents<T> level_of(const Tree<T>& tree, int level) {
  const auto dimension = static_cast<int>(tree.strips.shape()[1]);
  const std::int64_t first = std::int64_t{tree.levels.start[level]} * kWidth;
  return {tree.boxes.data() + first * 2 * dimension, tree.lowest_rows.data() + first, dimension};
}

// Here and in `fill_level`, every slot of the last parent is written, if only as empty.
template <class T>
void fill_leaves(Executor& executor, const T* points, const Tree<T>& tree) {
  const Parents<T> parents = level_of(tree, 0);
  const std::uint32_t* rows = tree.rows.data();
  const std::int64_t count = tree.rows.size();
  T* strips = tree.strips.data();
  executor.for_each_group("k-d leaves", std::int64_t{tree.levels.start[1]} * kWidth,
                          [=] VOXNEAR_DEVICE(const Group& group, std::int64_t leaf) {
                            const int dimension = parents.dimension;
                            const std::int64_t position = leaf * kWidth + group.lane();
                            const std::uint32_t row = rows[minimum(position, count - 1)];
                            const T* point = points + std::int64_t{row} * dimension;
                            const bool real = position < count && row_is_finite(point, dimension);
                            for (int axis = 0; axis < dimension; ++axis) {
                              if (leaf * kWidth < count) {
                                strips[(leaf * dimension + axis) * kWidth + group.lane()] =
                                    real ? point[axis] : Real<T>::kNaN;
                              }
                              parents.enclose(group, leaf, axis,
                                              real ? point[axis] : Real<T>::kInfinity,
                                              real ? point[axis] : -Real<T>::kInfinity);
                            }
                            parents.note_rows(group, leaf, real ? row : kNoRow);
                          });
}

template <class T>
void fill_level(Executor& executor, const Tree<T>& tree, int level) {
  const Parents<T> children = level_of(tree, level - 1);
  const Parents<T> parents = level_of(tree, level);
  const std::int32_t* start = tree.levels.start + level;
  const std::int64_t count = start[0] - start[-1];
  executor.for_each_group(
      "k-d level", std::int64_t{start[1] - start[0]} * kWidth,
      [=] VOXNEAR_DEVICE(const Group& group, std::int64_t child) {
        const bool real = child < count;
        for (int axis = 0; axis < parents.dimension; ++axis) {
          const std::int64_t at = (child * parents.dimension + axis) * 2 * kWidth + group.lane();
          parents.enclose(group, child, axis, real ? children.boxes[at] : Real<T>::kInfinity,
                          real ? children.boxes[at + kWidth] : -Real<T>::kInfinity);
        }
        parents.note_rows(group, child,
                          real ? children.lowest_rows[child * kWidth + group.lane()] : kNoRow);
      });
}

}  // namespace

template <class T>
Tree<T> build_tree(Context& context, const Cloud& cloud) {
  const Phase phase("build k-d tree");
  Executor executor(context);
  const std::int64_t dimension = cloud.points.shape()[1];
  const Levels levels = levels_over(cloud.points.rows());
  const std::int64_t nodes = levels.start[levels.count];
  const Tree<T> tree{levels, order_points<T>(executor, cloud),
                     context.allocate<T>({strips_for(cloud.points.rows()), dimension, kWidth}),
                     context.allocate<T>(nodes * dimension * 2 * kWidth),
                     context.allocate<std::uint32_t>(nodes * kWidth)};
  fill_leaves(executor, cloud.points.data_as<T>(), tree);
  for (int level = 1; level < levels.count; ++level) fill_level(executor, tree, level);
  return tree;
}

template Tree<float> build_tree(Context&, const Cloud&);
template Tree<double> build_tree(Context&, const Cloud&);

}  // namespace voxnear::detail::search::kd
