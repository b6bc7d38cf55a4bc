// Periodic pairs on the CPU: a thread takes one point at a time, and a vector several of its pairs.

#include <algorithm>

#include "algorithms/periodic/kernels/pairs.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "algorithms/periodic/cpu/write_pairs.cpp"
#include "backend/cpu/targets.h"
// The targets must be chosen before these.
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace voxnear::detail::periodic::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Waking a thread costs about as much as this many points.
constexpr std::int64_t kGrain = 32;

// A row of up to this many is put in order by ranking, whose time grows with its square.
constexpr int kLongestRanked = 512;

// The distances that are computed at once. A row's last ones are padded to a multiple of the
// fewest, which fills the widest vector.
constexpr int kMostMeasured = 64;
constexpr int kFewestMeasured = 8;

constexpr int kMostLanes = 16;

/// Puts distinct numbers in order. Each one's place is the count of lower ones, which takes no
/// branches and no exchanges. Vectors read up to `2 * kMostLanes` past the given ones.
HWY_INLINE void sort_by_rank(const std::int32_t* given, int count,
                             std::int32_t* HWY_RESTRICT sorted) {
  const hn::CappedTag<std::int32_t, kMostLanes> d;
  const auto lanes = static_cast<int>(hn::Lanes(d));
  std::int32_t ranks[kLongestRanked + 2 * kMostLanes];
  for (int first = 0; first < count; first += 2 * lanes) {
    const auto low = hn::LoadU(d, given + first);
    const auto high = hn::LoadU(d, given + first + lanes);
    auto low_ranks = hn::Zero(d);
    auto high_ranks = hn::Zero(d);
    for (int other = 0; other < count; ++other) {
      const auto number = hn::Set(d, given[other]);
      low_ranks = hn::Sub(low_ranks, hn::VecFromMask(d, hn::Lt(number, low)));
      high_ranks = hn::Sub(high_ranks, hn::VecFromMask(d, hn::Lt(number, high)));
    }
    hn::StoreU(low_ranks, d, ranks + first);
    hn::StoreU(high_ranks, d, ranks + first + lanes);
  }
  for (int i = 0; i < count; ++i) sorted[ranks[i]] = given[i];
}

/// Some images, field by field, so that the compiler vectorises a loop over them.
template <class T>
struct ImageColumns {
  [[nodiscard]] HWY_INLINE Image<T> operator[](int i) const {
    return {0,
            {{shifts[0][i], shifts[1][i], shifts[2][i]}},
            {points[0][i], points[1][i], points[2][i]}};
  }

  HWY_INLINE void set(int i, const Image<T>& image) {
    for (int axis = 0; axis < 3; ++axis) {
      shifts[axis][i] = image.shift.along[axis];
      points[axis][i] = image.point[axis];
    }
  }

  std::int32_t shifts[3][kMostMeasured];
  T points[3][kMostMeasured];
};

template <class Index, class T>
HWY_FLATTEN void write_rows(const Rows<T> rows, const std::int64_t* firsts,
                            const PeriodicPairs& out, std::int64_t begin, std::int64_t end) {
  auto* pairs = static_cast<Pair<Index>*>(out.pairs.mutable_data());
  auto* shifts = reinterpret_cast<Shift*>(out.shifts.data());
  T* distances = static_cast<T*>(out.distances.mutable_data());
  const std::int32_t* last = rows.candidates + rows.starts[end];  // other threads own the rest
  std::int32_t sorted[kLongestRanked];
  ImageColumns<T> columns{};
  for (std::int64_t row = begin; row < end; ++row) {
    const Viewpoint<T> from = rows.viewpoint(row);
    std::int32_t* given = rows.candidates + rows.starts[row];
    const auto count = static_cast<int>(firsts[row + 1] - firsts[row]);
    const std::int32_t* kept = given;
    if (count <= kLongestRanked && last - given >= count + 2 * kMostLanes) {
      sort_by_rank(given, count, sorted);
      kept = sorted;
    } else {
      std::sort(given, given + count);
    }
    const std::int32_t* coming = rows.candidates + rows.starts[row + 1];
    for (std::int64_t at = firsts[row]; at < firsts[row + 1]; at += kMostMeasured) {
      const auto size =
          static_cast<int>(std::min<std::int64_t>(kMostMeasured, firsts[row + 1] - at));
      for (int i = 0; i < size; ++i) {
        // The images lie all over memory, so those of the next row are prefetched.
        if (coming < last) __builtin_prefetch(rows.images + *coming++);
        const Image<T>& image = rows.images[*kept++];
        columns.set(i, image);
        shifts[at + i] = from.shift_to(image);
        pairs[at + i] = {static_cast<Index>(row), image.row};
      }
      T measured[kMostMeasured];
      const int padded = (size + kFewestMeasured - 1) / kFewestMeasured * kFewestMeasured;
      for (int i = 0; i < padded; ++i) measured[i] = from.distance_to(columns[i]);
      std::copy_n(measured, size, distances + at);
    }
  }
}

template <class T>
void write_all(const Rows<T>& rows, const std::int64_t* firsts, const PeriodicPairs& out) {
  const auto write =
      out.pairs.dtype() == DType::int64 ? write_rows<std::int64_t, T> : write_rows<std::int32_t, T>;
  ++counters().launches;
  parallel_ranges(rows.splits.rows, kGrain, [&](std::int64_t begin, std::int64_t end) {
    write(rows, firsts, out, begin, end);
  });
}

void write_float(const Rows<float>& rows, const std::int64_t* firsts, const PeriodicPairs& out) {
  write_all(rows, firsts, out);
}

void write_double(const Rows<double>& rows, const std::int64_t* firsts, const PeriodicPairs& out) {
  write_all(rows, firsts, out);
}

}  // namespace
}  // namespace voxnear::detail::periodic::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace voxnear::detail::periodic {

HWY_EXPORT(write_float);
HWY_EXPORT(write_double);

void write_pairs_on_cpu(const Rows<float>& rows, const std::int64_t* firsts,
                        const PeriodicPairs& out) {
  HWY_DYNAMIC_DISPATCH(write_float)(rows, firsts, out);
}

void write_pairs_on_cpu(const Rows<double>& rows, const std::int64_t* firsts,
                        const PeriodicPairs& out) {
  HWY_DYNAMIC_DISPATCH(write_double)(rows, firsts, out);
}

}  // namespace voxnear::detail::periodic
#endif
