// kNN in packets, which GPUs use for small k.

#include "core/checks.h"
#include "search/common/route.h"
#include "search/tree/gpu/packet.h"
#include "search/tree/gpu/shortlist.h"

namespace voxnear::detail::search::tree {
namespace {

/// A packet's search for each query's `kSize` nearest points, or fewer.
///
/// Nearly every point is a candidate for some lane, and for few. Inserting it at once would make
/// all lanes pay each time, so a lane only queues it. When one queue holds a batch, all lanes merge
/// what they have into their shortlists.
///
/// With `kRounds`, k may be larger: each further walk finds the next `kSize` points.
template <class T, int kSize, bool kRounds>
class PacketNearest {
 public:
  // A larger batch takes fewer comparisons for each entry, but is less often full.
  static constexpr int kBatch = kSize == 1 ? 1 : kSize <= 16 ? 8 : 16;
  static constexpr int kQueueDepth = kSize == 1 ? 1 : kBatch + kBatch / 2 + kStep - 1;
  static constexpr int kPaddedLanes = Group::kLanes + 2;  // spreads a transposition over the banks

  struct Shared {
    Stage<T> stage;
    Candidate<T> queues[kQueueDepth * Group::kLanes + 2 * kBatch];
  };

  VOXNEAR_DEVICE PacketNearest(const Group& group, const TreeView<T>& search,
                               const PacketRange& range, int k, Shared& shared)
      : group_(group),
        search_(search),
        packet_(group, search, range, shared.stage),
        k_(k),
        shared_(shared),
        list_(first_round(), packet_.query.limit),
        bottom_(shared.queues + group.lane()),
        top_(bottom_) {}

  VOXNEAR_DEVICE void run(const NeighborOutput& output, std::int64_t* counts) {
    int found = 0;
    for (int begin = 0, end = first_round();; begin = end, end += kSize) {
      fill_list();
      found += write(output, begin, end);
      if (!kRounds || end == k_) break;
      floor_ = {list_.worst().row + 1, list_.worst().s};
      if (list_.worst().row == kNoRow) packet_.retire();
      list_ = Shortlist<T, kSize>(kSize, packet_.query.limit);
    }
    if (counts != nullptr && packet_.query.row != kNoRow) counts[packet_.query.row] = found;
  }

 private:
  [[nodiscard]] VOXNEAR_DEVICE int first_round() const {
    return kRounds ? (k_ - 1) % kSize + 1 : k_;
  }

  // Starts with the leaves in which the queries lie on the curve, so that every lane has a fair
  // bound before the walk, however far it is from the others.
  VOXNEAR_DEVICE void fill_list() {
    const bool searches = packet_.query.searches;
    std::uint32_t unseeded = group_.ballot(searches);
    if (unseeded == 0) return;
    // A query's home is the leaf in which it lies on the curve.
    const int home = searches ? search_.leaf_near(packet_.position, packet_.span) : -1;
    const auto wanted = [&](const Node<T>& node, int level, int child) {
      if (level == 0 && group_.any(child == home)) return false;
      const Candidate<T> best{node.lowest_row[child % kWidth], packet_.gap(node, child % kWidth)};
      return group_.any(precedes(best, list_.worst()) && searches);
    };
    packet_.enclose_lanes(group_, searches);
    NearestFirst<T> walk(search_, packet_.span, packet_.region);
    for (int leaf = 0; leaf >= 0;) {
      const T widest = greatest(group_, list_.worst().s);
      bool drain = false;
      if (unseeded != 0) {
        constexpr int kMiddle = Group::kLanes / 2;
        leaf =
            group_.shuffle(home, (unseeded >> kMiddle & 1) != 0 ? kMiddle : lowest_bit(unseeded));
        unseeded &= ~group_.ballot(home == leaf);
        drain = unseeded == 0;
      } else {
        leaf = walk.next(group_, widest, group_.max(list_.worst().row), wanted);
        drain = leaf < 0;
      }
      if (leaf >= 0) packet_.stage(group_, leaf, widest);
      if (drain) packet_.pad(group_);
      take_staged(drain);
    }
  }

  // Writes the ranks from `begin` up to `end`, and returns how many of them are points. Lanes swap
  // entries through shared memory, so that neighbours write neighbouring words.
  VOXNEAR_DEVICE int write(const NeighborOutput& output, int begin, int end) {
    const int lane = group_.lane();
    int found = end - begin - kSize;
    VOXNEAR_UNROLL
    for (int first = 0; first < kSize; first += kBatch) {
      group_.sync();
      VOXNEAR_UNROLL
      for (int i = 0; i < kBatch; ++i) {
        shared_.queues[i * kPaddedLanes + lane] = list_.entries[first + i];
        found += list_.entries[first + i].row != kNoRow;
      }
      group_.sync();
      const int rank = first + lane % kBatch - (kSize - end);
      for (int owner = lane / kBatch, i = 0; i < kBatch; ++i, owner += Group::kLanes / kBatch) {
        const std::uint32_t row = group_.shuffle(packet_.query.row, owner);
        const Candidate<T> entry = shared_.queues[lane % kBatch * kPaddedLanes + owner];
        if (rank < begin || row == kNoRow) continue;
        put_neighbor(output, std::int64_t{row} * k_ + rank, entry.row,
                     entry.row == kNoRow ? Real<T>::kInfinity : entry.s);
      }
    }
    return found;
  }

