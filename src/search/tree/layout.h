#pragma once

// What a built tree looks like, and what its walks are asked. docs/tree.md has the overview.
//
// A point's "position" is its place in curve order. Members stay in order, so a member's positions
// are the same range as its rows. One tree spans all members, and a walk keeps to its own range.

#include <cstdint>
#include <limits>
#include <span>

#include "core/op.h"
#include "search/common/searcher.h"
#include "voxnear/kernel/qualifiers.h"

namespace voxnear::detail::tree {

inline constexpr int kAxes =
    3;  ///< points with fewer are padded with zeros, which leaves s as it is
inline constexpr int kWidthBits = 5;
inline constexpr int kWidth = 1 << kWidthBits;  ///< points in a leaf, and children of a node
inline constexpr int kMostLevels = 6;           ///< of nodes, for 2^31 points

/// Sorts after every real row, and is -1 as an int32.
inline constexpr std::uint32_t kNoPoint = 0xFFFFFFFF;

template <class T>
inline constexpr T kInfinity = std::numeric_limits<T>::infinity();
template <class T>
inline constexpr T kNan = std::numeric_limits<T>::quiet_NaN();

/// Leaf i holds positions 32 i to 32 i + 31. A point that is not finite, like a slot past the end,
/// is NaN on every axis, so that its s fails every comparison.
template <class T>
struct Leaf {
  T axis[kAxes][kWidth];
  std::uint32_t row[kWidth];
};

/// Node i of a level describes items 32 i to 32 i + 31 of the level below, or leaves at level 0.
/// A child with no finite point has an inverted, infinite box.
template <class T>
struct Node {
  T low[kAxes][kWidth];
  T high[kAxes][kWidth];
  /// With the s of the box, this bounds the (s, row) of every point in it. So a search among a
  /// million equal points stops after the first k.
  std::uint32_t lowest_row[kWidth];
};

/// Where each level's nodes start in one array. The last level is the root alone.
struct Levels {
  int count = 0;
  std::int32_t start[kMostLevels + 1] = {};
};

/// The positions of one member.
struct Span {
  int begin = 0;
  int end = 0;

  [[nodiscard]] VOXNEAR_HOST_DEVICE bool holds(int position) const {
    return position >= begin && position < end;
  }

  /// One bit for each slot that the span touches, of a node, or of a leaf if `level` is -1. The
  /// span must touch one.
  [[nodiscard]] VOXNEAR_HOST_DEVICE std::uint32_t slots(int level, int item) const {
    const int shift = kWidthBits * (level + 1);
    const int first = (begin >> shift) - item * kWidth;
    const int last = ((end - 1) >> shift) - item * kWidth;
    return (first > 0 ? ~0U << first : ~0U) & (last < kWidth - 1 ? (2U << last) - 1 : ~0U);
  }
};

/// The positions of up to 32 ordered queries of one member, which walk together on a GPU.
struct PacketRange {
  int first = 0;
  int size = 0;
  int member = 0;
};

/// A tree and its queries, as the host sees them.
struct Job {
  const void* leaves = nullptr;
  const void* nodes = nullptr;
  Levels levels;
  SplitsView splits;
  Metric metric = Metric::l2;

  Queries queries;
  Reach reach;  ///< infinite for plain kNN
  /// The queries' rows in curve order, or null if they are taken as they come.
  const std::uint32_t* order = nullptr;
  /// The curve's keys for the ordered queries and for each leaf's first point. The former is null
  /// if the queries are the points, whose own positions say where they lie.
  const std::uint64_t* query_keys = nullptr;
  const std::uint64_t* leaf_keys = nullptr;
  /// For the walks in packets: those, in the order in which to start them. Some are empty.
  std::span<const PacketRange> packets = {};
};

/// A point, or a query.
template <class T>
struct Point {
  T axis[kAxes];

  VOXNEAR_HOST_DEVICE static Point load(const T* points, int dimension, std::int64_t row) {
    const T* at = points + row * dimension;
    return {{at[0], dimension > 1 ? at[1] : T{0}, dimension > 2 ? at[2] : T{0}}};
  }

  [[nodiscard]] VOXNEAR_HOST_DEVICE bool finite() const {
    return axis[0] * T{0} + axis[1] * T{0} + axis[2] * T{0} == T{0};
  }
};

template <class T>
struct Box {
  Point<T> low;
  Point<T> high;

  VOXNEAR_HOST_DEVICE static Box empty() {
    return {{{kInfinity<T>, kInfinity<T>, kInfinity<T>}},
            {{-kInfinity<T>, -kInfinity<T>, -kInfinity<T>}}};
  }

  VOXNEAR_HOST_DEVICE static Box of(const Node<T>& node, int slot) {
    return {{{node.low[0][slot], node.low[1][slot], node.low[2][slot]}},
            {{node.high[0][slot], node.high[1][slot], node.high[2][slot]}}};
  }

