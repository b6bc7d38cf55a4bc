// Farthest points on a GPU, for the members in which every point is measured for every sample.

#include "algorithms/farthest/gpu/block_sampler.h"
#include "core/checks.h"
#include "search/common/distance.h"

namespace voxnear::detail::farthest {
namespace {

/// A small member lies in its block's registers.
template <class T>
void sample_in_registers(Executor& executor, const Sampling job) {
  using All = Contenders<T, most_unboxed_points(kDeviceKind)>;
  constexpr int kThreads = All::kThreads;
  constexpr int kSlots = All::kSlots;
  using Shared = Election<T, kThreads>;
  executor.for_each_block<kThreads, Shared>(
      "sample in registers", job.splits.members,
      [=] VOXNEAR_DEVICE(const Block& block, Shared& election) {
        const MemberSamples member = job.member(block.index());
        if (member.rows > kThreads * kSlots) return;
        const auto dimension = static_cast<int>(job.dimension);
        const T* points = static_cast<const T*>(job.points) + member.begin * dimension;
        All all;
        VOXNEAR_UNROLL
        for (int slot = 0; slot < kSlots; ++slot) {
          const int row = slot * kThreads + block.thread();
          all.point[slot] =
              row < member.rows ? Point<T>::load(points, dimension, row) : Point<T>::nowhere();
          all.rank[slot] = Rank<T>::at_first(member, row, all.point[slot].finite());
        }
        all.sample(block, election, static_cast<int>(member.rows), points, dimension, member, 0,
                   {0, kNoRow}, [](int /*place*/, const Point<T>& /*sample*/) {});
      });
}

/// Any dimension and metric, with the points and their s in memory.
template <class T>
void sample_in_memory(Executor& executor, const Sampling job) {
  constexpr int kThreads = 512;
  using Shared = Election<T, kThreads>;
  const auto scratch = executor.context().allocate<typename Rank<T>::Bits>(job.splits.rows);
  auto* all_s = scratch.data();
  executor.for_each_block<kThreads, Shared>(
      "sample in memory", job.splits.members,
      [=] VOXNEAR_DEVICE(const Block& block, Shared& election) {
        const MemberSamples member = job.member(block.index());
        const std::int64_t d = job.dimension;
        const T* points = static_cast<const T*>(job.points) + member.begin * d;
        auto* s = all_s + member.begin;
        Rank<T> best = Rank<T>::none();
        for (int taken = 0; taken < member.places; ++taken) {
          Rank<T> own = Rank<T>::none();
          for (std::uint32_t row = block.thread(); row < member.rows; row += kThreads) {
            const T* point = points + row * d;
            Rank<T> rank = taken == 0 ? Rank<T>::at_first(member, row, row_is_finite(point, d))
                                      : Rank<T>{row == best.row ? -1 : s[row], row};
            if (taken > 0) rank.approach(separation(job.metric, point, points + best.row * d, d));
            s[row] = rank.s;
            own.keep_better(rank);
          }
          best = election.best(block, own, taken);
          if (best.s < 0) break;
          if (block.thread() == 0) member.put(taken, best.row);
        }
      });
}

void sample_farthest(Context& context, const Sampling& job) {
  Executor executor(context);
  const bool boxes = suits_boxes(job.metric, job.dimension);
  visit_dtype<float, double>(job.dtype, [&]<class T>(T) {
    boxes ? sample_in_registers<T>(executor, job) : sample_in_memory<T>(executor, job);
  });
  if (boxes && job.largest_member > most_unboxed_points(kDeviceKind))
    sample_in_rounds(executor, job);
}

const Implements registration(sample_farthest_op, sample_farthest);

}  // namespace
}  // namespace voxnear::detail::farthest
