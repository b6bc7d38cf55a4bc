#pragma once

// The tree method's structure, and what its walks are asked. docs/tree.md has the overview.
//
// It is a wide bounding volume hierarchy (BVH) over points in Hilbert order. Each 32 consecutive
// points are a leaf, and each 32 leaves or nodes have a parent, so it needs no pointers. One BVH
// spans all members, and a walk keeps to the positions of its own.

#include <cstdint>

#include "core/op.h"
#include "primitives/partition_point.h"
#include "search/common/levels.h"
#include "search/common/search_view.h"

namespace voxnear::detail::search::tree {

/// Node i of a level describes items 32 i to 32 i + 31 of the level below, or leaves at level 0.
/// A child with no finite point has an inverted, infinite box.
template <class T>
struct Node {
  T low[kAxes][kWidth];
  T high[kAxes][kWidth];
  /// With the s of the box, this bounds the (s, row) of every point in it. So a search among a
  /// million equal points stops after the first k.
  std::uint32_t lowest_row[kWidth];
  /// The finite points below each child, for counting a child that lies wholly within a radius.
  std::int32_t size[kWidth];

  [[nodiscard]] VOXNEAR_HOST_DEVICE Box<T> box(int slot) const {
    return {{{low[0][slot], low[1][slot], low[2][slot]}},
            {{high[0][slot], high[1][slot], high[2][slot]}}};
  }
};

/// The slot that its parent has for a node or leaf.
VOXNEAR_HOST_DEVICE constexpr int slot_of(int child) { return child & (kWidth - 1); }

/// The arrays of a built tree. `T` is the type of the points.
struct Bvh {
  const void* leaves = nullptr;  ///< `Leaf<T>`
  const void* nodes = nullptr;   ///< `Node<T>`
  Levels levels;
  const std::uint32_t* rows = nullptr;       ///< of the point at each position
  const std::uint64_t* leaf_keys = nullptr;  ///< the curve's key for each leaf's first point
};

/// The positions of up to 32 ordered queries of one member, which walk together on a GPU.
struct PacketRange {
  int first = 0;
  int size = 0;
  int member = 0;
};

/// A search that is ready for any number of passes over a tree.
struct Job : Search {
  Bvh bvh;
  /// The queries in curve order, and their keys. Both are empty if the queries are taken as they
  /// come, or if they are the points, whose own positions say where they lie.
  Array<std::uint32_t> query_rows = {};
  Array<std::uint64_t> query_keys = {};
  /// If packets suit the search: those, in the order in which to start them, and then one element
  /// of scratch. Some are empty.
  Array<PacketRange> packets = {};
};

/// A search together with the tree's arrays, for kernels.
template <class T>
struct TreeView : SearchView<T> {
  explicit TreeView(const Job& job)
      : SearchView<T>(job),
        leaves(static_cast<const Leaf<T>*>(job.bvh.leaves)),
        nodes(static_cast<const Node<T>*>(job.bvh.nodes)),
        levels(job.bvh.levels),
        query_keys(job.query_keys.data()),
        leaf_keys(job.bvh.leaf_keys),
        packets(job.packets.data()),
        packet_count(job.packets.size() - 1) {}

  [[nodiscard]] VOXNEAR_HOST_DEVICE const Node<T>& node(int level, int item) const {
    return nodes[levels.start[level] + item];
  }

  /// The positions below child number `child` of all the nodes on `level`, of whatever member.
  [[nodiscard]] VOXNEAR_DEVICE Span below(int level, int child) const {
    const int shift = kWidthBits * (level + 1);
    return {child << shift,
            static_cast<int>(minimum((std::int64_t{child} + 1) << shift, this->splits.rows))};
  }

  /// The leaf of the span in which an ordered query lies on the curve.
  [[nodiscard]] VOXNEAR_HOST_DEVICE int leaf_near(int position, Span span) const {
    if (query_keys == nullptr) return position / kWidth;
    const std::uint64_t key = query_keys[position];
    const auto is_before = [&](int leaf) { return leaf_keys[leaf] < key; };
    return partition_point(span.begin / kWidth + 1, (span.end - 1) / kWidth + 1, is_before) - 1;
  }

  const Leaf<T>* leaves;
  const Node<T>* nodes;
  Levels levels;
  const std::uint64_t* query_keys;
  const std::uint64_t* leaf_keys;
  const PacketRange* packets;
  std::int64_t packet_count;
};

using WalkOp = Op<void(Context&, const Job&, const Pass&)>;

/// Every goal but `count`, for one query at a time. It takes any k and any order of queries.
VOXNEAR_API extern WalkOp single_op;

/// The goal `count`, which is a visitor.
VOXNEAR_API extern WalkOp count_op;

// Walks for 32 ordered queries together, on GPUs.

/// More candidates would not fit in a lane's registers, of which SYCL's devices have fewer.
constexpr int longest_shortlist(DeviceKind kind) { return kind == DeviceKind::cuda ? 32 : 8; }

/// A larger k takes a walk for each shortlist, and each walk costs more than the one before.
constexpr int largest_packet_k(DeviceKind kind) { return 8 * longest_shortlist(kind); }

/// A packet sorts a row in time that grows with its square. Longer ones it hands to the whole warp.
inline constexpr int kLongestPacketRow = 192;

/// Gives `Job::packets`.
VOXNEAR_API extern Op<Array<PacketRange>(Context&, const Job&)> schedule_op;

VOXNEAR_API extern WalkOp packet_nearest_op;
VOXNEAR_API extern WalkOp packet_list_op;

}  // namespace voxnear::detail::search::tree
