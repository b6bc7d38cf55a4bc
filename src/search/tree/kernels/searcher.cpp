// Builds the BVH on any device, and picks the walk for each search.

#include "backend/executor.h"
#include "search/common/boxes.h"
#include "search/common/route.h"
#include "search/tree/kernels/partition.h"
#include "search/tree/layout.h"
#include "search/tree/tree.h"

namespace voxnear::detail::search::tree {
namespace {

// Ordering queries pays on a CPU as soon as there are enough to share cache lines. On a GPU it
// costs several launches, and fewer packets than this leave most of it idle; SYCL's devices are
// smaller.
constexpr std::int64_t kFewestToOrder = kDeviceKind == DeviceKind::cuda   ? 32768
                                        : kDeviceKind == DeviceKind::sycl ? 4096
                                                                          : 256;

// A packet visits the leaves that any of its queries needs, so its queries must share most of them,
// and it must be reasonably full.
constexpr std::int64_t kMostPointsPerPacketQuery = 16;
constexpr std::int64_t kFewestPacketQueriesPerMember = 8;

struct Ordered {
  Array<std::uint64_t> keys;
  Array<std::uint32_t> rows;
};

// The sort is stable, so equal points lie in order of their rows.
template <class T>
Ordered order_along_curve(Executor& executor, const T* points, int dimension, SplitsView splits,
                          const Curve<T> curve) {
  Ordered ordered{executor.context().allocate<std::uint64_t>(splits.rows),
                  executor.context().allocate<std::uint32_t>(splits.rows)};
  std::uint64_t* keys = ordered.keys.data();
  std::uint32_t* rows = ordered.rows.data();
  constexpr int kRun = Executor::kIsGpu ? 1 : 8;
  executor.for_each(
      "tree keys", (splits.rows + kRun - 1) / kRun, [=] VOXNEAR_DEVICE(std::int64_t run) {
        const std::int64_t end = minimum(splits.rows, (run + 1) * kRun);
        for (std::int64_t row = run * kRun; row < end;) {
          const std::int64_t member = splits.member_of(row);
          const std::int64_t stop = kRun == 1 ? end : minimum(end, splits.end(member));
          Point<T> given[kRun];
          for (int i = 0; i < kRun; ++i)
            given[i] = Point<T>::load(points, dimension, minimum(row + i, stop - 1));
          std::uint64_t found[kRun];
          curve.find_keys(given, member, found);
          for (int i = 0; i < kRun && row < stop; ++i, ++row) {
            keys[row] = found[i];
            rows[row] = static_cast<std::uint32_t>(row);
          }
        }
      });
  executor.sort_pairs(ordered.keys, ordered.rows, curve.format.bits());
  return ordered;
}

// What a node records of one child, gathered by the lanes of a group.
template <class T>
struct Summary {
  Box<T> box = Box<T>::empty();
  std::uint32_t lowest_row = kNoRow;
  std::int32_t size = 0;

  VOXNEAR_DEVICE void add(const Box<T>& other, std::uint32_t row, std::int32_t points) {
    size += points;
    box.add(other);
    lowest_row = minimum(lowest_row, row);
  }

