#pragma once

// What a built grid looks like, and which of its points a query must read. For kernel files.
//
// The cells with the same y and z form a column. A column starts at a hashed bucket and runs
// through consecutive ones, so the cells that a query needs of it are one run of points. Each
// member has buckets of its own, and its positions in bucket order are the same range as its rows.

#include <cstdint>
#include <limits>

#include "backend/executor.h"
#include "search/common/search_view.h"

namespace voxnear::detail::search::cells {

/// Coordinates times these are cell numbers. Cells are finer along x, where that adds no run.
template <class T>
struct Scale {
  T along;
  T across;
  T width;  ///< the inverse of `across`
};

/// The cell of a scaled coordinate, which never falls as that rises. Where floats are more than 1
/// apart each is a cell of its own, so no coordinate is too large and cells never merge.
template <class T>
VOXNEAR_DEVICE inline typename Real<T>::Bits cell_of(T scaled) {
  using Bits = typename Real<T>::Bits;
  constexpr Bits kLastWhole = Bits{1} << std::numeric_limits<T>::digits;
  constexpr auto kEdge = static_cast<T>(kLastWhole);
  if (absolute(scaled) < kEdge) return static_cast<Bits>(round_down(scaled));
  const Bits beyond = kLastWhole + (bit_cast<Bits>(absolute(scaled)) - bit_cast<Bits>(kEdge));
  return scaled < 0 ? -beyond : beyond;
}

// A column starts at the fraction y * a + z * b of the buckets, where a and b are 2 cos(2 pi / 7)
// and 2 cos(4 pi / 7). No small multiples of these sum to nearly a whole number, so near columns
// start far apart: a query's runs never overlap, and no pair is found twice.
inline constexpr std::uint32_t kStepOfY = 0x3F3A0E29;
inline constexpr std::uint32_t kStepOfZ = 0x8E11BC73;

/// Columns up to this many cells apart, d, start at least 1 / (kCrowding d^2) of the buckets apart.
inline constexpr int kFarthestColumns = 15;
inline constexpr int kCrowding = 6;

constexpr bool near_columns_start_apart() {
  for (int y = 0; y <= kFarthestColumns; ++y) {
    for (int z = y == 0 ? 1 : -kFarthestColumns; z <= kFarthestColumns; ++z) {
      const std::uint32_t offset = y * kStepOfY + z * kStepOfZ;
      const std::int64_t apart = offset < 1U << 31 ? offset : 0U - offset;
      const std::int64_t squared = y * y > z * z ? y * y : z * z;
      if (apart * kCrowding * squared < std::int64_t{1} << 32) return false;
    }
  }
  return true;
}
static_assert(near_columns_start_apart());

/// A batch has this many buckets for each row.
inline constexpr std::int64_t kBucketsPerRow = 2;

/// The buckets of a member that has rows: as many of its share as make a power of two.
class Buckets {
 public:
  VOXNEAR_DEVICE explicit Buckets(Span span)
      : first_(static_cast<std::uint32_t>(kBucketsPerRow * span.begin)),
        bits_(highest_bit(static_cast<std::uint32_t>(kBucketsPerRow * (span.end - span.begin)))) {}

  [[nodiscard]] VOXNEAR_DEVICE std::uint32_t count() const { return 1U << bits_; }

  /// Cell numbers count modulo 2^32.
  [[nodiscard]] VOXNEAR_DEVICE std::uint32_t of(std::uint32_t x, std::uint32_t y,
                                                std::uint32_t z) const {
    return first_ + ((x + ((y * kStepOfY + z * kStepOfZ) >> (32 - bits_))) & (count() - 1));
  }

 private:
  std::uint32_t first_;
  int bits_;
};

/// The CPU reads this many points at once, and may pass the last one.
inline constexpr std::int64_t kPadding = kWidth;

template <class T>
struct Grid {
  const T* axis[kAxes];        ///< by position; NaN for a point that is not finite
  const std::uint32_t* rows;   ///< by position
  const std::int32_t* starts;  ///< each bucket's first position
  Scale<T> scale;
};

/// A search that is ready for any number of passes over a grid.
struct Job : Search {
  const void* axes;  ///< `[3, N + kPadding]`
  const std::uint32_t* rows;
  const std::int32_t* starts;
  Scale<double> scale;                   ///< exact in the points' type
  Array<std::uint32_t> query_rows = {};  ///< what `order` points to
};

/// A search together with the grid's arrays, for kernels.
template <class T>
struct CellView : SearchView<T> {
  explicit CellView(const Job& job)
      : SearchView<T>(job),
        grid{{},
             job.rows,
             job.starts,
             {static_cast<T>(job.scale.along), static_cast<T>(job.scale.across),
              static_cast<T>(job.scale.width)}} {
    for (int axis = 0; axis < kAxes; ++axis) {
      grid.axis[axis] = static_cast<const T*>(job.axes) + axis * (job.splits.rows + kPadding);
    }
  }

