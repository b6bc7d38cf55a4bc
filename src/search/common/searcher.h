#pragma once

// What NeighborIndex asks of a search method. It has checked every argument and put every array on
// the device. Throughout src/search, "s" is the squared distance for L2 and the distance otherwise
// (search/common/distance.h), and a "member" is one cloud of a batch.

#include <cstdint>
#include <functional>
#include <limits>
#include <memory>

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

/// Neighbour lists in CSR form.
struct Pairs {
  AnyArray indices;
  AnyArray distances;
  Array<std::int64_t> row_splits;
};

namespace search {

/// The queries, and which points each may find. Kernels see it as a `SearchView`.
struct Search {
  AnyView queries;          ///< `[Q, d]` of the cloud's type, with 0 < Q < 2^31
  SplitsView query_splits;  ///< as many members as the cloud
  SplitsView splits;        ///< the cloud's
  Metric metric = Metric::l2;
  bool self = false;  ///< the queries are exactly the cloud's points and splits
  /// If not negative, query q is the point in row `q + exclude_offset`, and does not find that row.
  std::int64_t exclude_offset = -1;
  /// A query finds only points whose s is at most this, which is exact in the cloud's type.
  double limit = std::numeric_limits<double>::infinity();
  /// `[Q]` limits of the cloud's type, used instead if given. An invalid radius has the limit -1.
  const void* limits = nullptr;
  /// A bound on tiles, the scratch that grows with Q x N or Q x k. One query is always allowed.
  std::int64_t scratch_bytes = std::int64_t{1} << 30;
  /// Set by a method that reorders the queries within their members: the row at each position.
  const std::uint32_t* order = nullptr;
};

class AnyVisitor;

enum class Goal : std::uint8_t {
  nearest,  ///< writes `[Q, k]` neighbours by ascending (s, index), padded with -1 and infinity
  count,    ///< writes the number of points within each query's limit
  list,     ///< writes those points, to rows whose lengths a count has given
  visit,    ///< hands those points to a visitor; on the CPU only
};

/// What one pass over the queries does with the points that they find.
struct Pass {
  Goal goal;
  std::int64_t* counts = nullptr;  ///< for `count`, and for `nearest` if they are wanted
  NeighborOutput output = {};      ///< for `nearest` and `list`
  std::int64_t k = 0;              ///< for `nearest`; at least 1
  // For `list`.
  const std::int64_t* row_splits = nullptr;
  std::int64_t pairs = 0;
  bool sorted = false;
  const AnyVisitor* visitor = nullptr;  ///< for `visit`
};

/// One method's structure over one cloud on one device. It is immutable, and each call declares the
/// arrays that it keeps with `Context::reads`.
class VOXNEAR_API Searcher {
 public:
  virtual ~Searcher() = default;

  /// Never waits.
  virtual void run(Context& context, const Search& search, const Pass& pass) const = 0;

  /// All points within the limits. A method overrides this to order the queries only once.
  [[nodiscard]] virtual Pairs within(Context& context, const Search& search,
                                     const PairFormat& format) const;
};

using SearcherPointer = std::shared_ptr<const Searcher>;

/// A radius search as two calls of `run`, with one wait between them for the number of pairs.
VOXNEAR_API Pairs count_then_list(Context& context, const Search& search, const PairFormat& format,
                                  const std::function<void(const Pass&)>& run);

}  // namespace search
}  // namespace voxnear::detail
