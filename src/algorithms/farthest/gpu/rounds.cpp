// Farthest points of a large member on a GPU, hundreds of samples to a round, and still exactly.
//
// A round picks as *contenders* all points whose rank is above some bar, as low a bar as lets them
// fit in the block's registers. It samples among those alone while their best stays above the bar:
// ranks only fall, so no other point could have come next. Then it brings the other points up to
// date with all the round's samples at once. Points lie along the index's curve in leaves of 32,
// and a leaf is skipped unless a sample is nearer to its box than its farthest point was.
//
// The contenders gather around the deepest holes between the samples, and most holes give one
// sample. So rounds are few, and grow until the registers limit them.

#include "algorithms/farthest/gpu/chunks.h"
#include "core/checks.h"

namespace voxnear::detail::farthest {
namespace {

constexpr int kThreads = 512;
constexpr int kGroups = kThreads / Group::kLanes;
/// The most contenders in a round, and so the most samples. Each lane keeps a bit for its share of
/// the round's samples in one 32-bit word.
constexpr int kContenders = 32 * Group::kLanes;

/// Whether a sample can be nearer than `best` to a point in the box.
template <class T>
VOXNEAR_DEVICE inline bool may_lower(const Point<T>& sample, const Box<T>& box,
                                     const Rank<T>& best) {
  const T gap = search::gap_between(Metric::l2, box, {sample, sample});
  return bit_cast<typename Rank<T>::Bits>(gap) < best.s;
}

template <class T>
VOXNEAR_DEVICE inline Point<T> point_of_lane(const Group& group, const Point<T>& own, int lane) {
  return {{group.shuffle(own.axis[0], lane), group.shuffle(own.axis[1], lane),
           group.shuffle(own.axis[2], lane)}};
}

/// Counts ranks by their depth below the best, on a logarithmic scale with 16 bins to a doubling.
/// Ranks of the best's own s come first, by row, so that ties, however many, fall into many bins.
/// The best is alone in bin 0.
template <class T>
struct Depths {
  static constexpr int kRowBins = 32 * 16 + 2;
  /// It is odd, so that the lanes read different banks.
  static constexpr int kBinsPerLane = (kRowBins + 8 * sizeof(T) * 16) / Group::kLanes + 1;
  static constexpr int kBins = kBinsPerLane * Group::kLanes;

  VOXNEAR_DEVICE static int bin_of(const Rank<T>& rank, const Rank<T>& top) {
    const bool tied = rank.s == top.s;
    const float depth =
        tied ? static_cast<float>(rank.row - top.row)
             : static_cast<float>(top.s - maximum<typename Rank<T>::Bits>(rank.s, 0));
    const int bin = maximum((bit_cast<std::int32_t>(depth) >> 19) - 127 * 16 + 1, 0);
    return rank.s < 0 ? kBins : tied ? bin : kRowBins + bin;
  }

  /// How many bins together hold at most `kContenders`. It empties them all. Every thread calls it.
  VOXNEAR_DEVICE int bins_that_fit(const Block& block) {
    block.sync();
    if (block.group_index() == 0) {
      const Group group = block.group();
      int* own = counts + group.lane() * kBinsPerLane;
      int sum = 0;
      for (int i = 0; i < kBinsPerLane; ++i) sum += own[i];
      sum = group.inclusive_sum(sum) - sum;
      int fitting = 0;
      for (int i = 0; i < kBinsPerLane; ++i) {
        sum += own[i];
        own[i] = 0;
        fitting += sum <= kContenders ? 1 : 0;
      }
      fitting = group.sum(fitting);
      if (group.lane() == 0) answer = fitting;
    }
    block.sync();
    return answer;
  }

  int counts[kBins];
  int answer;
};

template <class T>
struct Shared {
  Election<T, kThreads> top;
  Election<T, kContendingThreads> bar;
  Election<T, kContendingThreads> election;
  Depths<T> depths;
  Point<T> samples[kContenders];
  std::uint32_t leaves[kContenders];     ///< that hold contenders
  std::uint32_t positions[kContenders];  ///< of the contenders
  int leaf_count;
  int contender_count;
  int next_chunk;
};

template <class T>
class Rounds {
 public:
  VOXNEAR_DEVICE Rounds(const Block& block, Shared<T>& shared, const Sampling& job,
                        const MemberSamples& member, Chunk<T>* chunks)
      : block_(block),
        group_(block.group()),
        shared_(shared),
        member_(member),
        dimension_(static_cast<int>(job.dimension)),
        points_(static_cast<const T*>(job.points) + member.begin * dimension_),
        chunks_(chunks + Chunk<T>::first_of(member.begin)),
        chunk_count_(Chunk<T>::count_of(member)) {}

