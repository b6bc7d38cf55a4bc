// DBSCAN as three visitors over the index, with no neighbour lists:
//
//  1. Find the core points, by a count that stops at `min_points`.
//  2. Join core points that are neighbours, by union-find.
//  3. Number the clusters, and give each other point the lowest cluster within its radius.
//
// In dense places the pairs far outnumber the points, and step 2 must not look at them all. The
// index keeps its points in the order of a curve, so there most core points are neighbours of the
// core point before them. A "chain" is a stretch of that order in which all are. Chains are known
// from a prefix sum, they are the elements of the union-find, and a walk skips any subtree whose
// chains have already joined its own.

#include "algorithms/cluster/kernels/union_find.h"
#include "algorithms/cluster/ops.h"
#include "core/checks.h"
#include "search/kernels/visit.h"

namespace voxnear::detail::cluster {

using search::Span;
using search::visit_neighbors;
using search::Walk;

constexpr std::int32_t kNone = INT32_MAX;

// A core point looks this far back for the one before it.
constexpr int kLongestLink = 32;

// Asking about more chains than this costs more than measuring a leaf's points.
constexpr int kMostChainsAsked = 3;

struct FindCores {
  struct State {
    int position;
    int count;
  };

  [[nodiscard]] VOXNEAR_DEVICE State start(int position, std::uint32_t /*row*/) const {
    return {position, 0};
  }
  VOXNEAR_DEVICE void tally(State& point, int neighbors) const { point.count += neighbors; }
  [[nodiscard]] VOXNEAR_DEVICE bool done(const State& point) const {
    return point.count >= min_points;
  }
  VOXNEAR_DEVICE void finish(const State& point) const { is_core[point.position] = done(point); }

  std::int64_t min_points;
  std::uint8_t* is_core;
};

/// The core points and their chains, by position. Chains are numbered in order.
struct Chains {
  [[nodiscard]] VOXNEAR_DEVICE bool has_core(Span span) const {
    return cores_before[span.end] > cores_before[span.begin];
  }

  /// The chain of a core point. For another point, the last one that started before it, or -1.
  [[nodiscard]] VOXNEAR_DEVICE int at(int position) const {
    return starts_before[position + 1] - 1;
  }

  const std::uint8_t* is_core;
  const std::int32_t* cores_before;
  const std::int32_t* starts_before;
};

/// Joins chains that touch. A point looks only at earlier chains, so each pair is tried one way.
struct JoinChains {
  struct State {
    int chain;   ///< -1 unless the point is a core
    int root;    ///< of its set, when that was last seen
    int joined;  ///< the last chain that was found to be in that set
  };

  [[nodiscard]] VOXNEAR_DEVICE State start(int position, std::uint32_t /*row*/) const {
    const int chain = chains.is_core[position] != 0 ? chains.at(position) : -1;
    return {chain, chain, chain};
  }

  [[nodiscard]] VOXNEAR_DEVICE bool done(const State& point) const { return point.chain <= 0; }

  VOXNEAR_DEVICE bool wants(State& point, Span span) const {
    const int first = chains.at(span.begin);
    if (first >= point.chain || !chains.has_core(span)) return false;
    const int last = minimum(chains.at(span.end - 1), point.chain - 1);
    if (last - first >= kMostChainsAsked) return true;
    for (int chain = maximum(first, 0); chain <= last; ++chain) {
      if (chain == point.joined) continue;
      const int root = sets.find(chain);
      if (root != point.root) point.root = sets.find(point.root);
      if (root != point.root) return true;
      point.joined = chain;
    }
    return false;
  }

  VOXNEAR_DEVICE void visit(State& point, int position) const {
    const int chain = chains.at(position);
    if (chain >= point.chain || chain == point.joined || chains.is_core[position] == 0) return;
    point.root = sets.unite(point.root, chain);
    point.joined = chain;
  }

  Chains chains;
  UnionFind sets;
};

/// Writes every point's label. Only those that are not cores have to search.
struct WriteLabels {
  struct State {
    std::uint32_t row;
    int label;
    bool is_core;
  };

  [[nodiscard]] VOXNEAR_DEVICE State start(int position, std::uint32_t row) const {
    const bool is_core = chains.is_core[position] != 0;
    return {row, is_core ? label_of_chain[chains.at(position)] : kNone, is_core};
  }

  [[nodiscard]] VOXNEAR_DEVICE bool done(const State& point) const { return point.is_core; }

  VOXNEAR_DEVICE bool wants(State& point, Span span) const {
    if (!chains.has_core(span)) return false;
    const int chain = chains.at(span.end - 1);
    return chain != chains.at(span.begin) || label_of_chain[chain] < point.label;
  }

  VOXNEAR_DEVICE void visit(State& point, int position) const {
    if (chains.is_core[position] == 0) return;
    point.label = minimum(point.label, label_of_chain[chains.at(position)]);
  }

  VOXNEAR_DEVICE void finish(const State& point) const {
    labels[point.row] = point.label == kNone ? -1 : point.label;
  }

  [[nodiscard]] const void* output(std::uint32_t row) const { return labels + row; }

