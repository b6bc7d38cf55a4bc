// The wgmma engine's product. A block stays on its multiprocessor, and takes one *band* of rows
// after another for one block of columns. A band is two or four *groups* of 64 rows. The plan puts
// the bands with most taps first, so they are dealt back and forth, which evens out the shares.
//
// The work is a stream of steps, each one panel of one tap of one band, and passes through a ring
// of stages in shared memory. One warpgroup fills the stages, and runs ahead across the ends of
// taps and bands. Two others multiply, each for half of the band. Both skip a group that lacks the
// tap.

#include "algorithms/conv/hopper/instructions.h"

namespace voxnear::detail::conv {
namespace {

constexpr int kGroupRows = 64;
constexpr int kMatrixBytes = 128;

/// A patch as the 8 by 8 matrices that wgmma reads: `[group of columns, 8 channels, column,
/// channel]`. Output channels are dealt to the columns so that lane t ends up with 8t up to 8t + 8.
struct MatrixPatch {
  __device__ static int place(int in, int out) {
    return ((out % 8 / 2 * 4 + in / 8) * 8 + out / 8 * 2 + out % 2) * 8 + in % 8;
  }
};

/// A tap of a band.
struct BandTap {
  int band = -1;  ///< -1 after the block's last
  int tap = 0;
  std::uint32_t tiles = 0;  ///< a bit for each of the band's tiles that has it
  bool last = false;

  [[nodiscard]] __device__ bool group_has(int group) const { return (tiles >> 2 * group & 3) != 0; }
};

/// The taps of a block's bands, in turn. A whole warp calls it. Lane i holds the mask of tile i,
/// and reads the next one ahead of its use.
template <int kTiles>
class BandTaps {
 public:
  __device__ BandTaps(const MapView& map, int first_band, int bands_at_once)
      : band_(first_band),
        next_band_(2 * bands_at_once - 1 - first_band),
        two_rounds_(2 * bands_at_once),
        ahead_(mask_of(map, first_band, 0)) {}

  __device__ BandTap next(const MapView& map) {
    if (left_ == 0) {
      if (band_ * kTiles >= map.tiles) return {};
      if (++word_ == map.words) {
        word_ = 0;
        const int after_next = band_ + two_rounds_;
        band_ = next_band_;
        next_band_ = after_next;
      }
      if (band_ * kTiles >= map.tiles) return {};
      own_ = ahead_;
      left_ = max(1U, Group().bit_or(own_));  // a band with no taps must still write its bias
      ahead_ = word_ + 1 < map.words ? mask_of(map, band_, word_ + 1) : mask_of(map, next_band_, 0);
    }
    const int bit = lowest_bit(left_);
    left_ &= left_ - 1;
    return {band_, 32 * word_ + bit, Group().ballot((own_ >> bit & 1) != 0),
            left_ == 0 && word_ + 1 == map.words};
  }

 private:
  __device__ static std::uint32_t mask_of(const MapView& map, int band, int word) {
    const std::int64_t tile = band * kTiles + Group().lane();
    return Group().lane() < kTiles && tile < map.tiles ? __ldg(map.masks + tile * map.words + word)
                                                       : 0;
  }

  int band_;
  int next_band_;
  int two_rounds_;
  int word_ = -1;
  std::uint32_t left_ = 0;
  std::uint32_t own_ = 0;
  std::uint32_t ahead_;
};

/// Each of the two warpgroups that multiply has `kGroupsEach` groups, of `kPatches` patches.
template <class T, int kGroupsEach, int kPatches>
struct BandProduct {
  static constexpr int kThreads = 3 * kWarpgroupThreads;
  static constexpr int kRows = 2 * kGroupsEach * kGroupRows;
  static constexpr int kTiles = kRows / kTileSlots;
  static constexpr int kFeatureBytes = kRows * kPanelRowBytes;
  static constexpr int kWeightBytes = kPatches * sizeof(Patch<T>);  // for half a panel
  static constexpr int kStageBytes = kFeatureBytes + 2 * kWeightBytes;
  using Ring = RingPosition<std::min(8, kStagesBytes / kStageBytes), kStageBytes>;

  struct Shared {
    std::byte bytes[Ring::kBytes];
  };

  __device__ void operator()(const Block& block, Shared& shared) const {
    const Ring ring{first_panel(&shared)};
    if (block.thread() == 0) ring.init(kWarpgroupThreads, 8);
    // The blocks of one band run side by side, and find its rows in the cache.
    const int column_blocks = view.weight.out_patches / kPatches;
    const auto index = static_cast<int>(block.index());
    const BandTaps<kTiles> taps(view.map, index / column_blocks, bands_at_once);
    const int first_patch = index % column_blocks * kPatches;
    block.sync();
    const int warp = block.group().shuffle(block.group_index(), 0);  // now known to be uniform
    if (warp < 8) {
      multiply(taps, ring, first_patch, warp);
    } else {
      fill(taps, ring, first_patch, warp - 8);
    }
  }

