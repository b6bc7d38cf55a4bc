// Wraps the points into their cells, and makes their images.

#include "algorithms/periodic/kernels/images.h"

#include <limits>

#include "algorithms/periodic/ops.h"
#include "core/checks.h"
#include "primitives/kernels/real.h"

namespace voxnear::detail::periodic {
namespace {

// Points within this many cells of the origin have shifts that fit in int32.
constexpr std::int32_t kFarthestCell = 1 << 28;

/// The shifts that give a point's images. They form a box, which is empty if it has none.
struct ImageBox {
  template <class T>
  VOXNEAR_DEVICE ImageBox(const Lattice& lattice, const T* point) {
    if (!row_is_finite(point, 3)) return;
    VOXNEAR_UNROLL
    for (int k = 0; k < 3; ++k) {
      const double* normal = lattice.reciprocal[k];
      const double along = point[0] * normal[0] + point[1] * normal[1] + point[2] * normal[2];
      too_far |= !(absolute(along) < kFarthestCell);
      const double cell = too_far ? 0 : round_down(along);
      const double inside = too_far ? 0 : along - cell;
      const double reach = lattice.reach[k];
      const auto below = static_cast<int>(inside + reach);
      const int above = reach > 0 ? static_cast<int>(1 - inside + reach) : 0;
      wrap.along[k] = -static_cast<int>(cell);
      first.along[k] = wrap.along[k] - below;
      extent[k] = below + 1 + above;
    }
  }

  [[nodiscard]] VOXNEAR_DEVICE int size() const { return extent[0] * extent[1] * extent[2]; }

  [[nodiscard]] VOXNEAR_DEVICE Shift shift(int i) const {
    return {{first.along[0] + i / extent[2] / extent[1], first.along[1] + i / extent[2] % extent[1],
             first.along[2] + i % extent[2]}};
  }

  /// The i whose shift is `wrap`.
  [[nodiscard]] VOXNEAR_DEVICE int wrapped() const {
    int i = 0;
    VOXNEAR_UNROLL
    for (int k = 0; k < 3; ++k) i = i * extent[k] + (wrap.along[k] - first.along[k]);
    return i;
  }

