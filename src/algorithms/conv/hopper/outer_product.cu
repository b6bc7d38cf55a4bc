// The wgmma engine's weight gradient.
//
// Each tile that has one of the task's taps passes through a ring of stages in shared memory. A few
// warps take turns to copy the rows of a tile's pairs there, and the other warpgroups read them
// transposed. The L2 cache's bandwidth bounds this. So where the registers hold the sums of three
// neighbouring taps, a block takes those together, and reads a gradient's row once for all three.

#include "algorithms/conv/hopper/instructions.h"

namespace voxnear::detail::conv {
namespace {

/// A block sums `kTaps` taps of `kInPanels` input panels by `kPatches` output patches. The
/// warpgroups that multiply have one input panel each, or one tap each if there is one panel.
template <class T, int kTaps, int kInPanels, int kPatches, int kFillingWarps>
struct BlockOuterProduct {
  static constexpr OuterBlock kBlock{kInPanels * kPanel, kPatches * kPatch, kTaps};
  static constexpr int kWarpgroups = kInPanels > 1 ? kInPanels : kTaps;
  static constexpr int kMultiplyingWarps = 4 * kWarpgroups;
  static constexpr int kThreads = (kMultiplyingWarps + kFillingWarps) * Group::kLanes;
  static constexpr int kPanelsEach = kTaps * kInPanels / kWarpgroups;

  // A stage has the panels of a tile's features, tap after tap, and then those of its gradient.
  static constexpr int kPanelBytes = kTileSlots * kPanelRowBytes;
  static constexpr int kGradientPanel = kTaps * kInPanels;
  static constexpr int kStageBytes = (kGradientPanel + kBlock.outs / kPanel) * kPanelBytes;
  using Ring = RingPosition<kStagesBytes / kStageBytes, kStageBytes>;
  static_assert(kFillingWarps <= kStagesBytes / kStageBytes);  // or a parity could be ambiguous
  static constexpr int kArrivals = Group::kLanes + 1;          // a warp's copies, and its note
  /// A stage's note has a bit for each tap that its tile has. After the last tile, each filling
  /// warp sends one stage with this note.
  static constexpr std::uint32_t kEnd = 1U << kTaps;
  static constexpr std::uint32_t kAllTaps = kEnd - 1;

  struct Shared {
    std::byte bytes[Ring::kBytes];
    std::uint64_t verdict;  ///< a barrier, after which `spoiled` is known
    std::uint32_t spoiled;
  };

  __device__ void operator()(const Block& block, Shared& shared) const {
    // Three warpgroups have 168 registers a thread, which is too few for the largest sums.
    constexpr bool kTradesRegisters = 16 * kPatches * kPanelsEach > 128;
    Ring ring{first_panel(&shared)};
    const Barrier verdict{shared_address(&shared.verdict)};
    if (block.thread() == 0) {
      shared.spoiled = 0;
      verdict.init(kMultiplyingWarps * Group::kLanes);
      ring.init(kArrivals, kMultiplyingWarps);
    }
    const OuterTask task = view.task(block.index());
    block.sync();
    const int warp = block.group().shuffle(block.group_index(), 0);  // now known to be uniform
    if (warp < kMultiplyingWarps) {
      if constexpr (kTradesRegisters) take_registers<224>();
      in_passes(shared, [&](std::uint32_t taps) {
        const bool finite = multiply(task, taps, ring, warp);
        if (kTaps == 1 || taps != kAllTaps) return;
        if (!finite) atomic_or(&shared.spoiled, 1U);
        verdict.arrive();
      });
    } else {
      if constexpr (kTradesRegisters) keep_registers<56>();
      int turn = warp - kMultiplyingWarps;
      ring.index = turn;
      in_passes(shared, [&](std::uint32_t taps) { turn = fill(task, taps, ring, turn); });
    }
  }

  /// Calls `pass(taps)` for all the taps. A shared row of the gradient meets zeros at the taps that
  /// it lacks, and would spoil those with an infinity or a NaN. So if any sum is then not finite,
  /// each tap is summed again alone.
  template <class Pass>
  __device__ static void in_passes(Shared& shared, Pass pass) {
#pragma unroll 1
    for (int alone = -1; alone < kTaps; ++alone) {
      pass(alone < 0 ? kAllTaps : 1U << alone);
      if (kTaps == 1) return;
      Barrier{shared_address(&shared.verdict)}.wait(0);
      if (!Group().any(atomic_load(&shared.spoiled) != 0)) return;
    }
  }