  /// Eight lanes copy a row, and have `kEach` adjacent slots.
  __device__ void fill(BandTaps<kTiles> taps, Ring ring, int first_patch, int warp) const {
    constexpr int kEach = kRows / 16;
    const MapView& map = view.map;
    const int lane = Group().lane();
    const int vector = lane % 8;
    const int first_slot = (4 * warp + lane / 8) * kEach;
    const int group = warp * 4 * kEach / kGroupRows;
    struct Turn {
      BandTap tap;
      Rows<kEach> rows;
    };
    const auto look_up = [&](Turn& turn) {
      turn.tap = taps.next(map);
      if (turn.tap.band < 0 || !turn.tap.group_has(group)) return;
      const int tile = turn.tap.band * kTiles + first_slot / kTileSlots;
      turn.rows.load(map.sources_of(tile, turn.tap.tap) + first_slot % kTileSlots);
    };
    const auto prefetch_band = [&](int band) {
      for (int tile = band * kTiles + warp; tile < min(band * kTiles + kTiles, int(map.tiles));
           tile += 4) {
        for (int tap = lane; tap < map.taps; tap += Group::kLanes)
          prefetch(map.sources_of(tile, tap));
        if (lane == 0) prefetch(map.targets_of(tile));
      }
    };

    const auto copy = [&](Turn& turn) {
      const BandTap& tap = turn.tap;
      const Rows<kEach>& rows = turn.rows;
      if (tap.last) prefetch_band(tap.band + 2 * bands_at_once);
      for (int in = 0; in < view.ins; in += kPanel, ring.advance()) {
        const bool whole = in + kPatch < view.ins;
        ring.free().wait(ring.parity ^ 1);
        if (warp == 0 && lane < (whole ? 2 : 1)) {
          ring.full().expect_copy(ring.stage() + kFeatureBytes + lane * kWeightBytes,
                                  view.weight.patch(tap.tap, in / kPatch + lane, first_patch),
                                  kWeightBytes);
        }
        __syncwarp();
        if (tap.group_has(group) && (whole || vector < 4)) {
          const int channel = in + 8 * vector;
          const std::int32_t past_width = channel < view.ins ? 0 : -1;
          VOXNEAR_UNROLL
          for (int i = 0; i < kEach; ++i) {
            copy_of_row(ring.stage() + first_slot * kPanelRowBytes + place_in_panel(i, vector),
                        row_at(view.sources + channel, view.ins, rows.at[i]),
                        rows.at[i] | past_width);
          }
        }
        ring.full().arrive_after_copies();
      }
      look_up(turn);
    };

    // Three taps take turns, so that the rows of each are read two taps before they are copied.
    Turn turns[3] = {};
    VOXNEAR_UNROLL
    for (Turn& turn : turns) look_up(turn);
    prefetch_band(turns[0].tap.band);
    prefetch_band(2 * bands_at_once - 1 - turns[0].tap.band);
    while (turns[0].tap.band >= 0) {
      VOXNEAR_UNROLL
      for (Turn& turn : turns) {
        if (turn.tap.band >= 0) copy(turn);
      }
    }
    wait_for_copies();
  }

  __device__ void multiply(BandTaps<kTiles> taps, Ring ring, int first_patch, int warp) const {
    const int first_group = warp / 4 * kGroupsEach;
    for (BandTap tap = taps.next(view.map); tap.band >= 0; tap = taps.next(view.map)) {
      std::int32_t rows[kGroupsEach][2];
      VOXNEAR_UNROLL
      for (int i = 0; i < 2 * kGroupsEach; ++i) {
        const int slot =
            (first_group + i / 2) * kGroupRows + warp % 4 * 16 + i % 2 * 8 + Group().lane() / 4;
        rows[i / 2][i % 2] = load_now(view.map.targets_of(tap.band * kTiles) + slot);
      }
      PatchSums sums[kGroupsEach][kPatches] = {};
      for (;; tap = taps.next(view.map)) {
        for (int in = 0; in < view.ins; in += kPanel, ring.advance()) {
          ring.full().wait(ring.parity);
          publish_shared();
          VOXNEAR_UNROLL
          for (int i = 0; i < kGroupsEach; ++i) {
            if (!tap.group_has(first_group + i)) continue;
            const std::uint32_t features =
                ring.stage() + (first_group + i) * kGroupRows * kPanelRowBytes;
            if (in + kPatch < view.ins) {
              add_product<4>(sums[i], features, ring.stage() + kFeatureBytes);
            } else {
              add_product<2>(sums[i], features, ring.stage() + kFeatureBytes);
            }
          }
          wgmma_wait<0>();
          if (Group().lane() == 0) ring.free().arrive();
        }
        if (tap.last) break;
      }
      VOXNEAR_UNROLL
      for (int i = 0; i < kGroupsEach; ++i) {
        pin(sums[i]);
        write(sums[i], rows[i], first_patch);
      }
    }
  }

