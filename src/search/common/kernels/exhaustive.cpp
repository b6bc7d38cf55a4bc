#include "search/common/exhaustive.h"

#include "backend/executor.h"
#include "core/checks.h"

namespace voxnear::detail::exhaustive {
namespace {

template <class T>
AnyArray typed_pack_strips(Context& context, const AnyView& points) {
  const std::int64_t rows = points.rows();
  const std::int64_t dimension = points.shape()[1];
  const Array<T> strips = context.allocate<T>({strips_for(rows), dimension, kStrip});
  const T* source = points.data_as<T>();
  T* target = strips.data();
  Executor(context).for_each(
      "pack strips", strips.rows() * kStrip, [=] VOXNEAR_DEVICE(std::int64_t row) {
        T* column = target + row / kStrip * kStrip * dimension + row % kStrip;
        bool finite = row < rows;
        for (std::int64_t axis = 0; row < rows && axis < dimension; ++axis) {
          const T x = source[row * dimension + axis];
          column[axis * kStrip] = x;
          finite &= Real<T>::is_finite(x);
        }
        for (std::int64_t axis = 0; !finite && axis < dimension; ++axis) {
          column[axis * kStrip] = Real<T>::kNaN;
        }
      });
  return strips;
}

}  // namespace

AnyArray pack_strips(Context& context, const AnyView& points) {
  return visit_dtype<float, double>(
      points.dtype(), [&]<class T>(T) { return typed_pack_strips<T>(context, points); });
}

void ExhaustiveSearcher::nearest(Context& context, const Queries& queries, std::int64_t k,
                                 const std::optional<Reach>& reach, const NeighborOutput& output,
                                 std::int64_t* counts) const {
  run(context, {Goal::nearest, queries, reach, counts, output, k});
}

void ExhaustiveSearcher::count(Context& context, const Queries& queries, const Reach& reach,
                               std::int64_t* counts) const {
  run(context, {Goal::count, queries, reach, counts});
}

Pairs ExhaustiveSearcher::within(Context& context, const Queries& queries, const Reach& reach,
                                 const PairFormat& format) const {
  const std::int64_t rows = queries.points.rows();
  const auto counts = context.allocate<std::int64_t>(rows);
  count(context, queries, reach, counts.data());
  const auto row_splits = context.allocate<std::int64_t>(rows + 1);
  Executor(context).exclusive_scan(counts.data(), row_splits.data(), rows);
  const std::int64_t total = context.read(row_splits.data() + rows);

  Pairs pairs{context.allocate(format.wide_indices ? DType::int64 : DType::int32, total),
              context.allocate(queries.points.dtype(), format.distances ? total : 0), row_splits};
  if (total == 0) return pairs;
  const NeighborOutput output{pairs.indices.mutable_data(), pairs.distances.mutable_data(),
                              format.wide_indices, format.take_root};
  run(context,
      {Goal::list, queries, reach, nullptr, output, 0, row_splits.data(), total, format.sorted});
  return pairs;
}

}  // namespace voxnear::detail::exhaustive