  /// Grows to hold another box, unless that is NaN.
  VOXNEAR_HOST_DEVICE void add(const Box& other) {
    for (int axis = 0; axis < kAxes; ++axis) {
      low.axis[axis] =
          other.low.axis[axis] < low.axis[axis] ? other.low.axis[axis] : low.axis[axis];
      high.axis[axis] =
          other.high.axis[axis] > high.axis[axis] ? other.high.axis[axis] : high.axis[axis];
    }
  }
};

template <class T>
struct Query {
  Point<T> point;
  T limit;                 ///< of s
  std::uint32_t row;       ///< where its results go
  std::uint32_t excluded;  ///< the row that it must not find, or kNoPoint
  bool searches;           ///< false if it can have no neighbours
};

/// A `Job` as kernels see it.
template <class T>
struct Search {
  explicit Search(const Job& job)
      : leaves(static_cast<const Leaf<T>*>(job.leaves)),
        nodes(static_cast<const Node<T>*>(job.nodes)),
        levels(job.levels),
        splits(job.splits),
        metric(job.metric),
        queries(job.queries.points.data_as<T>()),
        dimension(static_cast<int>(job.queries.points.shape()[1])),
        query_splits(job.queries.splits),
        exclude_offset(job.queries.exclude_offset),
        limit(static_cast<T>(job.reach.limit)),
        limits(static_cast<const T*>(job.reach.per_query)),
        order(job.order),
        query_keys(job.query_keys),
        leaf_keys(job.leaf_keys),
        packets(job.packets.data()),
        packet_count(std::ssize(job.packets)) {}

  [[nodiscard]] VOXNEAR_HOST_DEVICE const Node<T>& node(int level, int item) const {
    return nodes[levels.start[level] + item];
  }

  [[nodiscard]] VOXNEAR_HOST_DEVICE Span span(std::int64_t member) const {
    return {static_cast<int>(splits.begin(member)), static_cast<int>(splits.end(member))};
  }

  [[nodiscard]] VOXNEAR_HOST_DEVICE std::uint32_t row_at(std::int64_t position) const {
    return order != nullptr ? order[position] : static_cast<std::uint32_t>(position);
  }

  /// The query at a position, whose member's points are `span`.
  [[nodiscard]] VOXNEAR_HOST_DEVICE Query<T> query(std::int64_t position, Span span) const {
    const std::uint32_t row = row_at(position);
    const auto point = Point<T>::load(queries, dimension, row);
    const T own_limit = (limits != nullptr ? limits[row] : limit) + T{0};  // never -0
    return {point, own_limit, row,
            exclude_offset < 0 ? kNoPoint : static_cast<std::uint32_t>(row + exclude_offset),
            point.finite() && own_limit >= 0 && span.begin < span.end};
  }

  /// The leaf of the span in which an ordered query lies on the curve.
  [[nodiscard]] VOXNEAR_HOST_DEVICE int leaf_near(int position, Span span) const {
    if (query_keys == nullptr) return position / kWidth;
    const std::uint64_t key = query_keys[position];
    int low = span.begin / kWidth;
    for (int high = (span.end - 1) / kWidth + 1; high - low > 1;) {
      const int middle = (low + high) / 2;
      (leaf_keys[middle] < key ? low : high) = middle;
    }
    return low;
  }

  const Leaf<T>* leaves;
  const Node<T>* nodes;
  Levels levels;
  SplitsView splits;
  Metric metric;
  const T* queries;
  int dimension;
  SplitsView query_splits;
  std::int64_t exclude_offset;
  T limit;
  const T* limits;
  const std::uint32_t* order;
  const std::uint64_t* query_keys;
  const std::uint64_t* leaf_keys;
  const PacketRange* packets;
  std::int64_t packet_count;
};

/// Where the rows of a radius search go, once they are counted.
struct Listing {
  const std::int64_t* row_splits;
  std::int64_t pairs;
  bool sorted;
  NeighborOutput output;
};

using NearestOp =
    Op<void(Context&, const Job&, std::int64_t k, const NeighborOutput&, std::int64_t* counts)>;
using CountOp = Op<void(Context&, const Job&, std::int64_t* counts)>;
using ListOp = Op<void(Context&, const Job&, const Listing&)>;

// Walks for one query at a time. Every device has them, and they take any k and any order.

VOXNEAR_API extern NearestOp nearest_op;
VOXNEAR_API extern CountOp count_op;
VOXNEAR_API extern ListOp list_op;

// Walks for 32 ordered queries together, on GPUs.

/// More candidates would not fit in a lane's registers, of which SYCL's devices have fewer.
constexpr int longest_shortlist(DeviceKind kind) { return kind == DeviceKind::cuda ? 32 : 8; }

/// A larger k takes a walk for each shortlist, and each walk costs more than the one before.
constexpr int largest_packet_k(DeviceKind kind) { return 8 * longest_shortlist(kind); }

/// A packet sorts a row in time that grows with its square. Longer ones it hands to the whole
/// group.
inline constexpr int kLongestPacketRow = 192;

/// Gives `Job::packets`, followed by one element of scratch.
VOXNEAR_API extern Op<Array<PacketRange>(Context&, const Job&)> schedule_op;

VOXNEAR_API extern NearestOp packet_nearest_op;
VOXNEAR_API extern CountOp packet_count_op;
VOXNEAR_API extern ListOp packet_list_op;

}  // namespace voxnear::detail::tree
