#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <variant>

#include "voxnear/array.h"
#include "voxnear/device.h"
#include "voxnear/export.h"
#include "voxnear/metric.h"
#include "voxnear/stream.h"
#include "voxnear/view.h"

namespace voxnear {

namespace detail {
class IndexState;
struct ChunkPlan;
}  // namespace detail

/// How an index searches. It changes speed, never results, and falls back where it does not apply.
enum class SearchMethod : std::uint8_t { automatic, tree, grid, brute, gemm };

struct IndexOptions {
  Metric metric = Metric::l2;
  SearchMethod method = SearchMethod::automatic;
  /// The radius that most searches will use. A hint: any other gives right results too.
  std::optional<double> radius = {};
  /// Where the index lives; by default, where the points are.
  std::optional<Device> device = {};
  /// Whether to check row splits that are on a GPU, which costs one wait.
  bool check = true;
};

/// The caller's own arrays for results of known size. Those that are not given are allocated.
struct SearchOutputs {
  std::optional<AnyView> indices = {};
  std::optional<AnyView> distances = {};
  std::optional<AnyView> counts = {};
};

struct SearchOptions {
  /// When the points themselves are searched, leaves out each one's own row (not its duplicates).
  bool exclude_self = false;
  /// Reports squared L2 distances. A radius is still a true distance.
  bool squared = false;
  bool return_distances = true;
  /// Whether the rows of a radius search ascend. If not, their order is unspecified.
  bool sort = true;
  /// int32 or int64.
  DType index_dtype = DType::int32;
  SearchOutputs out = {};
  /// Bounds the tiles of distances and candidates. One query's worth is always allowed.
  std::optional<std::int64_t> scratch_bytes = {};
  /// Whether to check row splits and radii that are on a GPU, which costs one wait for each.
  bool check = true;
};

/// `[Q, d]` queries of the points' type. No value means the index's own points and row splits.
using QueryPoints = std::optional<AnyView>;

/// One radius, or a float32 or float64 array with one for each query.
struct Radius : std::variant<double, AnyView> {
  using variant::variant;
  template <std::integral T>
  Radius(T whole) : variant(static_cast<double>(whole)) {}
};

/// `[Q, k]` neighbours by ascending (distance, index). Missing ones are -1 and infinity.
struct KnnResult {
  AnyArray indices;
  AnyArray distances;  ///< empty without `return_distances`
};

/// The neighbours of query q are entries `row_splits[q]` up to `row_splits[q + 1]`.
struct RadiusResult {
  AnyArray indices;
  AnyArray distances;
  Array<std::int64_t> row_splits;
};

/// Like `KnnResult`, with the number of neighbours in each row.
struct HybridResult {
  AnyArray indices;
  AnyArray distances;
  Array<std::int64_t> counts;
};

/// The neighbours of queries `begin` up to `end`. Its row splits start at 0.
struct RadiusChunk : RadiusResult {
  std::int64_t begin = 0;
  std::int64_t end = 0;
};

/// A radius search in pieces. It owns a copy of the queries, and keeps the index alive.
class VOXNEAR_API RadiusChunks {
 public:
  /// The next piece, or no value after the last. If it throws, the same piece can be asked again.
  [[nodiscard]] std::optional<RadiusChunk> next(const Stream& stream = {});

  /// The number of pairs in all pieces together.
  [[nodiscard]] std::int64_t num_pairs() const;

 private:
  friend class NeighborIndex;
  explicit RadiusChunks(std::shared_ptr<const detail::ChunkPlan> plan) : plan_(std::move(plan)) {}

  std::shared_ptr<const detail::ChunkPlan> plan_;
  std::size_t position_ = 0;
};

/// Exact neighbour search in a batch of point clouds of any dimension.
///
/// An index owns a copy of its points and never changes, so copies are shallow and any number of
/// threads and streams may search it. Results come back in the memory of the queries.
class VOXNEAR_API NeighborIndex {
 public:
  /// `points` is `[N, d]`, float32 or float64. Rows that are not finite are never found.
  explicit NeighborIndex(const AnyView& points, const RowSplits& row_splits = {},
                         const IndexOptions& options = {}, const Stream& stream = {});

  /// The k nearest points of each query.
  KnnResult knn(const QueryPoints& queries, std::int64_t k, const RowSplits& row_splits = {},
                const SearchOptions& options = {}, const Stream& stream = {}) const;

  /// All points at a distance of at most `radius`. Waits once, for the number of pairs.
  [[nodiscard]] RadiusResult radius(const QueryPoints& queries, const Radius& radius,
                                    const RowSplits& row_splits = {},
                                    const SearchOptions& options = {},
                                    const Stream& stream = {}) const;

  /// The same in runs of queries with at most `max_pairs` pairs; a query with more comes alone.
  [[nodiscard]] RadiusChunks radius_chunks(const QueryPoints& queries, const Radius& radius,
                                           std::int64_t max_pairs, const RowSplits& row_splits = {},
                                           const SearchOptions& options = {},
                                           const Stream& stream = {}) const;

  /// The k nearest points among those within `radius`.
  HybridResult hybrid(const QueryPoints& queries, const Radius& radius, std::int64_t k,
                      const RowSplits& row_splits = {}, const SearchOptions& options = {},
                      const Stream& stream = {}) const;

  /// The number of points within `radius` of each query.
  Array<std::int64_t> count(const QueryPoints& queries, const Radius& radius,
                            const RowSplits& row_splits = {}, const SearchOptions& options = {},
                            const Stream& stream = {}) const;

  /// The same index on `device`. The stream is the destination's, or this one's if that is the CPU.
  [[nodiscard]] NeighborIndex to(Device device, const Stream& stream = {}) const;

  /// A read-only view of the index's own points. `make_ready_on` orders other streams after them.
  [[nodiscard]] AnyArray points() const;

  /// A copy of the `[B + 1]` row splits, on the index's device.
  [[nodiscard]] Array<std::int64_t> row_splits(const Stream& stream = {}) const;

  [[nodiscard]] std::int64_t num_members() const;
  [[nodiscard]] Device device() const;

  /// The options as given, with the device filled in.
  [[nodiscard]] const IndexOptions& options() const;

 private:
  friend class detail::IndexState;
  std::shared_ptr<const detail::IndexState> state_;
};

}  // namespace voxnear
