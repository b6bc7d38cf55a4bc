// The wgmma engine's weight gradient. A block sums 128 input channels by `kPatches` output patches.
//
// Each tile that has the task's tap passes through a ring of stages in shared memory. A few warps
// take turns to copy both rows of a tile's 32 pairs there. Two warpgroups read them transposed,
// each for half of the input channels.

#include "algorithms/conv/hopper/instructions.h"

namespace voxnear::detail::conv {
namespace {

template <class T, int kPatches>
struct BlockOuterProduct {
  static constexpr int kIns = 128;
  static constexpr int kOuts = kPatches * kPatch;
  static constexpr int kResident = kPatches <= 4 ? 2 : 1;
  static constexpr int kFillingWarps = 4 / kResident;
  static constexpr int kThreads = 2 * kWarpgroupThreads + kFillingWarps * Group::kLanes;

  // A stage has two panels of a tile's features, and then those of its gradient.
  static constexpr int kPanelBytes = kTileSlots * kPanelRowBytes;
  static constexpr int kStageBytes = (kIns + kOuts) / kPanel * kPanelBytes;
  using Ring = RingPosition<(220 << 10) / kResident / kStageBytes, kStageBytes>;

  struct Shared {
    std::byte bytes[Ring::kBytes];
  };

  __device__ void operator()(const Block& block, Shared& shared) const {
    const Ring ring{first_panel(&shared)};
    if (block.thread() == 0) ring.init(Group::kLanes, 8);
    const OuterTask task = view.task(block.index());
    const TilesWithTap tiles(view.map, view.parts, task, 0, 1);
    block.sync();
    const int warp = block.group().shuffle(block.group_index(), 0);  // now known to be uniform
    if (warp < 8) {
      multiply(task, tiles, ring, warp);
    } else {
      fill(task, tiles, ring, warp - 8);
    }
  }

  /// Eight lanes copy a row, and have eight adjacent slots. Their rows are read a turn ahead.
  __device__ void fill(const OuterTask& task, TilesWithTap tiles, Ring ring, int warp) const {
    const int first_slot = Group().lane() / 8 * 8;
    const int vector = Group().lane() % 8;
    Rows<8> next_sources{};
    Rows<8> next_targets{};
    const auto look_up = [&](int skipped) {
      int tile = tiles.next(view.map);
      for (int i = 0; i < skipped; ++i) tile = tiles.next(view.map);
      if (tile < 0) return false;
      next_sources.load(view.map.sources_of(tile, task.tap) + first_slot);
      next_targets.load(view.map.targets_of(tile) + first_slot);
      return true;
    };
    ring.index = warp;
    for (bool more = look_up(warp); more;) {
      const Rows<8> sources = next_sources;
      const Rows<8> targets = next_targets;
      more = look_up(kFillingWarps - 1);
      ring.free().wait(ring.parity ^ 1);
      VOXNEAR_UNROLL
      for (int i = 0; i < 8; ++i) {
        std::uint32_t to = ring.stage() + first_slot * kPanelRowBytes + place_in_panel(i, vector);
        const auto copy_row = [&](const T* rows, int width, std::int32_t row, int first,
                                  int count) {
          const T* from = row_at(rows + first, width, row);
          VOXNEAR_UNROLL
          for (int channel = 0; channel < count; channel += kPanel, to += kPanelBytes) {
            // Past the width, a stage keeps what it held. That reaches only sums that are dropped.
            if (first + channel < width) copy_if(to, from + channel, sources.at[i] >= 0);
          }
        };
        copy_row(view.sources, view.ins, sources.at[i], task.first_in + 8 * vector, kIns);
        copy_row(view.targets, view.outs, targets.at[i], task.first_out + 8 * vector, kOuts);
      }
      ring.full().arrive_after_copies();
      VOXNEAR_UNROLL
      for (int i = 0; i < kFillingWarps; ++i) ring.advance();
    }
    wait_for_copies();
  }

  __device__ void multiply(const OuterTask& task, TilesWithTap tiles, Ring ring, int warp) const {
    PatchSums sums[kPatches] = {};
    for (; tiles.next(view.map) >= 0; ring.advance()) {
      ring.full().wait(ring.parity);
      publish_shared();
      wgmma_fence();
      VOXNEAR_UNROLL
      for (int row = 0; row < kTileSlots; row += 16) {
        const auto panels = [&](int first) {
          return describe(ring.stage() + first * kPanelBytes + row * kPanelRowBytes, kPanelBytes,
                          kSwizzleBytes, true);
        };
        wgmma_outer<T>(sums, panels(warp / 4), panels(kIns / kPanel));
      }
      wgmma_commit();
      wgmma_wait<0>();
      if (Group().lane() == 0) ring.free().arrive();
    }
    pin(sums);

    const int lane = Group().lane();
    VOXNEAR_UNROLL
    for (int half = 0; half < 2; ++half) {
      const int in = task.first_in + warp * 16 + half * 8 + lane / 4;
      float* row = view.sums_of(task, in);
      VOXNEAR_UNROLL
      for (int group = 0; group < 4 * kPatches; ++group) {
        const int out = task.first_out + group * 8 + lane % 4 * 2;
        const float* pair = sums[group / 4].at + group % 4 * 4 + 2 * half;
        if (in < view.ins && out < view.outs)
          *reinterpret_cast<float2*>(row + out) = {pair[0], pair[1]};
      }
    }
  }

  OuterView<T> view;
};

template <class T, int kPatches>
AnyArray launch(Context& context, const OuterProduct& product) {
  using Kernel = BlockOuterProduct<T, kPatches>;
  // Several waves of blocks, each with enough pairs to outweigh writing its sums.
  constexpr std::int64_t kWantedBlocks = 2048;
  constexpr std::int64_t kFewestTiles = kPatches <= 4 ? 64 : 96;
  OuterView<T> view(product, Kernel::kIns, Kernel::kOuts, kWantedBlocks, kFewestTiles);
  AnyArray sums = view.allocate_sums(context);
  Executor(context).for_each_block<Kernel::kThreads, typename Kernel::Shared, Kernel::kResident>(
      "weight gradient", view.tasks(), Kernel{view});
  return sums;
}

AnyArray multiply_outer(Context& context, const OuterProduct& product) {
  const std::int64_t outs = product.targets.shape()[1];
  if (std::min(product.sources.shape()[1], outs) <= kPanel) {  // most of a block would be padding
    return ops_of(Engine::mma).multiply_outer(context, product);
  }
  const bool wide = ceil_div(outs, 128) % 2 == 0;
  return visit_half(product.sources.dtype(), [&]<class T>(T) {
    return (wide ? launch<T, 8> : launch<T, 4>)(context, product);
  });
}

const Implements registration(ops_of(Engine::wgmma).multiply_outer, multiply_outer);

}  // namespace
}  // namespace voxnear::detail::conv
