#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "voxnear/array.h"
#include "voxnear/export.h"
#include "voxnear/neighbor_index.h"
#include "voxnear/stream.h"
#include "voxnear/view.h"

namespace voxnear {

namespace detail {
class SampleQuota;
}

/// How many points to take: one number, one for each member, or a part of each member.
class SampleCount {
 public:
  SampleCount(std::int64_t all) : value_(all) {}
  SampleCount(std::vector<std::int64_t> each) : value_(std::move(each)) {}
  /// A fraction is not a count: use `of_ratio`.
  template <std::floating_point T>
  SampleCount(T) = delete;

  /// `ceil(ratio * n)` of a member with n finite points. Sampling throws a `ValueError` unless the
  /// ratio is from 0 to 1.
  static SampleCount of_ratio(double ratio) {
    SampleCount count(0);
    count.value_ = ratio;
    return count;
  }

 private:
  friend class detail::SampleQuota;
  std::variant<std::int64_t, std::vector<std::int64_t>, double> value_;
};

struct FarthestOptions {
  /// For points; an index has its own.
  RowSplits row_splits = {};
  /// The first sample, as a row within its member: one for all members, or one for each. Without
  /// it, or if that point is not finite, a member starts at its first finite row.
  std::vector<std::int64_t> start = {};
  /// Gives each member exactly its count of places, with -1 in those that it cannot fill. Unless
  /// the count is a ratio, the call then need not wait to count the finite points.
  bool pad = false;
  /// Gives `[B, largest count]` indices that count from the start of each member, padded with -1.
  bool dense = false;
  /// int32 or int64.
  DType index_dtype = DType::int32;
  /// For points: where the work is done; by default where they are.
  std::optional<Device> device = {};
  /// Whether to check row splits that are on a GPU, which costs one wait. Only `pad` with counts
  /// can do without.
  bool check = true;
};

/// The samples of member g are entries `row_splits[g]` up to `row_splits[g + 1]`, in the order in
/// which they were taken. Dense ones are that many at the start of row g.
struct Samples {
  AnyArray indices;
  Array<std::int64_t> row_splits;
};

/// Exact farthest-point sampling of `[N, d]` float32 or float64 points. Each sample after the first
/// is the point farthest from those taken, and the lowest row among equals. No row is taken twice,
/// nor one that is not finite, so a small member gives all it has.
///
/// The samples are in the memory of the points. If the work is done there too, it waits once,
/// unless it pads.
VOXNEAR_API Samples farthest_points(const AnyView& points, const SampleCount& count,
                                    const FarthestOptions& options = {}, const Stream& stream = {});

/// The same for the points of an index, in its metric. The samples are where its points came from.
VOXNEAR_API Samples farthest_points(const NeighborIndex& index, const SampleCount& count,
                                    const FarthestOptions& options = {}, const Stream& stream = {});

}  // namespace voxnear
