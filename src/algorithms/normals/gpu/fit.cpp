// Normals on a GPU: a thread for each point.

#include "algorithms/normals/kernels/fit.h"

#include "core/checks.h"

namespace voxnear::detail {
namespace {

/// A thread has this many neighbours' loads in flight.
constexpr int kAtOnce = 8;

template <class T>
void fit_each(Executor& executor, const NormalFit<T> fit) {
  executor.for_each("fit normals", fit.tile.size, [=] VOXNEAR_DEVICE(std::int64_t i) {
    const std::int32_t* list = fit.tile.indices + fit.tile.list(i);
    // The first neighbour stands in for those that are missing, and adds nothing.
    const std::int32_t first = fit.is_point(list[0]) ? list[0] : 0;
    const Vector3 own = load_vector(fit.points, first);
    Moments moments;
    int count = 0;
    for (std::int64_t rank = 0; rank < fit.tile.k; rank += kAtOnce) {
      VOXNEAR_UNROLL
      for (int j = 0; j < kAtOnce; ++j) {
        const std::int32_t index = rank + j < fit.tile.k ? list[rank + j] : -1;
        count += fit.is_point(index);
        moments.add(load_vector(fit.points, fit.is_point(index) ? index : first) - own);
      }
    }
    const PrincipalAxes axes = principal_axes(moments.covariance(count));
    fit.write(fit.tile.row(i), own, count, upward(axes.least), axes.eigenvalues);
  });
}

void fit_normals(Context& context, const AnyView& points, const Neighborhoods& tile,
                 const Viewpoints& toward, const Normals& out) {
  Executor executor(context);
  visit_dtype<float, double>(points.dtype(), [&]<class T>(T) {
    fit_each(executor, NormalFit<T>(points, tile, toward, out));
  });
}

const Implements registration(fit_normals_op, fit_normals);

}  // namespace
}  // namespace voxnear::detail
