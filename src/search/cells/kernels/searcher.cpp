// Builds a hashed grid on any device, and puts queries in the order of its buckets.

#include <algorithm>
#include <cmath>

#include "backend/executor.h"
#include "search/cells/cell_grid.h"
#include "search/cells/layout.h"
#include "search/common/route.h"

namespace voxnear::detail::search::cells {
namespace {

// A cell's size in radii. A GPU works out a query's 9 columns at once, and gains from the fewer
// points in them; a CPU does better with 4 long runs. The extra hundredth covers rounding.
constexpr double kRadiiAcross = Executor::kIsGpu ? 1.01 : 2.02;
constexpr double kRadiiAlong = 0.5;

// Fewer queries are answered in less time than it takes to order them.
constexpr std::int64_t kFewestToOrder = Executor::kIsGpu ? 32768 : 256;

template <class T>
Scale<T> scale_for(double radius) {
  // Keeps scales normal, and cells wider than the distance whose square underflows.
  const double most = std::ldexp(1.0, std::numeric_limits<T>::max_exponent / 2 - 4);
  const double size = std::clamp(radius, 1 / most, most);
  return {static_cast<T>(1 / (size * kRadiiAlong)), static_cast<T>(1 / (size * kRadiiAcross)),
          static_cast<T>(size * kRadiiAcross)};
}

struct Bucketed {
  Array<std::int32_t> starts;
  Array<std::uint32_t> rows;  ///< in no set order within a bucket
};

struct alignas(8) Place {
  std::uint32_t bucket;
  std::int32_t rank;
};

// Count, scan, scatter.
template <class T>
Bucketed sort_into_buckets(Context& context, const T* points, int dimension, SplitsView splits,
                           Scale<T> scale) {
  Executor executor(context);
  const std::int64_t buckets = kBucketsPerRow * splits.rows;
  const auto counts = context.allocate<std::int32_t>(buckets);
  const auto places = context.allocate<Place>(splits.rows);
  const Bucketed result{context.allocate<std::int32_t>(buckets + 1),
                        context.allocate<std::uint32_t>(splits.rows)};
  std::int32_t* count = counts.data();
  Place* place = places.data();
  context.zero(counts);
  executor.for_each("count cells", splits.rows, [=] VOXNEAR_DEVICE(std::int64_t row) {
    const std::int64_t member = splits.member_of(row);
    const Buckets own(
        {static_cast<int>(splits.begin(member)), static_cast<int>(splits.end(member))});
    const auto point = Point<T>::load(points, dimension, row);
    // Points that are not finite are spread out, so that no query meets many.
    const std::uint32_t bucket =
        point.finite() ? own.of(static_cast<std::uint32_t>(cell_of(point.axis[0] * scale.along)),
                                static_cast<std::uint32_t>(cell_of(point.axis[1] * scale.across)),
                                static_cast<std::uint32_t>(cell_of(point.axis[2] * scale.across)))
                       : own.of(0, static_cast<std::uint32_t>(row), 0);
    place[row] = {bucket, atomic_add(count + bucket, 1)};
  });
  executor.exclusive_scan(count, result.starts.data(), buckets);

  const std::int32_t* starts = result.starts.data();
  std::uint32_t* rows = result.rows.data();
  executor.for_each("scatter to cells", splits.rows, [=] VOXNEAR_DEVICE(std::int64_t row) {
    const Place own = place[row];
    rows[starts[own.bucket] + own.rank] = static_cast<std::uint32_t>(row);
  });
  return result;
}

template <class T>
void gather_axes(Context& context, const T* points, int dimension,
                 const Array<std::uint32_t>& order, T* axes, std::uint32_t* rows) {
  const std::int64_t count = order.size();
  const std::int64_t stride = count + kPadding;
  const std::uint32_t* row_at = order.data();
  Executor(context).for_each("gather cells", stride, [=] VOXNEAR_DEVICE(std::int64_t position) {
    const std::uint32_t row = position < count ? row_at[position] : 0;
    const auto point = Point<T>::load(points, dimension, row);
    const bool finite = point.finite();
    rows[position] = row;
    VOXNEAR_UNROLL
    for (int axis = 0; axis < kAxes; ++axis) {
      axes[axis * stride + position] = finite ? point.axis[axis] : Real<T>::kNaN;
    }
  });
}

template <class T>
class GridSearcher final : public Searcher {
 public:
  GridSearcher(Context& context, const Cloud& cloud, double radius)
      : splits_(cloud.splits.view()),
        offsets_(cloud.splits.offsets),
        dimension_(static_cast<int>(cloud.points.shape()[1])),
        scale_(scale_for<T>(radius)),
        axes_(context.allocate<T>({kAxes, splits_.rows + kPadding})),
        rows_(context.allocate<std::uint32_t>(splits_.rows + kPadding)) {
    const Phase phase("build grid");
    const T* points = cloud.points.data_as<T>();
    const Bucketed bucketed = sort_into_buckets(context, points, dimension_, splits_, scale_);
    gather_axes(context, points, dimension_, bucketed.rows, axes_.data(), rows_.data());
    starts_ = bucketed.starts;
    context.writes(axes_, rows_, starts_);
  }

  void run(Context& context, const Search& search, const Pass& pass) const override {
    walk_op(context, prepare(context, search), pass);
  }

  [[nodiscard]] Pairs within(Context& context, const Search& search,
                             const PairFormat& format) const override {
    const Job job = prepare(context, search);
    return count_then_list(context, job, format,
                           [&](const Pass& pass) { walk_op(context, job, pass); });
  }

 private:
  // As the hash is linear, queries in bucket order read each of their columns almost in sequence.
  Job prepare(Context& context, const Search& search) const {
    context.reads(offsets_, axes_, rows_, starts_);
    Job job{search,
            axes_.data(),
            rows_.data(),
            starts_.data(),
            {scale_.along, scale_.across, scale_.width}};
    if (search.self) {
      job.query_rows = rows_;
    } else if (search.queries.rows() >= kFewestToOrder) {
      const Phase phase("order queries");
      note_route("ordered queries");
      const T* points = search.queries.data_as<T>();
      job.query_rows =
          sort_into_buckets(context, points, dimension_, search.query_splits, scale_).rows;
    }
    job.order = job.query_rows.data();
    return job;
  }

  SplitsView splits_;
  Array<std::int64_t> offsets_;
  int dimension_;
  Scale<T> scale_;
  Array<T> axes_;
  Array<std::uint32_t> rows_;
  Array<std::int32_t> starts_;
};

SearcherPointer build_grid(Context& context, const Cloud& cloud, double radius) {
  if (cloud.points.dtype() == DType::float32) {
    return std::make_shared<GridSearcher<float>>(context, cloud, radius);
  }
  return std::make_shared<GridSearcher<double>>(context, cloud, radius);
}

const Implements registration(build_op, build_grid);

}  // namespace
}  // namespace voxnear::detail::search::cells