  VOXNEAR_DEVICE void run() {
    for (int i = block_.thread(); i < Depths<T>::kBins; i += kThreads) shared_.depths.counts[i] = 0;
    Rank<T> own = Rank<T>::none();
    for (int i = block_.thread(); i < chunk_count_; i += kThreads) own.keep_better(chunks_[i].best);
    int taken = 0;
    for (;;) {
      if (block_.thread() == 0) shared_.leaf_count = shared_.contender_count = 0;
      const Rank<T> top = shared_.top.best(block_, own, 0);
      if (top.s < 0) break;
      const int before = taken;
      pick_contenders(top);
      taken = sample(taken);
      if (taken == member_.places) break;
      own = update(taken - before);
    }
  }

 private:
  /// Memory is far away and the block has few groups, so each keeps this many loads in flight.
  static constexpr int kLeavesAtOnce = 16 / sizeof(T);
  static constexpr int kRanksAtOnce = 8;

  /// Calls `use(i, bin)` with the depth of each lane's `rank_of(i)`, for each i below `count`.
  template <class RankOf, class Use>
  VOXNEAR_DEVICE void sweep(int count, const Rank<T>& top, RankOf rank_of, Use use) {
    for (int first = block_.group_index(); first < count; first += kRanksAtOnce * kGroups) {
      Rank<T> ranks[kRanksAtOnce];
      VOXNEAR_UNROLL
      for (int i = 0; i < kRanksAtOnce; ++i)
        ranks[i] = rank_of(minimum(first + i * kGroups, count - 1));
      VOXNEAR_UNROLL
      for (int i = 0; i < kRanksAtOnce; ++i) {
        if (first + i * kGroups < count) use(first + i * kGroups, Depths<T>::bin_of(ranks[i], top));
      }
    }
  }

  /// Counts the ranks in the first `bins` bins, keeps as many whole bins as fit in `list`, and
  /// appends `name_of(i) * kWidth + lane` for each rank in those. Returns the number of bins kept.
  template <class RankOf, class NameOf>
  VOXNEAR_DEVICE int list_best(int count, const Rank<T>& top, int bins, RankOf rank_of,
                               NameOf name_of, std::uint32_t* list, int* size) {
    sweep(count, top, rank_of, [&](int /*i*/, int bin) {
      if (bin < bins) atomic_add(shared_.depths.counts + bin, 1);
    });
    bins = minimum(bins, shared_.depths.bins_that_fit(block_));
    sweep(count, top, rank_of, [&](int i, int bin) {
      if (bin < bins) list[atomic_add(size, 1)] = name_of(i) * kWidth + group_.lane();
    });
    block_.sync();
    return bins;
  }

  /// The best points lie in the best leaves, so those are found first.
  VOXNEAR_DEVICE void pick_contenders(const Rank<T>& top) {
    const int lane = group_.lane();
    const int bins = list_best(
        chunk_count_, top, Depths<T>::kBins, [&](int i) { return chunks_[i].leaf_best[lane]; },
        [](int i) { return static_cast<std::uint32_t>(i); }, shared_.leaves, &shared_.leaf_count);
    list_best(
        shared_.leaf_count, top, bins,
        [&](int i) {
          return chunks_[shared_.leaves[i] / kWidth].rank(shared_.leaves[i] % kWidth, lane);
        },
        [&](int i) { return shared_.leaves[i]; }, shared_.positions, &shared_.contender_count);
  }

  /// Takes the round's samples, and returns the number of places then filled.
  VOXNEAR_DEVICE int sample(int before) {
    using All = Contenders<T, kContenders>;
    const int count = shared_.contender_count;
    const auto holds = [&](int slot) {
      return block_.thread() < All::kThreads && slot * All::kThreads + block_.thread() < count;
    };
    All contenders;
    std::uint32_t positions[All::kSlots];
    Rank<T> worst = ~Rank<T>{std::numeric_limits<typename Rank<T>::Bits>::max(), 0};
    VOXNEAR_UNROLL
    for (int slot = 0; slot < All::kSlots; ++slot) {
      const std::uint32_t at = positions[slot] =
          shared_.positions[holds(slot) ? slot * All::kThreads + block_.thread() : 0];
      const Rank<T> rank = chunks_[at / Chunk<T>::kPoints].rank(at / kWidth % kWidth, at % kWidth);
      contenders.point[slot] = Point<T>::load(points_, dimension_, rank.row);
      contenders.rank[slot] = holds(slot) ? rank : Rank<T>::none();
      worst.keep_better(~rank);
    }
    const int taken = contenders.sample(
        block_, shared_.election, count, points_, dimension_, member_, before,
        ~shared_.bar.best(block_, worst, 0),
        [&](int place, const Point<T>& point) { shared_.samples[place - before] = point; });
    VOXNEAR_UNROLL
    for (int slot = 0; slot < All::kSlots; ++slot) {
      if (!holds(slot) || contenders.rank[slot].s >= 0) continue;
      Chunk<T>& chunk = chunks_[positions[slot] / Chunk<T>::kPoints];
      const int leaf = positions[slot] / kWidth % kWidth;
      chunk.s[leaf][positions[slot] % kWidth] = -1;
      // Among duplicates s is 0, and the leaf would be skipped although it has lost a point.
      atomic_max(&chunk.leaf_best[leaf].s, 1);
      atomic_max(&chunk.best.s, 1);
    }
    if (block_.thread() == 0) shared_.next_chunk = kGroups;
    block_.sync();
    return taken;
  }

