// Turns each point's candidates into its pairs, with one warp for each point.

#include "algorithms/periodic/kernels/pairs.h"

#include "core/checks.h"
#include "primitives/kernels/sorting_networks.h"

namespace voxnear::detail::periodic {
namespace {

// A row of up to this many is put in order by ranking, and a longer one by a sorting network.
constexpr int kLongestRanked = 256;

// Candidates that a lane ranks at once.
constexpr int kRankedAtOnce = 2;

struct RankRoom {
  std::int32_t given[kLongestRanked];
  std::int32_t sorted[kLongestRanked];
};

/// Puts distinct numbers in order. Each one's place is the count of lower ones, which takes no
/// branches and no exchanges.
[[maybe_unused]] VOXNEAR_DEVICE void sort_by_rank(const Group& group, const std::int32_t* numbers,
                                                  int count, RankRoom& room) {
  constexpr int kStep = kRankedAtOnce * Group::kLanes;
  static_assert(kLongestRanked % kStep == 0);
  const int padded = (count + kStep - 1) / kStep * kStep;
  for (int i = group.lane(); i < padded; i += Group::kLanes) {
    room.given[i] = i < count ? numbers[i] : 0;
  }
  group.sync();
  for (int first = group.lane(); first < count; first += kStep) {
    int ranks[kRankedAtOnce] = {};
    const std::int32_t* own = room.given + first;
    for (int other = 0; other < count; ++other) {
      const std::int32_t number = room.given[other];
      for (int i = 0; i < kRankedAtOnce; ++i) ranks[i] += number < own[i * Group::kLanes];
    }
    for (int i = 0; i < kRankedAtOnce; ++i) {
      if (first + i * Group::kLanes < count) room.sorted[ranks[i]] = own[i * Group::kLanes];
    }
  }
  group.sync();
}

/// Moves each row's pairs to its front, and counts them.
template <class T>
void keep_pairs(Context& context, Rows<T> rows, T radius, bool half, std::int32_t* counts) {
  constexpr int kResident = 12;  // the kernel mostly waits for memory
  Executor(context).for_each_group<NoShared, kResident>(
      "keep pairs", rows.splits.rows, [=] VOXNEAR_DEVICE(const Group& group, std::int64_t row) {
        const Viewpoint<T> from = rows.viewpoint(row);
        const std::int64_t begin = rows.starts[row];
        const std::int64_t end = rows.starts[row + 1];
        int count = 0;
        for (std::int64_t at = begin + group.lane(); at - group.lane() < end; at += Group::kLanes) {
          const std::int32_t image = at < end ? rows.candidates[at] : from.center.self;
          const T s = at < end ? rows.s[at] : 0;
          const bool keep =
              (half ? image > from.center.self : image != from.center.self) &&
              (s < from.center.surely_within || from.distance_to(rows.images[image]) <= radius);
          const std::uint32_t kept = group.ballot(keep);
          group.sync();
          if (keep)
            rows.candidates[begin + count + popcount(kept & ((1U << group.lane()) - 1))] = image;
          count += popcount(kept);
        }
        if (group.lane() == 0) counts[row] = count;
      });
}

template <class T>
void write_pairs_on_gpu(Context& context, Rows<T> rows, const std::int64_t* firsts,
                        const PeriodicPairs& out) {
  const bool wide = out.pairs.dtype() == DType::int64;
  void* pairs = out.pairs.mutable_data();
  auto* shifts = reinterpret_cast<Shift*>(out.shifts.data());
  T* distances = out.distances.as<T>().data();
  Executor(context).for_each_group<RankRoom>(
      "write pairs", rows.splits.rows,
      [=] VOXNEAR_DEVICE(const Group& group, std::int64_t row, RankRoom& room) {
        const Viewpoint<T> from = rows.viewpoint(row);
        std::int32_t* kept = rows.candidates + rows.starts[row];
        const std::int64_t first = firsts[row];
        const auto count = static_cast<int>(firsts[row + 1] - first);
        if (count <= kLongestRanked) {
          // The images lie all over memory, and are fetched while the row is sorted.
          for (int i = group.lane(); i < count; i += Group::kLanes) prefetch(rows.images + kept[i]);
          sort_by_rank(group, kept, count, room);
        } else {
          sort_by_group(group, count, [&](std::uint32_t i, std::uint32_t j) {
            const std::int32_t low = minimum(kept[i], kept[j]);
            kept[j] = maximum(kept[i], kept[j]);
            kept[i] = low;
          });
        }
        const std::int32_t* sorted = count <= kLongestRanked ? room.sorted : kept;
        for (int i = group.lane(); i < count; i += Group::kLanes) {
          const Image<T> image = rows.images[sorted[i]];
          const std::int64_t at = first + i;
          if (wide) {
            static_cast<Pair<std::int64_t>*>(pairs)[at] = {row, image.row};
          } else {
            static_cast<Pair<std::int32_t>*>(pairs)[at] = {static_cast<std::int32_t>(row),
                                                           image.row};
          }
          shifts[at] = from.shift_to(image);
          distances[at] = from.distance_to(image);
        }
      });
}

template <class T>
PeriodicPairs typed_pairs(Context& context, const System& system, const Images& images,
                          const RadiusResult& candidates) {
  const Rows<T> rows{system.points.data_as<T>(),
                     system.splits.view(),
                     system.lattices,
                     reinterpret_cast<const Image<T>*>(images.sources.data()),
                     reinterpret_cast<const Center<T>*>(images.centers.data()),
                     candidates.row_splits.data(),
                     candidates.indices.as<std::int32_t>().data(),
                     candidates.distances.data_as<T>()};
  const std::int64_t count = system.splits.rows;
  const auto counts = context.allocate<std::int32_t>(count);
  keep_pairs(context, rows, static_cast<T>(system.radius), system.half, counts.data());
  const auto firsts = context.allocate<std::int64_t>(count + 1);
  Executor(context).exclusive_scan(counts.data(), firsts.data(), count);
  const std::int64_t total = context.read(firsts.data() + count);

  PeriodicPairs out{context.allocate(system.index_dtype, {total, 2}),
                    context.allocate<std::int32_t>({total, 3}), context.allocate<T>(total)};
  if constexpr (Executor::kIsGpu) {
    write_pairs_on_gpu(context, rows, firsts.data(), out);
  } else {
    write_pairs_on_cpu(rows, firsts.data(), out);
  }
  return out;
}

PeriodicPairs make_pairs(Context& context, const System& system, const Images& images,
                         const RadiusResult& candidates) {
  return visit_dtype<float, double>(system.points.dtype(), [&]<class T>(T) {
    return typed_pairs<T>(context, system, images, candidates);
  });
}

const Implements registration(make_pairs_op, make_pairs);

}  // namespace
}  // namespace voxnear::detail::periodic