  Chains chains;
  const std::int32_t* label_of_chain;
  std::int32_t* labels;
};

namespace {

Array<std::int32_t> prefix_sum(Context& context, const Array<std::uint8_t>& flags) {
  auto sums = context.allocate<std::int32_t>(flags.size() + 1);
  Executor(context).exclusive_scan(flags.data(), sums.data(), flags.size());
  return sums;
}

/// Marks the core points that start a chain.
template <class T>
Array<std::uint8_t> find_chain_starts(Context& context, const Walk& walk,
                                      const std::uint8_t* is_core) {
  search::SearchView<T> points(walk.search);
  points.order = walk.order();
  auto flags = context.allocate<std::uint8_t>(points.splits.rows);
  std::uint8_t* starts = flags.data();
  Executor(context).for_each("chain starts", flags.size(), [=] VOXNEAR_DEVICE(std::int64_t at) {
    starts[at] = is_core[at];
    if (is_core[at] == 0) return;
    const std::int64_t earliest =
        maximum(points.splits.begin(points.splits.member_of(at)), at - kLongestLink);
    std::int64_t before = at - 1;
    while (before >= earliest && is_core[before] == 0) --before;
    if (before < earliest) return;
    const T s = separation(points.metric, points.coordinates(points.row_at(at)),
                           points.coordinates(points.row_at(before)), points.dimension);
    starts[at] = s > points.one_limit;
  });
  return flags;
}

/// Gives each chain the number of its cluster, in the order of the clusters' lowest core rows.
Array<std::int32_t> number_clusters(Context& context, const Walk& walk, Chains chains,
                                    UnionFind sets) {
  Executor executor(context);
  const std::int64_t rows = walk.search.splits.rows;
  const std::uint32_t* order = walk.order();
  const auto lowest_rows = context.allocate<std::uint32_t>(rows);
  std::uint32_t* lowest = lowest_rows.data();
  context.fill_bytes(lowest, 0xFF, rows * sizeof(std::uint32_t));
  executor.for_each("lowest rows", rows, [=] VOXNEAR_DEVICE(std::int64_t at) {
    if (chains.is_core[at] == 0) return;
    const auto row = static_cast<std::uint32_t>(order != nullptr ? order[at] : at);
    std::uint32_t* of_cluster = lowest + sets.find(chains.at(static_cast<int>(at)));
    // Reading first spares a large cluster's points from queueing at one word.
    if (row < atomic_load(of_cluster)) atomic_min(of_cluster, row);
  });

  const auto flags = context.allocate<std::uint8_t>(rows);
  std::uint8_t* is_lowest = flags.data();
  context.zero(flags);
  executor.for_each("mark lowest rows", rows, [=] VOXNEAR_DEVICE(std::int64_t chain) {
    if (lowest[chain] != search::kNoRow) is_lowest[lowest[chain]] = 1;
  });
  const Array<std::int32_t> sums = prefix_sum(context, flags);
  const std::int32_t* clusters_before = sums.data();

  auto numbers = context.allocate<std::int32_t>(rows);
  std::int32_t* label_of_chain = numbers.data();
  executor.for_each("number clusters", rows, [=] VOXNEAR_DEVICE(std::int64_t chain) {
    if (chain >= chains.starts_before[rows]) return;
    label_of_chain[chain] = clusters_before[lowest[sets.find(static_cast<int>(chain))]];
  });
  return numbers;
}

template <class T>
void typed_dbscan(Context& context, const Walk& walk, std::int64_t min_points,
                  std::int32_t* labels) {
  const std::int64_t rows = walk.search.splits.rows;
  const auto is_core = context.allocate<std::uint8_t>(rows);
  visit_neighbors<T>(context, "find cores", walk, FindCores{min_points, is_core.data()});

  const Array<std::int32_t> cores_before = prefix_sum(context, is_core);
  const Array<std::int32_t> starts_before =
      prefix_sum(context, find_chain_starts<T>(context, walk, is_core.data()));
  const Chains chains{is_core.data(), cores_before.data(), starts_before.data()};

  // There are at most as many chains as points, and asking how many would cost a wait.
  const auto parents = context.allocate<std::int32_t>(rows);
  const UnionFind sets{parents.data()};
  Executor(context).for_each("separate sets", rows, [=] VOXNEAR_DEVICE(std::int64_t chain) {
    sets.parents[chain] = static_cast<std::int32_t>(chain);
  });
  visit_neighbors<T>(context, "join chains", walk, JoinChains{chains, sets});

  const Array<std::int32_t> label_of_chain = number_clusters(context, walk, chains, sets);
  visit_neighbors<T>(context, "write labels", walk,
                     WriteLabels{chains, label_of_chain.data(), labels});
}

void dbscan(Context& context, const Walk& walk, std::int64_t min_points, std::int32_t* labels) {
  visit_dtype<float, double>(walk.cloud.points.dtype(), [&]<class T>(T) {
    typed_dbscan<T>(context, walk, min_points, labels);
  });
}

const Implements registration(dbscan_op, dbscan);

}  // namespace
}  // namespace voxnear::detail::cluster
