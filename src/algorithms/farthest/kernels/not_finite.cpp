#include "algorithms/farthest/ops.h"
#include "backend/executor.h"
#include "core/checks.h"
#include "primitives/kernels/real.h"

namespace voxnear::detail {
namespace {

template <class T>
void count_rows(Executor& executor, const T* points, std::int64_t dimension, SplitsView splits,
                std::int32_t* counts) {
  executor.for_each("count rows not finite", splits.rows, [=] VOXNEAR_DEVICE(std::int64_t row) {
    if (!row_is_finite(points + row * dimension, dimension)) {
      atomic_add(counts + splits.member_of(row), 1);
    }
  });
}

Array<std::int32_t> count_not_finite(Context& context, const AnyView& points,
                                     const SplitsView& splits) {
  Executor executor(context);
  auto counts = context.allocate<std::int32_t>(splits.members);
  context.zero(counts);
  visit_dtype<float, double>(points.dtype(), [&]<class T>(T) {
    count_rows(executor, points.data_as<T>(), points.shape()[1], splits, counts.data());
  });
  return counts;
}

const Implements registration(count_not_finite_op, count_not_finite);

}  // namespace
}  // namespace voxnear::detail
