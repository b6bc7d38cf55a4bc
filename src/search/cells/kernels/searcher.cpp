// Builds a hashed grid on any device, and puts queries in the order of its buckets.

#include <algorithm>
#include <cmath>

#include "backend/executor.h"
#include "search/cells/cell_grid.h"
#include "search/cells/layout.h"
#include "search/common/pairs.h"

namespace voxnear::detail::cells {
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
        metric_(cloud.metric),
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

  void nearest(Context& context, const Queries& queries, std::int64_t k,
               const std::optional<Reach>& reach, const NeighborOutput& output,
               std::int64_t* counts) const override {
    Array<std::uint32_t> order;
    const Reach limit = reach.value_or(Reach{Real<double>::kInfinity});
    nearest_op(context, prepare(context, queries, limit, order), k, output, counts);
  }

  void count(Context& context, const Queries& queries, const Reach& reach,
             std::int64_t* counts) const override {
    Array<std::uint32_t> order;
    count_op(context, prepare(context, queries, reach, order), counts);
  }

  [[nodiscard]] Pairs within(Context& context, const Queries& queries, const Reach& reach,
                             const PairFormat& format) const override {
    Array<std::uint32_t> order;
    const Job job = prepare(context, queries, reach, order);
    return tree::count_then_list<T>(
        context, queries.splits.rows, format,
        [&](std::int64_t* counts) { count_op(context, job, counts); },
        [&](const tree::Listing& listing) { list_op(context, job, listing); });
  }

 private:
  // The job points into `order`. As the hash is linear, queries in bucket order read each of their
  // columns almost in sequence.
  Job prepare(Context& context, const Queries& queries, const Reach& reach,
              Array<std::uint32_t>& order) const {
    context.reads(offsets_, axes_, rows_, starts_);
    if (queries.self) {
      order = rows_;
    } else if (queries.splits.rows >= kFewestToOrder) {
      const Phase phase("order queries");
      const T* points = queries.points.data_as<T>();
      order = sort_into_buckets(context, points, dimension_, queries.splits, scale_).rows;
    }
    tree::Job asked{nullptr, nullptr, {}, splits_, metric_, queries, reach};
    asked.order = order.data();
    return {asked,
            axes_.data(),
            rows_.data(),
            starts_.data(),
            {scale_.along, scale_.across, scale_.width}};
  }

  SplitsView splits_;
  Array<std::int64_t> offsets_;
  Metric metric_;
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

const Implements registration(build_grid_op, build_grid);

}  // namespace
}  // namespace voxnear::detail::cells
