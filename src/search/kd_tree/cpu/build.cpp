#include <algorithm>
#include <bit>
#include <span>

#include "backend/cpu/threads.h"
#include "search/kd_tree/cpu/layout.h"
#include "search/kd_tree/kd_tree.h"

namespace voxnear::detail::search {
namespace {

// Enough points to tell the widest axis.
constexpr std::int64_t kSamples = 32;

// A part of at most this many points is finished by one thread, while it is in that one's cache.
constexpr std::int64_t kPointsPerTask = 8192;

template <class T>
class Builder {
 public:
  Builder(Context& context, const Cloud& cloud)
      : context_(context),
        splits_(cloud.splits.view()),
        points_(cloud.points.data_as<T>()),
        dimension_(cloud.points.shape()[1]),
        keyed_(context.allocate<Keyed>(splits_.rows)) {}

  KdTree<T> build() {
    list_finite_points();
    split_to_strips();
    allocate_tree();
    parallel_ranges(splits_.members, 1, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t member = begin; member < end; ++member) fill(tree_.members[member]);
    });
    return std::move(tree_);
  }

 private:
  /// Equal keys split by row, which keeps the lowest rows of duplicates together.
  struct Keyed {
    T key;
    std::uint32_t row;

    bool operator<(const Keyed& other) const {
      return key < other.key || (key == other.key && row < other.row);
    }
  };

  struct Part {
    std::int64_t begin;
    std::int64_t end;
  };

  [[nodiscard]] const T* point(std::int64_t position) const {
    return points_ + keyed_.data()[position].row * dimension_;
  }

  void list_finite_points() {
    std::int64_t groups = 0;
    for (std::int64_t g = 0; g < splits_.members; ++g) {
      KdMember member{splits_.begin(g), splits_.begin(g), groups};
      for (std::int64_t row = member.begin; row < splits_.end(g); ++row) {
        if (!row_is_finite(points_ + row * dimension_, dimension_)) continue;
        keyed_.data()[member.end++].row = static_cast<std::uint32_t>(row);
      }
      const KdLevels levels(member);
      groups = levels.first_group[levels.root];
      tree_.members.push_back(member);
    }
    groups_ = groups;
  }

  void split_to_strips() {
    std::vector<Part> parts;
    parts.reserve(tree_.members.size());
    for (const KdMember& member : tree_.members) parts.push_back({member.begin, member.end});
    while (!parts.empty()) {
      std::vector<Part> halves(2 * parts.size());
      parallel_ranges(std::ssize(parts), 1, [&](std::int64_t first, std::int64_t last) {
        for (std::int64_t i = first; i < last; ++i) {
          const auto [begin, end] = parts[i];
          if (end - begin <= kPointsPerTask) {
            split_fully(parts[i]);
            continue;
          }
          const std::int64_t middle = split(parts[i]);
          halves[2 * i] = {begin, middle};
          halves[2 * i + 1] = {middle, end};
        }
      });
      std::erase_if(halves, [](Part part) { return part.begin == part.end; });
      parts = std::move(halves);
    }
  }

  void split_fully(Part part) {
    if (strips_for(part.end) - part.begin / kWidth <= 1) return;
    const std::int64_t middle = split(part);
    split_fully({part.begin, middle});
    split_fully({middle, part.end});
  }

  /// Divides a part of several strips across its widest axis, and returns the border.
  std::int64_t split(Part part) {
    const std::int64_t first_strip = part.begin / kWidth;
    const auto strips = static_cast<std::uint64_t>(strips_for(part.end) - first_strip);
    const std::int64_t middle = (first_strip + std::bit_floor(strips - 1)) * kWidth;
    const T* column = points_ + widest_axis(part);
    Keyed* keyed = keyed_.data();
    for (std::int64_t i = part.begin; i < part.end; ++i) {
      keyed[i].key = column[keyed[i].row * dimension_];
    }
    std::nth_element(keyed + part.begin, keyed + middle, keyed + part.end);
    return middle;
  }

