#pragma once

#include "voxnear/array.h"
#include "voxnear/conv.h"
#include "voxnear/export.h"
#include "voxnear/reduce.h"

namespace voxnear {

/// `[output rows, width]`: the `max` or `mean` of the features at each row's active taps, or 0 if
/// it has none. Types and widths are as for `conv`. The plan's output must not repeat a voxel. It
/// runs on the plan's device, and the result is in the memory of the features.
VOXNEAR_API AnyArray pool(const AnyView& features, const ConvPlan& plan,
                          Reduction reduce = Reduction::max, const Stream& stream = {});

/// The gradient of `pool`'s features, from that of its `result`. Every input that equals a maximum
/// gets that maximum's whole gradient. For a mean, `features` and `result` are not read, and may be
/// empty. The result is in the memory of `gradient`.
VOXNEAR_API AnyArray pool_gradient(const AnyView& gradient, const AnyView& features,
                                   const AnyView& result, const ConvPlan& plan,
                                   Reduction reduce = Reduction::max, const Stream& stream = {});

}  // namespace voxnear