  VOXNEAR_DEVICE void write(const Group& group, Node<T>* level, std::int64_t child) {
    box = enclose(group, box);
    lowest_row = group.min(lowest_row);
    size = group.sum(size);
    if (group.lane() != 0) return;
    Node<T>& parent = level[child / kWidth];
    VOXNEAR_UNROLL
    for (int axis = 0; axis < kAxes; ++axis) {
      parent.low[axis][child % kWidth] = box.low.axis[axis];
      parent.high[axis][child % kWidth] = box.high.axis[axis];
    }
    parent.lowest_row[child % kWidth] = lowest_row;
    parent.size[child % kWidth] = size;
  }
};

// Here and in `fill_level`, every slot of the last parent is written, if only as empty.
template <class T>
void fill_leaves(Executor& executor, const T* points, int dimension, const Ordered& ordered,
                 Leaf<T>* leaves, std::uint64_t* leaf_keys, Node<T>* parents) {
  const std::uint64_t* keys = ordered.keys.data();
  const std::uint32_t* rows = ordered.rows.data();
  const std::int64_t count = ordered.rows.size();
  const std::int64_t slots = round_up_to(ceil_div(count, kWidth), kWidth);
  executor.for_each_group(
      "tree leaves", slots, [=] VOXNEAR_DEVICE(const Group& group, std::int64_t leaf) {
        Summary<T> summary;
        const std::int64_t first = leaf * kWidth;
        // A CPU keeps more of these cache misses in flight in a loop that does nothing else.
        constexpr int kSlotsPerLane = kWidth / Group::kLanes;
        Point<T> given[kSlotsPerLane];
        for (int i = 0; i < kSlotsPerLane; ++i) {
          const std::int64_t position = minimum(first + i + group.lane(), count - 1);
          given[i] = Point<T>::load(points, dimension, rows[position]);
        }
        for (int i = 0; i < kSlotsPerLane && first < count; ++i) {
          const int slot = i + group.lane();
          const bool real = first + slot < count && given[i].finite();
          const Point<T> point = real ? given[i] : Point<T>::nowhere();
          const std::uint32_t row = real ? rows[first + slot] : kNoRow;
          VOXNEAR_UNROLL
          for (int axis = 0; axis < kAxes; ++axis) leaves[leaf].axis[axis][slot] = point.axis[axis];
          leaves[leaf].row[slot] = row;
          summary.add({point, point}, row, real ? 1 : 0);
        }
        if (group.lane() == 0 && first < count) leaf_keys[leaf] = keys[first];
        summary.write(group, parents, leaf);
      });
}

template <class T>
void fill_level(Executor& executor, const Node<T>* children, std::int64_t count, Node<T>* parents) {
  executor.for_each_group("tree level", round_up_to(count, kWidth),
                          [=] VOXNEAR_DEVICE(const Group& group, std::int64_t child) {
                            Summary<T> summary;
                            for (int slot = group.lane(); slot < kWidth && child < count;
                                 slot += Group::kLanes) {
                              const Node<T>& node = children[child];
                              summary.add(node.box(slot), node.lowest_row[slot], node.size[slot]);
                            }
                            summary.write(group, parents, child);
                          });
}

bool suits_packets(const Search& search) {
  const std::int64_t queries = search.queries.rows();
  return Executor::kIsGpu && queries >= kFewestToOrder &&
         queries * kMostPointsPerPacketQuery >= search.splits.rows &&
         queries >= kFewestPacketQueriesPerMember * search.splits.members;
}

void walk(Context& context, const Job& job, const Pass& pass) {
  if (pass.goal == Goal::count) return count_op(context, job, pass);
  if (!job.packets.empty()) {
    if (pass.goal == Goal::nearest && pass.k <= largest_packet_k(kDeviceKind)) {
      return packet_nearest_op(context, job, pass);
    }
    if (pass.goal == Goal::list && pass.pairs / job.queries.rows() <= kLongestPacketRow) {
      return packet_list_op(context, job, pass);
    }
  }
  single_op(context, job, pass);
}

template <class T>
class TypedTree final : public TreeSearcher {
 public:
  TypedTree(Context& context, const Cloud& cloud)
      : splits_(cloud.splits.view()),
        offsets_(cloud.splits.offsets),
        dimension_(static_cast<int>(cloud.points.shape()[1])),
        levels_(levels_over(splits_.rows)),
        curve_(splits_, cloud.largest_member),
        parts_(context.allocate<Part<T>>(2 * curve_.samples())),
        leaves_(context.allocate<Leaf<T>>(ceil_div(splits_.rows, kWidth))),
        leaf_keys_(context.allocate<std::uint64_t>(leaves_.size())),
        nodes_(context.allocate<Node<T>>(levels_.start[levels_.count])) {
    const Phase phase("build tree");
    Executor executor(context);
    const T* points = cloud.points.data_as<T>();
    curve_.parts = parts_.data();
    partition(executor, points, dimension_, curve_);
    // A CPU can look at the parts without a wait, and then draws four times the samples.
    if (!Executor::kIsGpu && misses_clusters(curve_)) {
      curve_.sample_shift -= 2;
      parts_ = context.allocate<Part<T>>(2 * curve_.samples());
      curve_.parts = parts_.data();
      partition(executor, points, dimension_, curve_);
    }
    const Ordered ordered = order_along_curve(executor, points, dimension_, splits_, curve_);
    fill_leaves(executor, points, dimension_, ordered, leaves_.data(), leaf_keys_.data(),
                nodes_.data());
    for (int level = 1; level < levels_.count; ++level) {
      const std::int32_t below = levels_.start[level - 1];
      fill_level(executor, nodes_.data() + below, levels_.start[level] - below,
                 nodes_.data() + levels_.start[level]);
    }
    order_ = ordered.rows;
    context.writes(parts_, leaves_, leaf_keys_, nodes_, order_);
  }

  void run(Context& context, const Search& search, const Pass& pass) const override {
    walk(context, prepare(context, search), pass);
  }

  [[nodiscard]] Pairs within(Context& context, const Search& search,
                             const PairFormat& format) const override {
    const Job job = prepare(context, search);
    return count_then_list(context, job, format,
                           [&](const Pass& pass) { walk(context, job, pass); });
  }

  [[nodiscard]] Job prepare(Context& context, const Search& search) const override {
    context.reads(offsets_, parts_, leaves_, leaf_keys_, nodes_, order_);
    Job job{search, {leaves_.data(), nodes_.data(), levels_, order_.data(), leaf_keys_.data()}};
    if (search.self) {
      job.order = order_.data();
    } else if (search.queries.rows() >= kFewestToOrder) {
      const Phase phase("order queries");
      note_route("ordered queries");
      Executor executor(context);
      Ordered ordered = order_along_curve(executor, search.queries.data_as<T>(), dimension_,
                                          search.query_splits, curve_);
      job.query_rows = std::move(ordered.rows);
      job.query_keys = std::move(ordered.keys);
      job.order = job.query_rows.data();
    }
    if (suits_packets(job)) job.packets = schedule_op(context, job);
    return job;
  }

  [[nodiscard]] Array<std::uint32_t> order(Context& context) const override {
    context.reads(order_);
    return order_;
  }

 private:
  SplitsView splits_;
  Array<std::int64_t> offsets_;
  int dimension_;
  Levels levels_;
  Curve<T> curve_;
  Array<Part<T>> parts_;
  Array<Leaf<T>> leaves_;
  Array<std::uint64_t> leaf_keys_;
  Array<Node<T>> nodes_;
  Array<std::uint32_t> order_;
};

SearcherPointer build_tree(Context& context, const Cloud& cloud) {
  if (cloud.points.dtype() == DType::float32) {
    return std::make_shared<TypedTree<float>>(context, cloud);
  }
  return std::make_shared<TypedTree<double>>(context, cloud);
}

const Implements registration(build_op, build_tree);

}  // namespace
}  // namespace voxnear::detail::search::tree
