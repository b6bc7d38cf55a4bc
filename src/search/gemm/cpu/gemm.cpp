// The gemm method on the CPU. The product of sketches never leaves the registers: it is compared
// with each query's cutoff there, and the few pairs that pass get their exact s at once.

#include "search/gemm/gemm.h"

#include <algorithm>
#include <vector>

#include "search/common/cpu/collector.h"
#include "search/gemm/sketch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "search/gemm/cpu/gemm.cpp"
#include "backend/cpu/targets.h"
// The targets must be chosen before these.
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "search/common/cpu/strips-inl.h"

HWY_BEFORE_NAMESPACE();
namespace voxnear::detail::search::HWY_NAMESPACE {
namespace {

// A band of six queries by two vectors of points takes 15 of AVX2's 16 registers.
constexpr int kBand = 6;

using Tag = hn::CappedTag<float, kWidth / 2>;

template <class T>
class TileSearch {
 public:
  TileSearch(const Cloud& cloud, const Frames& frames, const QueryTile<T>& tile)
      : tile_(tile),
        points_(cloud.points.data_as<T>()),
        dimension_(cloud.points.shape()[1]),
        highest_(round_up_to(std::ssize(tile.collectors), kBand), -Real<float>::kInfinity),
        cutoffs_(highest_.size()),
        bands_(highest_.size() * dimension_) {
    const T* centre = frames.centres.data_as<T>() + tile.member * dimension_;
    const float scale = scale_for(frames.spreads.data()[tile.member]);
    for (std::size_t i = 0; i < tile.collectors.size(); ++i) {
      const Collector<T>& collector = tile.collectors[i];
      float size = 0;
      for (std::int64_t axis = 0; axis < dimension_; ++axis) {
        const float z = image_of(collector.query()[axis], centre[axis], scale);
        bands_[(i / kBand * dimension_ + axis) * kBand + i % kBand] = -2 * z;
        size = grow_size(Metric::l2, size, z);
      }
      cutoffs_[i] = Cutoff(kFloatRounding, Metric::l2, dimension_, scale, size);
      highest_[i] = cutoffs_[i](collector.limit_from(0));
    }
  }

  /// Each strip stays in the first-level cache while all bands pass over it.
  void run(const Sketches& sketches) {
    const float* strips = sketches.values.data_as<float>();
    const std::int64_t bands = std::ssize(highest_) / kBand;
    constexpr std::int64_t kLine = 64 / sizeof(float);
    const std::int64_t strip_size = kWidth * dimension_;
    const std::int64_t share = round_up_to((strip_size + bands - 1) / bands, kLine);
    for (std::int64_t first = tile_.begin / kWidth * kWidth; first < tile_.end; first += kWidth) {
      const float* strip = strips + first * dimension_;
      const std::int64_t ahead = first + kWidth < tile_.end ? strip_size : 0;
      for (std::int64_t band = 0; band < bands; ++band) {
        // Each band fetches its share of the next strip.
        for (std::int64_t i = band * share; i < std::min((band + 1) * share, ahead); i += kLine) {
          hwy::Prefetch(strip + strip_size + i);
        }
        for (std::size_t lane = 0; lane < kWidth; lane += 2 * hn::Lanes(Tag())) {
          filter(band, strip + lane, sketches.sizes.data() + first + lane, first + lane);
        }
      }
    }
  }

 private:
  using Vector = hn::Vec<Tag>;

  static HWY_INLINE void step(float z, Vector left, Vector right, Vector& a, Vector& b) {
    const Vector all = hn::Set(Tag(), z);
    a = hn::MulAdd(all, left, a);
    b = hn::MulAdd(all, right, b);
  }

  /// One band of queries against two vectors of points.
  HWY_INLINE void filter(std::int64_t band, const float* columns, const float* sizes,
                         std::int64_t first_row) {
    const Tag d;
    const std::size_t lanes = hn::Lanes(d);
    Vector a0 = hn::Load(d, sizes), a1 = a0, a2 = a0, a3 = a0, a4 = a0, a5 = a0;
    Vector b0 = hn::Load(d, sizes + lanes), b1 = b0, b2 = b0, b3 = b0, b4 = b0, b5 = b0;
    const float* z = bands_.data() + band * dimension_ * kBand;
    for (const float* end = z + dimension_ * kBand; z != end; z += kBand, columns += kWidth) {
      const Vector left = hn::Load(d, columns);
      const Vector right = hn::Load(d, columns + lanes);
      step(z[0], left, right, a0, b0);
      step(z[1], left, right, a1, b1);
      step(z[2], left, right, a2, b2);
      step(z[3], left, right, a3, b3);
      step(z[4], left, right, a4, b4);
      step(z[5], left, right, a5, b5);
    }
    const std::int64_t i = band * kBand;
    const std::uint32_t passed[kBand] = {passing(i, a0, b0),     passing(i + 1, a1, b1),
                                         passing(i + 2, a2, b2), passing(i + 3, a3, b3),
                                         passing(i + 4, a4, b4), passing(i + 5, a5, b5)};
    for (int j = 0; j < kBand; ++j) {
      if (HWY_UNLIKELY(passed[j] != 0)) rank(i + j, first_row, passed[j]);
    }
  }

