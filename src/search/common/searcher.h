#pragma once

// What NeighborIndex asks of a search method. It has checked every argument and put every array on
// the device. "s" is the squared distance for L2 and the distance otherwise
// (search/common/distance.h).

#include <cstdint>
#include <memory>
#include <optional>

#include "core/context.h"
#include "core/op.h"
#include "primitives/splits.h"
#include "voxnear/metric.h"

namespace voxnear::detail {

/// The index's own copy of the points. It outlives every searcher built from it.
struct Cloud {
  AnyArray points;  ///< `[N, d]`, float32 or float64, with 0 < N < 2^31; rows need not be finite
  Splits splits;
  Metric metric = Metric::l2;
  std::int64_t largest_member = 0;  ///< its points; all of them if the splits went unchecked
};

struct Queries {
  AnyView points;     ///< `[Q, d]` of the cloud's type, with 0 < Q < 2^31
  SplitsView splits;  ///< as many members as the cloud
  bool self = false;  ///< these are exactly the cloud's points and splits
  /// If not negative, query q never finds row `q + exclude_offset`.
  std::int64_t exclude_offset = -1;
  /// A bound on tiles, the scratch that grows with Q x N or Q x k. One query is always allowed.
  std::int64_t scratch_bytes = std::int64_t{1} << 30;
};

/// A point is within reach of query q if its s is at most the query's limit. A query whose own
/// radius was invalid and went unchecked has a limit of -1.
struct Reach {
  double limit = 0;                 ///< exact in the cloud's type; may be infinity
  const void* per_query = nullptr;  ///< `[Q]` limits of the cloud's type, used instead if given
};

/// Where neighbours are written.
struct NeighborOutput {
  void* indices = nullptr;
  void* distances = nullptr;  ///< of the cloud's type; null if they are not wanted
  bool wide_indices = false;  ///< int64 rather than int32
  bool take_root = false;     ///< write the square root of s rather than s
};

/// What a radius search needs to know about its output before the number of pairs is known.
struct PairFormat {
  bool distances = true;
  bool wide_indices = false;
  bool take_root = false;
  bool sorted = true;  ///< rows ascend by (s, index)
};

struct Pairs {
  AnyArray indices;
  AnyArray distances;
  Array<std::int64_t> row_splits;
};

/// One method's structure over one cloud on one device. It is immutable, and each call declares the
/// arrays that it keeps with `Context::reads`.
class VOXNEAR_API Searcher {
 public:
  virtual ~Searcher() = default;

  /// Writes `[Q, k]` neighbours by ascending (s, index), padded with -1 and infinity; k >= 1. With
  /// a reach it is a hybrid search, and `counts`, if not null, gets each row's length. Never waits.
  virtual void nearest(Context& context, const Queries& queries, std::int64_t k,
                       const std::optional<Reach>& reach, const NeighborOutput& output,
                       std::int64_t* counts) const = 0;

  /// Writes the number of points within reach of each query. Never waits.
  virtual void count(Context& context, const Queries& queries, const Reach& reach,
                     std::int64_t* counts) const = 0;

  /// All points within reach. Waits once, for the number of pairs.
  [[nodiscard]] virtual Pairs within(Context& context, const Queries& queries, const Reach& reach,
                                     const PairFormat& format) const = 0;
};

using SearcherPointer = std::shared_ptr<const Searcher>;

}  // namespace voxnear::detail