  /// By the gaps between samples, which one far outlier seldom reaches.
  [[nodiscard]] std::int64_t widest_axis(Part part) const {
    std::array<T, kMostKdAxes> widths{};
    const std::int64_t half = (part.end - part.begin) / 2;
    const std::int64_t step = std::max<std::int64_t>(1, half / kSamples);
    for (std::int64_t i = part.begin; i < part.begin + half; i += step) {
      const T* a = point(i);
      const T* b = point(i + half);
      for (std::int64_t axis = 0; axis < dimension_; ++axis) {
        widths[axis] += absolute(a[axis] - b[axis]);
      }
    }
    return std::max_element(widths.begin(), widths.begin() + dimension_) - widths.begin();
  }

  /// Zeroed, because vectors also read the lanes that nothing fills.
  template <class Element>
  Array<Element> zeroed(const Shape& shape) {
    const auto array = context_.allocate<Element>(shape);
    context_.zero(array);
    return array;
  }

  void allocate_tree() {
    tree_.strips = zeroed<T>({strips_for(splits_.rows), dimension_, kWidth});
    tree_.rows = context_.allocate<std::uint32_t>(strips_for(splits_.rows) * kWidth);
    tree_.lows = zeroed<T>({groups_, dimension_, kWidth});
    tree_.highs = zeroed<T>({groups_, dimension_, kWidth});
    tree_.lowest_rows = context_.allocate<std::uint32_t>(groups_ * kWidth);
  }

  /// The entry `position` of an array of strips, on its first axis.
  [[nodiscard]] T* column(const Array<T>& strips, std::int64_t position) const {
    return strips.data() + position / kWidth * kWidth * dimension_ + position % kWidth;
  }

  void fill(const KdMember& member) {
    parallel_ranges(member.end - member.begin, kPointsPerTask, [&](auto begin, auto end) {
      for (std::int64_t i = member.begin + begin; i < member.begin + end; ++i) {
        tree_.rows.data()[i] = keyed_.data()[i].row;
        T* target = column(tree_.strips, i);
        for (std::int64_t axis = 0; axis < dimension_; ++axis)
          target[axis * kWidth] = point(i)[axis];
      }
    });
    const KdLevels levels(member);
    for (int level = 0; level < levels.root; ++level) {
      const std::int64_t below = level == 0 ? 0 : levels.first_group[level - 1] * kWidth;
      const Part all = level == 0 ? Part{member.begin, member.end}
                                  : Part{below, below + levels.nodes[level - 1]};
      parallel_ranges(levels.nodes[level], kPointsPerTask / kWidth, [&](auto begin, auto end) {
        for (std::int64_t node = begin; node < end; ++node) {
          const std::int64_t first = (all.begin / kWidth + node) * kWidth;
          enclose(levels.first_group[level] * kWidth + node, level == 0,
                  {std::max(first, all.begin), std::min(first + kWidth, all.end)});
        }
      });
    }
  }

  /// Sets a box around its children, which are points or boxes in one strip.
  void enclose(std::int64_t box, bool of_points, Part children) {
    const auto count = static_cast<std::size_t>(children.end - children.begin);
    const T* lows = column(of_points ? tree_.strips : tree_.lows, children.begin);
    const T* highs = column(of_points ? tree_.strips : tree_.highs, children.begin);
    for (std::int64_t at = 0; at < dimension_ * kWidth; at += kWidth) {
      column(tree_.lows, box)[at] = std::ranges::min(std::span(lows + at, count));
      column(tree_.highs, box)[at] = std::ranges::max(std::span(highs + at, count));
    }
    const std::uint32_t* rows = (of_points ? tree_.rows : tree_.lowest_rows).data();
    tree_.lowest_rows.data()[box] = std::ranges::min(std::span(rows + children.begin, count));
  }

  Context& context_;
  SplitsView splits_;
  const T* points_;
  std::int64_t dimension_;
  Array<Keyed> keyed_;
  std::int64_t groups_ = 0;
  KdTree<T> tree_;
};

}  // namespace

template <class T>
KdTree<T> build_kd_tree(Context& context, const Cloud& cloud) {
  return Builder<T>(context, cloud).build();
}

template KdTree<float> build_kd_tree(Context&, const Cloud&);
template KdTree<double> build_kd_tree(Context&, const Cloud&);

}  // namespace voxnear::detail::search