  /// A tile's rows, with a slot in each lane.
  struct Pairs {
    std::uint32_t taps = kEnd;
    std::int32_t sources[kTaps];
    std::int32_t target;
  };

  /// The warp's first stage comes after `turn` others. Returns that number for the next pass.
  __device__ int fill(const OuterTask& task, std::uint32_t taps, Ring& ring, int turn) const {
    TilesWithTaps<kTaps, kFillingWarps> tiles(view.map, view.parts, task, Group());
    tiles.set_turn(turn);
    const auto look_up = [&] {
      Pairs pairs{};
      const int tile = tiles.next(view.map);
      if (tile < 0) return pairs;
      pairs.taps = tiles.taps() & taps;
      pairs.target = __ldg(view.map.targets_of(tile) + Group().lane());
      VOXNEAR_UNROLL
      for (int i = 0; i < kTaps; ++i) {
        const std::int32_t* sources = view.map.sources_of(tile, task.tap + i);
        pairs.sources[i] = (pairs.taps >> i & 1) != 0 ? __ldg(sources + Group().lane()) : -1;
      }
      return pairs;
    };
    for (Pairs next = look_up(), pairs{0}; pairs.taps != kEnd;) {
      pairs = next;
      next = look_up();  // a turn ahead
      ring.free().wait(ring.parity ^ 1);
      bool paired = false;
      VOXNEAR_UNROLL
      for (int i = 0; i < kTaps; ++i) {
        if ((pairs.taps >> i & 1) == 0) continue;
        paired |= pairs.sources[i] >= 0;
        copy_rows<kInPanels>(ring.stage() + i * kInPanels * kPanelBytes, view.sources, view.ins,
                             task.first_in, pairs.sources[i]);
      }
      copy_rows<kPatches * kPatch / kPanel>(ring.stage() + kGradientPanel * kPanelBytes,
                                            view.targets, view.outs, task.first_out,
                                            paired ? pairs.target : -1);
      ring.full().arrive_after_copies();
      if (Group().lane() == 0) {
        ring.write_note(pairs.taps);
        ring.full().arrive();
      }
      VOXNEAR_UNROLL
      for (int i = 0; i < kFillingWarps; ++i) ring.advance();
    }
    wait_for_copies();
    return tiles.turn();
  }

  /// Copies each lane's row, or zeros for -1, from channel `first` on. Eight lanes copy a row.
  template <int kPanels>
  __device__ static void copy_rows(std::uint32_t to, const T* rows, int width, int first,
                                   std::int32_t own_row) {
    const int first_slot = Group().lane() / 8 * 8;
    const int vector = Group().lane() % 8;
    const int channel = first + 8 * vector;
    // This is `place_in_panel`, in a form that keeps no register for each row.
    const std::uint32_t unswizzled = to + first_slot * kPanelRowBytes + 16 * vector;
    VOXNEAR_UNROLL
    for (int i = 0; i < 8; ++i) {
      const std::int32_t row = __shfl_sync(~0U, own_row, i, /*width=*/8);
      const T* from = row_at(rows + channel, width, row);
      VOXNEAR_UNROLL
      for (int panel = 0; panel < kPanels; ++panel) {
        // Past the width, a stage keeps what it held. That reaches only sums that are dropped.
        if (channel + panel * kPanel >= width) continue;
        copy_of_row((unswizzled ^ 16 * i) + i * kPanelRowBytes + panel * kPanelBytes,
                    from + panel * kPanel, row);
      }
    }
  }

