#pragma once

// What the brute and gemm methods share on every device. For kernel files.

#include <cstdint>
#include <optional>

#include "search/common/numbers.h"
#include "search/common/searcher.h"

namespace voxnear::detail::exhaustive {

/// Points are laid out in strips of this many consecutive rows, axis by axis, so that lanes which
/// hold one point each read neighbouring words. Strips ignore the borders of members.
inline constexpr int kStrip = 32;

VOXNEAR_HOST_DEVICE constexpr std::int64_t strips_for(std::int64_t rows) {
  return (rows + kStrip - 1) / kStrip;
}

/// The points as `[strips, d, kStrip]`. Rows that are not finite, and those that fill the last
/// strip, are NaN on every axis.
AnyArray pack_strips(Context& context, const AnyView& points);

/// What one pass over the points does with those that are within reach of a query.
enum class Goal : std::uint8_t { nearest, count, list };

struct Pass {
  Goal goal;
  const Queries& queries;
  std::optional<Reach> reach;
  std::int64_t* counts = nullptr;  ///< for `count`, and for `nearest` if they are wanted
  NeighborOutput output = {};      ///< for `nearest` and `list`
  std::int64_t k = 0;              ///< for `nearest`
  // For `list`.
  const std::int64_t* row_splits = nullptr;
  std::int64_t pairs = 0;
  bool sorted = false;
};

/// The queries of a pass as kernels see them.
template <class T>
struct Probes {
  Probes(const Cloud& cloud, const Pass& pass)
      : points(pass.queries.points.data_as<T>()),
        dimension(cloud.points.shape()[1]),
        splits(pass.queries.splits),
        cloud_splits(cloud.splits.view()),
        exclude_offset(pass.queries.exclude_offset),
        limits(pass.reach ? static_cast<const T*>(pass.reach->per_query) : nullptr),
        one_limit(pass.reach ? static_cast<T>(pass.reach->limit) : Real<T>::kInfinity) {}

  [[nodiscard]] VOXNEAR_DEVICE const T* point(std::int64_t q) const {
    return points + q * dimension;
  }

  [[nodiscard]] VOXNEAR_DEVICE T limit(std::int64_t q) const {
    return limits != nullptr ? limits[q] : one_limit;
  }

  /// The row that query q must not find, or -1.
  [[nodiscard]] VOXNEAR_DEVICE std::int64_t excluded(std::int64_t q) const {
    return exclude_offset < 0 ? -1 : q + exclude_offset;
  }

  const T* points;
  std::int64_t dimension;
  SplitsView splits;
  SplitsView cloud_splits;
  std::int64_t exclude_offset;
  const T* limits;
  T one_limit;
};

/// A searcher for which every search is one or two passes over the points.
class ExhaustiveSearcher : public Searcher {
 public:
  void nearest(Context& context, const Queries& queries, std::int64_t k,
               const std::optional<Reach>& reach, const NeighborOutput& output,
               std::int64_t* counts) const final;
  void count(Context& context, const Queries& queries, const Reach& reach,
             std::int64_t* counts) const final;
  [[nodiscard]] Pairs within(Context& context, const Queries& queries, const Reach& reach,
                             const PairFormat& format) const final;

 private:
  virtual void run(Context& context, const Pass& pass) const = 0;
};

}  // namespace voxnear::detail::exhaustive