  template <int kSixteens>
  __device__ static void add_product(PatchSums (&sums)[kPatches], std::uint32_t features,
                                     std::uint32_t weights) {
    wgmma_fence();
    VOXNEAR_UNROLL
    for (int k = 0; k < kSixteens; ++k) {
      wgmma<T>(sums, describe(features + 32 * k, 16, kSwizzleBytes, true),
               describe(weights + k / 2 * kWeightBytes + k % 2 * 2 * kMatrixBytes, kMatrixBytes,
                        4 * kMatrixBytes, false));
    }
    wgmma_commit();
  }

  /// Applies the factors and the bias to a lane's two rows, and writes them.
  __device__ void write(const PatchSums (&sums)[kPatches], const std::int32_t (&rows)[2],
                        int first_patch) const {
    const int lane = Group().lane();
    VOXNEAR_UNROLL
    for (int p = 0; p < kPatches; ++p) {
      const int out = (first_patch + p) * kPatch + lane % 4 * 8;
      if (out >= view.outs) continue;
      struct alignas(16) Eight {
        float at[8];
      };
      const auto eight = [&](const float* all, float usual) {
        return has_bias ? *reinterpret_cast<const Eight*>(all + out)
                        : Eight{{usual, usual, usual, usual, usual, usual, usual, usual}};
      };
      const Eight bias = eight(view.weight.bias, 0);
      const Eight factors = eight(view.weight.factors, 1);
      VOXNEAR_UNROLL
      for (int half = 0; half < 2; ++half) {
        const float* own = sums[p].at + 2 * half;
        if (rows[half] < 0) continue;
        const auto pair = [&](int i) {
          return rounded_pair<T>(fmaf(own[2 * i], factors.at[i], bias.at[i]),
                                 fmaf(own[2 * i + 1], factors.at[i + 1], bias.at[i + 1]),
                                 view.least);
        };
        *reinterpret_cast<uint4*>(view.targets + std::int64_t{rows[half]} * view.outs + out) = {
            pair(0), pair(2), pair(4), pair(6)};
      }
    }
  }

  ProductView<T> view;
  int bands_at_once;
  bool has_bias;  ///< or a norm
};

template <class T, int kGroupsEach, int kPatches>
void launch(Context& context, const Product& product, int multiprocessors) {
  using Kernel = BandProduct<T, kGroupsEach, kPatches>;
  Executor executor(context);
  const auto weight = pack_weight<T, MatrixPatch>(executor, product, kPatches);
  const int column_blocks = weight.out_patches / kPatches;
  const int bands = std::clamp(multiprocessors / column_blocks, 1,
                               static_cast<int>(product.map.tiles / Kernel::kTiles));
  executor.for_each_block<Kernel::kThreads, typename Kernel::Shared>(
      "convolve", bands * column_blocks,
      Kernel{{product, weight}, bands, !product.bias.empty() || product.finish.norm.has_value()});
}

void multiply(Context& context, const Product& product) {
  if (product.weight.ins <= kPatch) {  // half of each panel would be empty
    return ops_of(Engine::mma).multiply(context, product);
  }
  int multiprocessors = 0;
  check_cuda(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount,
                                    context.device().index),
             "cudaDeviceGetAttribute");
  const int out_patches = ceil_div(product.weight.outs, kPatch);
  const auto blocks = [&](int band_tiles, int patches) {
    return product.map.tiles / band_tiles * ceil_div(out_patches, patches);
  };
  // The largest shape that keeps most multiprocessors busy reads the fewest bytes.
  const int enough = multiprocessors * 2 / 3;
  const int even_share = ceil_div(out_patches, ceil_div(out_patches, 4));
  visit_half(product.sources.dtype(), [&]<class T>(T) {
    const std::array tall{launch<T, 2, 1>, launch<T, 2, 2>, launch<T, 2, 3>, launch<T, 2, 4>};
    const auto chosen = out_patches % 8 == 0 && blocks(4, 8) >= enough ? launch<T, 1, 8>
                        : blocks(8, even_share) >= enough              ? tall[even_share - 1]
                        : even_share > 2 && blocks(4, 4) >= enough     ? launch<T, 1, 4>
                                                                       : launch<T, 1, 2>;
    chosen(context, product, multiprocessors);
  });
}

const Implements registration(ops_of(Engine::wgmma).multiply, multiply);

}  // namespace
}  // namespace voxnear::detail::conv
