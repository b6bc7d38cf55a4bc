#pragma once

#include "algorithms/conv/ops.h"
#include "voxnear/pool.h"

namespace voxnear::detail::pool {

/// Writes each target's maximum or mean.
VOXNEAR_API extern Op<void(Context&, const conv::MapView&, Reduction, const AnyView& sources,
                           const AnyView& out)>
    pool_op;

struct Gradient {
  conv::MapView forward;
  conv::MapView reverse;
  Reduction reduce;
  AnyView gradient;
  AnyView features;
  AnyView result;
  AnyView out;
};

VOXNEAR_API extern Op<void(Context&, const Gradient&)> gradient_op;

// The public calls, on a plan's maps alone.

VOXNEAR_API AnyArray forward(const AnyView& features, const PlanMaps& plan, Reduction reduce,
                             const Stream& stream);
VOXNEAR_API AnyArray backward(const AnyView& gradient, const AnyView& features,
                              const AnyView& result, const PlanMaps& plan, Reduction reduce,
                              const Stream& stream);

}  // namespace voxnear::detail::pool
