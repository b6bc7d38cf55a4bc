#include "search/common/reach.h"

#include "backend/executor.h"
#include "core/checks.h"
#include "search/common/numbers.h"

namespace voxnear::detail {
namespace {

template <class T, class Given>
AnyArray typed_limits(Context& context, const AnyView& radii, Metric metric,
                      std::uint32_t* first_invalid) {
  const Array<T> limits = context.allocate<T>(radii.size());
  const Given* given = radii.data_as<Given>();
  T* out = limits.data();
  Executor(context).for_each("limits", radii.size(), [=] VOXNEAR_DEVICE(std::int64_t q) {
    const bool valid = given[q] >= 0;
    out[q] = valid ? largest_s_within(static_cast<T>(given[q]), metric) : T{-1};
    if (!valid && first_invalid != nullptr) {
      atomic_min(first_invalid, static_cast<std::uint32_t>(q));
    }
  });
  return limits;
}

AnyArray limits(Context& context, const AnyView& radii, DType dtype, Metric metric,
                std::uint32_t* first_invalid) {
  return visit_dtype<float, double>(dtype, [&]<class T>(T) {
    return radii.dtype() == DType::float32
               ? typed_limits<T, float>(context, radii, metric, first_invalid)
               : typed_limits<T, double>(context, radii, metric, first_invalid);
  });
}

template <class T>
void typed_pad(Context& context, NeighborOutput output, std::int64_t count) {
  Executor(context).for_each("pad", count, [=] VOXNEAR_DEVICE(std::int64_t i) {
    search::put_neighbor(output, i, search::kNoRow, Real<T>::kInfinity);
  });
}

void pad(Context& context, const NeighborOutput& output, DType dtype, std::int64_t count) {
  visit_dtype<float, double>(dtype, [&]<class T>(T) { typed_pad<T>(context, output, count); });
}

const Implements limits_registration(limits_op, limits);
const Implements pad_registration(pad_op, pad);

}  // namespace
}  // namespace voxnear::detail