  /// One bit for each of the points that query i cannot rule out.
  [[nodiscard]] HWY_INLINE std::uint32_t passing(std::int64_t i, Vector a, Vector b) const {
    const Tag d;
    const Vector highest = hn::Set(d, highest_[i]);
    if (HWY_LIKELY(hn::AllFalse(d, hn::Le(hn::Min(a, b), highest)))) return 0;
    return mask_bits(d, hn::Le(a, highest)) | mask_bits(d, hn::Le(b, highest)) << hn::Lanes(d);
  }

  HWY_NOINLINE void rank(std::int64_t i, std::int64_t first_row, std::uint32_t lanes) {
    Collector<T>& collector = tile_.collectors[i];
    T s[kWidth];
    std::uint32_t valid = 0;
    const T limit = collector.limit_from(first_row);
    for (lanes &= lanes_between(first_row, tile_.begin, tile_.end); lanes != 0;
         lanes &= lanes - 1) {
      const int lane = lowest_bit(lanes);
      const T* point = points_ + (first_row + lane) * dimension_;
      s[lane] = row_separation<Metric::l2>(collector.query(), point, dimension_);
      if (!(s[lane] <= limit)) continue;
      // An infinite s is an overflow, which counts, or an infinite point, which does not.
      if (Real<T>::is_finite(s[lane]) || row_is_finite(point, dimension_)) valid |= 1U << lane;
    }
    collector.offer_from(first_row, s, valid);
    highest_[i] = cutoffs_[i](collector.limit_from(first_row));
  }

  const QueryTile<T>& tile_;
  const T* points_;
  std::int64_t dimension_;
  std::vector<float> highest_;  // each query's cutoff now; no value passes those that fill a band
  std::vector<Cutoff> cutoffs_;
  std::vector<float> bands_;  // -2 z, as [bands, d, kBand]
};

}  // namespace

void gemm_tile_float(const Cloud& cloud, const Frames& frames, const Sketches& sketches,
                     const QueryTile<float>& tile) {
  TileSearch(cloud, frames, tile).run(sketches);
}

void gemm_tile_double(const Cloud& cloud, const Frames& frames, const Sketches& sketches,
                      const QueryTile<double>& tile) {
  TileSearch(cloud, frames, tile).run(sketches);
}

}  // namespace voxnear::detail::search::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace voxnear::detail::search {

HWY_EXPORT(gemm_tile_float);
HWY_EXPORT(gemm_tile_double);

namespace {

// Enough queries that the points' trip from memory is hidden, in whole bands.
constexpr std::int64_t kTileQueries = 96;

class Gemm final : public Searcher {
 public:
  Gemm(Context& context, const Cloud& cloud)
      : cloud_(cloud),
        frames_(measure_frames(context, cloud)),
        sketches_(sketch_in_strips(
            context,
            {cloud.points, cloud.splits.view(), 0, cloud.points.rows(), frames_, cloud.metric},
            1)) {}

 private:
  void run(Context& /*context*/, const Search& search, const Pass& pass) const override {
    if (cloud_.points.dtype() == DType::float32) {
      for_each_query_tile<float>(search, pass, kTileQueries, [this](const auto& tile) {
        HWY_DYNAMIC_DISPATCH(gemm_tile_float)(cloud_, frames_, sketches_, tile);
      });
    } else {
      for_each_query_tile<double>(search, pass, kTileQueries, [this](const auto& tile) {
        HWY_DYNAMIC_DISPATCH(gemm_tile_double)(cloud_, frames_, sketches_, tile);
      });
    }
  }

  const Cloud& cloud_;
  Frames frames_;
  Sketches sketches_;
};

SearcherPointer build_gemm(Context& context, const Cloud& cloud) {
  return std::make_shared<Gemm>(context, cloud);
}

const Implements registration(build_gemm_op, build_gemm);

}  // namespace
}  // namespace voxnear::detail::search
#endif
