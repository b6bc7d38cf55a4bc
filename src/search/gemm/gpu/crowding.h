#pragma once

// The product of two sketches cannot tell apart points that are several hundred times nearer to
// each other than to the centre. Where many pairs are that close, as in tight clusters far apart,
// it rules out too little. The L2 filter then sums squared differences of the points themselves,
// which takes twice the arithmetic and no matrix units, but is as sharp as s is.

#include <cstdint>

#include "search/gemm/sketch.h"

namespace voxnear::detail::search {

/// How many of a sample of pairs are too close for a filter with this rounding, as one number on
/// the device. It is empty where the cloud is too small to matter, and for the other metrics.
Array<std::int32_t> count_close_pairs(Context& context, const Cloud& cloud, const Frames& frames,
                                      Rounding rounding);

}  // namespace voxnear::detail::search
