// Normals on the CPU: a point in each lane of a vector. The loops over lanes are plain, and the
// compiler vectorises them for each instruction set that Highway builds.

#include "algorithms/normals/kernels/fit.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "algorithms/normals/cpu/fit.cpp"
// GCC 12 crashes when it vectorises `either` for SVE, so Arm uses NEON here. SSE4 adds nothing.
#ifndef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS (HWY_SSE4 | HWY_SVE | HWY_SVE_256 | HWY_SVE2 | HWY_SVE2_128)
#endif
// The targets must be chosen before these.
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace voxnear::detail::HWY_NAMESPACE {
namespace {

/// Several vectors, so that one's divisions and roots overlap another's.
constexpr int kLanes = 32;
constexpr std::int64_t kGrain = 16 * kLanes;

template <class T>
struct Vectors {
  [[nodiscard]] HWY_INLINE Vector3 operator[](int lane) const {
    return {x[lane], y[lane], z[lane]};
  }

  HWY_INLINE void set(int lane, const Vector3& a) {
    x[lane] = a.x;
    y[lane] = a.y;
    z[lane] = a.z;
  }

  HWY_INLINE void copy(int lane, const T* point) {
    x[lane] = point[0];
    y[lane] = point[1];
    z[lane] = point[2];
  }

  T x[kLanes];
  T y[kLanes];
  T z[kLanes];
};

struct LaneMoments {
  [[nodiscard]] HWY_INLINE Moments operator[](int lane) const {
    return {
        sum[lane],
        {upper.x[lane], upper.y[lane], upper.z[lane], lower.x[lane], lower.y[lane], lower.z[lane]}};
  }

  HWY_INLINE void set(int lane, const Moments& moments) {
    const Symmetric3& p = moments.products;
    sum.set(lane, moments.sum);
    upper.set(lane, {p.xx, p.xy, p.xz});
    lower.set(lane, {p.yy, p.yz, p.zz});
  }

  Vectors<double> sum;
  Vectors<double> upper;
  Vectors<double> lower;
};

/// Fits the tile's points from `begin` on; lanes past `end` repeat the last.
template <class T>
HWY_FLATTEN void fit_lanes(const NormalFit<T> fit, std::int64_t begin, std::int64_t end) {
  const Neighborhoods& tile = fit.tile;
  const std::int32_t* lists[kLanes];
  const T* firsts[kLanes];  // each stands in for missing neighbours, and adds nothing
  Vectors<T> own;
  double counts[kLanes];
  for (int lane = 0; lane < kLanes; ++lane) {
    const std::int32_t* list = tile.indices + tile.list(std::min(begin + lane, end - 1));
    lists[lane] = list;
    firsts[lane] = fit.points + std::int64_t{3} * (fit.is_point(list[0]) ? list[0] : 0);
    own.copy(lane, firsts[lane]);
    counts[lane] = static_cast<double>(tile.k - !fit.is_point(list[0]));

    const std::int64_t coming = std::min(begin + lane + kLanes, tile.size - 1);
    __builtin_prefetch(tile.indices + tile.list(coming));
    __builtin_prefetch(tile.indices + tile.list(coming) + tile.k - 1);
    __builtin_prefetch(fit.points +
                       3 * std::min<std::int64_t>(tile.row(coming), fit.point_count - 1));
    __builtin_prefetch(fit.normals + 3 * tile.row(coming), 1);
    __builtin_prefetch(fit.eigenvalues + 3 * tile.row(coming), 1);
  }

  LaneMoments moments{};
  for (std::int64_t rank = 1; rank < tile.k; ++rank) {
    Vectors<T> neighbors;
    for (int lane = 0; lane < kLanes; ++lane) {
      const std::int32_t index = lists[lane][rank];
      if (HWY_LIKELY(fit.is_point(index))) {
        neighbors.copy(lane, fit.points + std::int64_t{3} * index);
      } else {
        neighbors.copy(lane, firsts[lane]);
        --counts[lane];
      }
    }
    for (int lane = 0; lane < kLanes; ++lane) {
      Moments sums = moments[lane];
      sums.add(neighbors[lane] - own[lane]);
      moments.set(lane, sums);
    }
  }

  Vectors<double> normals;
  Vectors<double> eigenvalues;
  for (int lane = 0; lane < kLanes; ++lane) {
    const PrincipalAxes axes = principal_axes(moments[lane].covariance(counts[lane]));
    normals.set(lane, upward(axes.least));
    eigenvalues.set(lane, axes.eigenvalues);
  }
  for (int lane = 0; lane < kLanes && begin + lane < end; ++lane) {
    fit.write(tile.row(begin + lane), own[lane], counts[lane], normals[lane], eigenvalues[lane]);
  }
}

template <class T>
void fit_all(const NormalFit<T>& fit) {
  parallel_ranges(fit.tile.size, kGrain, [&](std::int64_t begin, std::int64_t end) {
    for (; begin < end; begin += kLanes) fit_lanes(fit, begin, end);
  });
}

void fit_tile(const AnyView& points, const Neighborhoods& tile, const Viewpoints& toward,
              const Normals& out) {
  if (points.dtype() == DType::float32) {
    fit_all(NormalFit<float>(points, tile, toward, out));
  } else {
    fit_all(NormalFit<double>(points, tile, toward, out));
  }
}

}  // namespace
}  // namespace voxnear::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace voxnear::detail {
namespace {

HWY_EXPORT(fit_tile);

void fit_normals(Context& /*context*/, const AnyView& points, const Neighborhoods& tile,
                 const Viewpoints& toward, const Normals& out) {
  ++counters().launches;
  HWY_DYNAMIC_DISPATCH(fit_tile)(points, tile, toward, out);
}

const Implements registration(fit_normals_op, fit_normals);

}  // namespace
}  // namespace voxnear::detail
#endif