  Grid<T> grid;
};

/// Positions that follow each other, going on at the member's first after its last.
struct Run {
  /// Calls `visit(begin, end)` with its positions: twice if it wraps, and never if it is empty.
  template <class Visit>
  VOXNEAR_DEVICE void for_each_range(Span span, const Visit& visit) const {
    for (int from = begin, left = length; left > 0; from = span.begin) {
      const int part = minimum(left, span.end - from);
      visit(from, from + part);
      left -= part;
    }
  }

  int begin;
  int length;
};

/// The columns around one query. Their runs hold every point within its limit, each once.
///
/// Rounding never reorders numbers, so a point within a bound of the query on an axis lies between
/// the cells of the query minus and plus that bound, as computed, at any magnitude.
template <class T>
class Window {
 public:
  VOXNEAR_DEVICE Window(const CellView<T>& search, Span span, const Query<T>& query)
      : grid_(search.grid),
        span_(span),
        buckets_(span),
        metric_(search.metric),
        x_(query.point.axis[0]) {
    const T radius =
        metric_ == Metric::l2 ? square_root(query.limit + Real<T>::kSmallestNormal) : query.limit;
    bound_ = maximum(radius * grid_.scale.across * kMargin, kLeastBound);
    const T distance = bound_ * grid_.scale.width;
    y_ = Across(query.point.axis[1], distance, grid_.scale.across);
    z_ = Across(query.point.axis[2], distance, grid_.scale.across);

    const auto along =
        cell_of((x_ + distance) * grid_.scale.along) - cell_of((x_ - distance) * grid_.scale.along);
    const int across = maximum(y_.last, z_.last);
    whole_ = across > kFarthestColumns || along > kLongestRun ||
             static_cast<std::uint32_t>(kCrowding * maximum(across * across, 1) * (along + 2)) >
                 buckets_.count();
    if (whole_) y_.last = z_.last = 0;
  }

  [[nodiscard]] VOXNEAR_DEVICE int columns_in_y() const { return y_.last + 1; }
  [[nodiscard]] VOXNEAR_DEVICE int columns_in_z() const { return z_.last + 1; }

  /// The cells of one column that the ball around the query touches.
  [[nodiscard]] VOXNEAR_DEVICE Run run(int y, int z) const {
    const int size = span_.end - span_.begin;
    if (whole_) return {span_.begin, size};
    const T half = half_chord(y_.gap(y), z_.gap(z)) * grid_.scale.width;
    if (half < 0) return {};
    const auto bucket = [&](T x) {
      return buckets_.of(static_cast<std::uint32_t>(cell_of(x * grid_.scale.along)), y_.first + y,
                         z_.first + z);
    };
    const std::uint32_t first = bucket(x_ - half);
    const std::uint32_t last = bucket(x_ + half);
    const int begin = grid_.starts[first];
    return {begin, grid_.starts[last + 1] - begin + (last < first ? size : 0)};
  }

 private:
  // Far above the rounding errors of a distance and of `half_chord`, and too small to cost time.
  static constexpr T kMargin = 1 + T{1} / 1024;
  // In cells. It keeps squares from underflowing.
  static constexpr T kLeastBound = T{1} / 1024;
  static constexpr int kLongestRun = 1024;

  /// The window along y or z.
  struct Across {
    Across() = default;

    VOXNEAR_DEVICE Across(T coordinate, T distance, T scale) {
      const auto low = cell_of((coordinate - distance) * scale);
      const auto count = cell_of((coordinate + distance) * scale) - low;
      const T scaled = coordinate * scale;
      first = static_cast<std::uint32_t>(low);
      last = count > kFarthestColumns ? kFarthestColumns + 1 : static_cast<int>(count);
      place = static_cast<T>(cell_of(scaled) - low) + (scaled - round_down(scaled));
      slack = (absolute(scaled) + kFarthestColumns) * (2 * kEpsilon);
    }

    /// In cells, no more than the distance to any point of column i. It is 0 if `place` is NaN.
    [[nodiscard]] VOXNEAR_DEVICE T gap(int i) const {
      const T gap = absolute(static_cast<T>(i) + T{0.5} - place) - T{0.5} - slack;
      return gap > 0 ? gap : 0;
    }

    static constexpr T kEpsilon = std::numeric_limits<T>::epsilon();

    std::uint32_t first;
    int last;  ///< counted from `first`
    T place;   ///< of the query, likewise
    T slack;   ///< for the rounding of the query's and a point's scaled coordinates
  };

  /// How far along x the ball reaches at these gaps, in cells; negative if it misses the column.
  [[nodiscard]] VOXNEAR_DEVICE T half_chord(T y, T z) const {
    if (metric_ == Metric::linf) return bound_;
    if (metric_ == Metric::l1) return bound_ - y - z;
    const T squared = bound_ * bound_ - y * y - z * z;
    return squared < 0 ? squared : square_root(squared);
  }

  const Grid<T>& grid_;
  Span span_;
  Buckets buckets_;
  Metric metric_;
  T x_;
  T bound_;  // the radius in cells, rounded up
  Across y_;
  Across z_;
  bool whole_;  // the runs might overlap, so the one run is the whole member
};

/// Every goal but `visit`.
VOXNEAR_API extern Op<void(Context&, const Job&, const Pass&)> walk_op;

}  // namespace voxnear::detail::search::cells