  /// Applies the round's samples to all points, and returns the best rank that this group saw.
  VOXNEAR_DEVICE Rank<T> update(int samples) {
    Rank<T> own = Rank<T>::none();
    for (int number = block_.group_index(); number < chunk_count_;) {
      own.keep_better(update_chunk(chunks_[number], samples));
      if (group_.lane() == 0) number = atomic_add(&shared_.next_chunk, 1);
      number = group_.shuffle(number, 0);
    }
    return own;
  }

  VOXNEAR_DEVICE Rank<T> update_chunk(Chunk<T>& chunk, int samples) {
    const int lane = group_.lane();
    const Box<T> box = chunk.box;
    const Rank<T> best = chunk.best;
    const Box<T> leaf_box = chunk.leaf_box[lane];
    Rank<T> leaf_best = chunk.leaf_best[lane];
    std::uint32_t near = 0;  // bit b stands for sample 32 b + lane
    for (int b = 0; b * kWidth + lane < samples; ++b) {
      near |= may_lower(shared_.samples[b * kWidth + lane], box, best) ? 1U << b : 0;
    }
    if (!group_.any(near != 0)) return best;

    // In each pass, the lanes that have a sample left offer one.
    for (std::uint32_t offers = 0; (offers = group_.ballot(near != 0)) != 0; near &= near - 1) {
      const Point<T> offer = shared_.samples[near != 0 ? lowest_bit(near) * kWidth + lane : 0];
      std::uint32_t wanted = 0;  // the offers that this lane's leaf must see
      for (; offers != 0; offers &= offers - 1) {
        const int from = lowest_bit(offers);
        wanted |=
            may_lower(point_of_lane(group_, offer, from), leaf_box, leaf_best) ? 1U << from : 0;
      }
      update_leaves(chunk, offer, wanted, leaf_best);
    }
    return chunk.store_best(group_, leaf_best);
  }

  VOXNEAR_DEVICE void update_leaves(Chunk<T>& chunk, const Point<T>& offer, std::uint32_t wanted,
                                    Rank<T>& leaf_best) {
    const int lane = group_.lane();
    for (std::uint32_t left = group_.ballot(wanted != 0); left != 0;) {
      Point<T> points[kLeavesAtOnce];
      Rank<T> ranks[kLeavesAtOnce];
      std::uint32_t coming = left;
      VOXNEAR_UNROLL
      for (int i = 0; i < kLeavesAtOnce; ++i, coming &= coming - 1) {
        const int leaf = lowest_bit(coming != 0 ? coming : left);
        points[i] = chunk.point(leaf, lane);
        ranks[i] = chunk.rank(leaf, lane);
      }
      VOXNEAR_UNROLL
      for (int i = 0; i < kLeavesAtOnce; ++i, left &= left - 1) {
        if (left == 0) break;
        const int leaf = lowest_bit(left);
        for (std::uint32_t from = group_.shuffle(wanted, leaf); from != 0; from &= from - 1) {
          ranks[i].approach(
              separation_between(points[i], point_of_lane(group_, offer, lowest_bit(from))));
        }
        chunk.s[leaf][lane] = ranks[i].s;
        const Rank<T> best = ranks[i].best_in(group_);
        if (lane == leaf) leaf_best = best;
      }
    }
  }

  const Block& block_;
  Group group_;
  Shared<T>& shared_;
  const MemberSamples& member_;
  int dimension_;
  const T* points_;
  Chunk<T>* chunks_;
  int chunk_count_;
};

template <class T>
void launch_rounds(Executor& executor, const Sampling job) {
  const Array<Chunk<T>> scratch = make_chunks<T>(executor, job);
  Chunk<T>* chunks = scratch.data();
  executor.for_each_block<kThreads, Shared<T>>(
      "sample in rounds", job.splits.members,
      [=] VOXNEAR_DEVICE(const Block& block, Shared<T>& shared) {
        const MemberSamples member = job.member(block.index());
        if (Chunk<T>::count_of(member) == 0) return;
        Rounds<T>(block, shared, job, member, chunks).run();
      });
}

}  // namespace

void sample_in_rounds(Executor& executor, const Sampling& job) {
  visit_dtype<float, double>(job.dtype, [&]<class T>(T) { launch_rounds<T>(executor, job); });
}

}  // namespace voxnear::detail::farthest