  /// Returns whether this thread's sums are finite.
  __device__ bool multiply(const OuterTask& task, std::uint32_t taps, Ring& ring, int warp) const {
    const auto panel_of = [&](int i) { return i * kWarpgroups + warp / 4; };
    PatchSums sums[kPanelsEach][kPatches] = {};
    // A stage is freed one step late, so that its products run while the next one is made ready.
    Barrier held{0};
    const auto free_held = [&] {
      wgmma_wait<0>();
      if (Group().lane() == 0 && held.address != 0) held.arrive();
    };
    for (int ends = 0; ends < kFillingWarps; held = ring.free(), ring.advance()) {
      ring.full().wait(ring.parity);
      const std::uint32_t note = Group().shuffle(Group().lane() == 0 ? ring.note() : 0, 0);
      ends += note == kEnd ? 1 : 0;
      publish_shared();
      free_held();
      VOXNEAR_UNROLL
      for (int i = 0; i < kPanelsEach; ++i) {
        if ((note >> panel_of(i) / kInPanels & 1) == 0) continue;
        wgmma_fence();
        VOXNEAR_UNROLL
        for (int row = 0; row < kTileSlots; row += 16) {
          const auto rows_of = [&](int panel) {
            return describe(ring.stage() + panel * kPanelBytes + row * kPanelRowBytes, kPanelBytes,
                            kSwizzleBytes, true);
          };
          wgmma_outer<T>(sums[i], rows_of(panel_of(i)), rows_of(kGradientPanel));
        }
        wgmma_commit();
      }
    }
    free_held();

    bool finite = true;
    VOXNEAR_UNROLL
    for (int i = 0; i < kPanelsEach; ++i) {
      pin(sums[i]);
      const int tap = panel_of(i) / kInPanels;
      if (task.tap + tap >= view.map.taps || (taps >> tap & 1) == 0) continue;
      finite &= write(sums[i], {task.part, task.tap + tap,
                                task.first_in + panel_of(i) % kInPanels * kPanel + warp % 4 * 16,
                                task.first_out});
    }
    return finite;
  }

  /// Writes a warp's sums, which are for 16 input channels. Returns whether this lane's are finite.
  __device__ bool write(const PatchSums (&sums)[kPatches], const OuterTask& task) const {
    const int lane = Group().lane();
    bool finite = true;
    VOXNEAR_UNROLL
    for (int half = 0; half < 2; ++half) {
      const int in = task.first_in + half * 8 + lane / 4;
      float* row = view.sums_of(task, in);
      VOXNEAR_UNROLL
      for (int group = 0; group < 4 * kPatches; ++group) {
        const int out = task.first_out + group * 8 + lane % 4 * 2;
        const float* pair = sums[group / 4].at + group % 4 * 4 + 2 * half;
        if (in >= view.ins || out >= view.outs) continue;
        *reinterpret_cast<float2*>(row + out) = {pair[0], pair[1]};
        finite &= isfinite(pair[0] + pair[1]);
      }
    }
    return finite;
  }

  OuterView<T> view;
};

template <class T, int kTaps, int kInPanels, int kPatches, int kFillingWarps>
AnyArray launch(Context& context, const OuterProduct& product) {
  using Kernel = BlockOuterProduct<T, kTaps, kInPanels, kPatches, kFillingWarps>;
  // A large map has several waves of blocks. Each block has enough tiles to outweigh writing its
  // sums, but fewer where that gives a small map one full wave.
  constexpr std::int64_t kWantedBlocks = 2048 / kTaps;
  constexpr std::int64_t kWave = 120;
  const std::int64_t tasks = OuterView<T>(product, Kernel::kBlock, 1, 1).tasks_of_part();
  const auto fewest_tiles = std::clamp<std::int64_t>(product.map.tiles * tasks / kWave, 40, 128);
  OuterView<T> view(product, Kernel::kBlock, kWantedBlocks, fewest_tiles);
  AnyArray sums = view.allocate_sums(context);
  Executor(context).for_each_block<Kernel::kThreads, typename Kernel::Shared>(
      "weight gradient", view.tasks(), Kernel{view});
  return sums;
}

AnyArray multiply_outer(Context& context, const OuterProduct& product) {
  const std::int64_t outs = product.targets.shape()[1];
  const std::int64_t narrower = std::min(product.sources.shape()[1], outs);
  if (narrower <= kPatch) {  // half of each panel would be empty
    return ops_of(Engine::mma).multiply_outer(context, product);
  }
  return visit_half(product.sources.dtype(), [&]<class T>(T) {
    if (narrower <= kPanel) return launch<T, 3, 1, 2, 8>(context, product);
    const bool wide = ceil_div(outs, 128) % 2 == 0;
    return (wide ? launch<T, 1, 2, 8, 4> : launch<T, 3, 2, 4, 4>)(context, product);
  });
}

const Implements registration(ops_of(Engine::wgmma).multiply_outer, multiply_outer);

}  // namespace
}  // namespace voxnear::detail::conv
