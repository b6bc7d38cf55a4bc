#include "search/common/strips.h"

#include "backend/executor.h"
#include "core/checks.h"

namespace voxnear::detail::search {
namespace {

template <class T>
AnyArray typed_pack_strips(Context& context, const AnyView& points) {
  const std::int64_t rows = points.rows();
  const std::int64_t dimension = points.shape()[1];
  const Array<T> strips = context.allocate<T>({strips_for(rows), dimension, kWidth});
  const T* source = points.data_as<T>();
  T* target = strips.data();
  Executor(context).for_each(
      "pack strips", strips.rows() * kWidth, [=] VOXNEAR_DEVICE(std::int64_t row) {
        T* column = target + row / kWidth * kWidth * dimension + row % kWidth;
        bool finite = row < rows;
        for (std::int64_t axis = 0; row < rows && axis < dimension; ++axis) {
          const T x = source[row * dimension + axis];
          column[axis * kWidth] = x;
          finite &= Real<T>::is_finite(x);
        }
        for (std::int64_t axis = 0; !finite && axis < dimension; ++axis) {
          column[axis * kWidth] = Real<T>::kNaN;
        }
      });
  return strips;
}

}  // namespace

AnyArray pack_strips(Context& context, const AnyView& points) {
  return visit_dtype<float, double>(
      points.dtype(), [&]<class T>(T) { return typed_pack_strips<T>(context, points); });
}

}  // namespace voxnear::detail::search