  Shift wrap = {};  ///< takes the point into the cell
  Shift first = {};
  int extent[3] = {};
  bool too_far = false;
};

struct Counted {
  Array<std::int64_t> starts;            ///< each point's first image
  std::vector<std::int64_t> row_splits;  ///< each member's, on the host
  std::int64_t farthest_cell;            ///< the most cells that a wrap crosses in one direction
};

template <class T>
Counted count_images(Context& context, const System& system) {
  Executor executor(context);
  const T* points = system.points.data_as<T>();
  const SplitsView splits = system.splits.view();
  const Lattice* lattices = system.lattices;
  const auto counts = context.allocate<std::int32_t>(splits.rows);
  std::int32_t* count = counts.data();
  // One download brings the members' starts, the farthest cell, and 1 more than a row that is too
  // far, or 0.
  const auto reports = context.allocate<std::int64_t>(splits.members + 3);
  std::int64_t* report = reports.data();
  std::int64_t* farthest_cell = report + splits.members + 1;
  std::int64_t* too_far = farthest_cell + 1;
  context.zero(reports);
  executor.for_each("count images", splits.rows, [=] VOXNEAR_DEVICE(std::int64_t row) {
    const ImageBox box(lattices[splits.member_of(row)], points + 3 * row);
    count[row] = box.size();
    if (box.too_far) atomic_max(too_far, row + 1);
    VOXNEAR_UNROLL
    for (const std::int32_t cells : box.wrap.along) {
      if (absolute(cells) > atomic_load(farthest_cell)) atomic_max(farthest_cell, absolute(cells));
    }
  });
  const auto starts = context.allocate<std::int64_t>(splits.rows + 1);
  executor.exclusive_scan(count, starts.data(), splits.rows);
  const std::int64_t* start = starts.data();
  executor.for_each("split images", splits.members + 1, [=] VOXNEAR_DEVICE(std::int64_t member) {
    report[member] = start[splits.begin(member)];
  });

  std::vector<std::int64_t> host = context.download(report, reports.size());
  if (host.back() > 0) {
    throw ValueError(text("points must lie within ", kFarthestCell,
                          " cells of the origin, but row ", host.back() - 1, " does not"));
  }
  const std::int64_t farthest = host[splits.members + 1];
  host.resize(splits.members + 1);
  if (host.back() > INT32_MAX) {
    throw ValueError(text("radius ", system.radius, " gives the points ", host.back(),
                          " images, and the most is ", INT32_MAX));
  }
  return {starts, std::move(host), farthest};
}

template <class T>
void place_images(Context& context, const System& system, SplitsView starts, T* places,
                  Image<T>* images) {
  const T* points = system.points.data_as<T>();
  const SplitsView splits = system.splits.view();
  const Lattice* lattices = system.lattices;
  Executor(context).for_each("place images", starts.rows, [=] VOXNEAR_DEVICE(std::int64_t i) {
    const std::int64_t row = starts.member_of(i);
    const Lattice& lattice = lattices[splits.member_of(row)];
    const T* point = points + 3 * row;
    const Shift shift = ImageBox(lattice, point).shift(static_cast<int>(i - starts.begin(row)));
    images[i] = {static_cast<std::int32_t>(row), shift, {point[0], point[1], point[2]}};
    VOXNEAR_UNROLL
    for (int axis = 0; axis < 3; ++axis) {
      places[3 * i + axis] = static_cast<T>(point[axis] + offset(lattice, shift, axis));
    }
  });
}

/// A bound on how far the search's distance from a wrapped point can be from the true one.
///
/// Both ends are sums in float64 of terms up to `largest_term`. They are then rounded to `T` near
/// the wrapped point, and s is summed in `T`, where it may underflow.
template <class T>
VOXNEAR_DEVICE double margin_of(const T* wrapped, double radius, double largest_term) {
  constexpr double kEpsilon = std::numeric_limits<T>::epsilon();
  const double magnitude =
      maximum(maximum(absolute(wrapped[0]), absolute(wrapped[1])), absolute(wrapped[2]));
  return 8 * kEpsilon * (magnitude + radius) + 0x1p-48 * largest_term +
         square_root(Real<T>::kSmallestNormal);
}

template <class T>
void place_queries(Context& context, const System& system, const Counted& counted, T* queries,
                   T* radii, Center<T>* centers) {
  const T* points = system.points.data_as<T>();
  const SplitsView splits = system.splits.view();
  const Lattice* lattices = system.lattices;
  const double radius = system.radius;
  const std::int64_t* starts = counted.starts.data();
  const auto farthest_cell = static_cast<double>(counted.farthest_cell);
  Executor(context).for_each("wrap points", splits.rows, [=] VOXNEAR_DEVICE(std::int64_t row) {
    const Lattice& lattice = lattices[splits.member_of(row)];
    const T* point = points + 3 * row;
    const ImageBox box(lattice, point);
    T* query = queries + 3 * row;
    VOXNEAR_UNROLL
    for (int axis = 0; axis < 3; ++axis) {
      query[axis] = static_cast<T>(point[axis] + offset(lattice, box.wrap, axis));
    }
    const double cells = farthest_cell + lattice.reach[0] + lattice.reach[1] + lattice.reach[2] + 1;
    const double margin = box.size() > 0 ? margin_of(query, radius, cells * lattice.size) : 0;
    const auto outer = static_cast<T>(radius + margin);
    const auto inner = static_cast<T>(maximum(radius - margin, 0.0));
    // An s that overflows is within no finite radius.
    radii[row] = Real<T>::is_finite(outer * outer) ? outer : Real<T>::kInfinity;
    centers[row] = {box.wrap, static_cast<std::int32_t>(starts[row] + box.wrapped()),
                    inner * inner};
  });
}

template <class Record>
Array<std::uint8_t> untyped(const Array<Record>& records) {
  const std::int64_t bytes = records.size() * static_cast<std::int64_t>(sizeof(Record));
  return {{reinterpret_cast<std::uint8_t*>(records.data()), bytes, records.device()},
          records.storage()};
}

template <class T>
Images typed_images(Context& context, const System& system) {
  const std::int64_t rows = system.splits.rows;
  const Counted counted = count_images<T>(context, system);
  const std::int64_t count = counted.row_splits.back();
  const auto places = context.allocate<T>({count, 3});
  const auto queries = context.allocate<T>({rows, 3});
  const auto radii = context.allocate<T>(rows);
  const auto images = context.allocate<Image<T>>(count);
  const auto centers = context.allocate<Center<T>>(rows);
  place_images(context, system, {counted.starts.data(), rows, count}, places.data(), images.data());
  place_queries(context, system, counted, queries.data(), radii.data(), centers.data());
  return {places, counted.row_splits, queries, radii, untyped(images), untyped(centers)};
}

Images make_images(Context& context, const System& system) {
  return visit_dtype<float, double>(system.points.dtype(),
                                    [&]<class T>(T) { return typed_images<T>(context, system); });
}

const Implements registration(make_images_op, make_images);

}  // namespace
}  // namespace voxnear::detail::periodic