  // Measures whole steps, and then empties the queues if asked to. The merge is long, and this
  // shape compiles it once.
  VOXNEAR_DEVICE void take_staged(bool drain) {
    for (bool more = packet_.has_step() || drain; more;) {
      if (packet_.has_step()) packet_.step([&](Candidate<T> entry) { offer(entry); });
      more = packet_.has_step();
      if constexpr (kSize > 1) {
        const int allowed = drain && !more ? 0 : kQueueDepth - kStep;
        while (group_.any(top_ > bottom_ + allowed * Group::kLanes)) merge_batch();
      }
    }
  }

  VOXNEAR_DEVICE void offer(Candidate<T> entry) {
    if constexpr (kSize == 1) {
      list_.entries[0] = choose(precedes(entry, list_.worst()), entry, list_.worst());
    } else if (entry.s <= list_.worst().s && (!kRounds || entry.s >= floor_.s)) {
      *top_ = entry;
      top_ += Group::kLanes;
    }
  }

  VOXNEAR_DEVICE void merge_batch() {
    Candidate<T> batch[kBatch];
    VOXNEAR_UNROLL
    for (int i = 0; i < kBatch; ++i) {
      batch[i] = {kNoRow, Real<T>::kInfinity};
      if (top_ != bottom_) {
        top_ -= Group::kLanes;
        batch[i] = *top_;
      }
      if (batch[i].row == packet_.query.excluded || (kRounds && precedes(batch[i], floor_))) {
        batch[i] = {kNoRow, Real<T>::kInfinity};
      }
    }
    list_.merge(batch);
  }

  const Group& group_;
  const TreeView<T>& search_;
  Packet<T> packet_;
  int k_;
  Shared& shared_;
  Shortlist<T, kSize> list_;
  Candidate<T> floor_{0, 0};  // earlier rounds have found all that goes before it
  // This lane's queue, whose entries are a group's width apart.
  Candidate<T>* bottom_;
  Candidate<T>* top_;
};

// As many packets to a multiprocessor as leave them enough registers.
template <class T>
constexpr int resident_for(int size) {
  const int in_float32 = size == 1 ? 32 : size <= 8 ? 24 : size <= 16 ? 20 : 16;
  return sizeof(T) == 4 ? in_float32 : size == 16 ? 16 : in_float32 - 8;
}

template <class T, int kSize, bool kRounds = false>
void nearest_in_packets(Context& context, const TreeView<T>& search, int k, NeighborOutput output,
                        std::int64_t* counts) {
  using Kernel = PacketNearest<T, kSize, kRounds>;
  note_route(kRounds       ? "nearest in packets, in rounds"
             : kSize == 1  ? "nearest in packets, top 1"
             : kSize == 8  ? "nearest in packets, top 8"
             : kSize == 16 ? "nearest in packets, top 16"
                           : "nearest in packets, top 32");
  for_each_packet<typename Kernel::Shared, resident_for<T>(kSize)>(
      context, "tree nearest in packets", search,
      [=] VOXNEAR_DEVICE(const Group& group, const PacketRange& range,
                         typename Kernel::Shared& shared) {
        Kernel(group, search, range, k, shared).run(output, counts);
      });
}

template <class T>
auto kernel_for(int k, bool excludes) {
  constexpr int kLongest = longest_shortlist(kDeviceKind);
  if (k > kLongest) return nearest_in_packets<T, kLongest, /*kRounds=*/true>;
  if constexpr (kLongest > 8) {
    if (k > 16) return nearest_in_packets<T, 32>;
    if (k > 8) return nearest_in_packets<T, 16>;
  }
  // The kernel for one neighbour skips `merge_batch`, which is where a query's own row is dropped.
  // So it cannot serve `exclude_self`.
  if (k == 1 && !excludes) return nearest_in_packets<T, 1>;
  return nearest_in_packets<T, 8>;
}

void nearest(Context& context, const Job& job, const Pass& pass) {
  const int k = static_cast<int>(pass.k);
  visit_dtype<float, double>(job.queries.dtype(), [&]<class T>(T) {
    kernel_for<T>(k, job.exclude_offset >= 0)(context, TreeView<T>(job), k, pass.output,
                                              pass.counts);
  });
}

const Implements registration(packet_nearest_op, nearest);

}  // namespace
}  // namespace voxnear::detail::search::tree
