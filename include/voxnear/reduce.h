#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "voxnear/array.h"
#include "voxnear/export.h"
#include "voxnear/stream.h"
#include "voxnear/view.h"

namespace voxnear {

/// How several rows become one. `first`, `mode` and `lowest` are for `voxel_downsample` alone.
enum class Reduction : std::uint8_t { mean, first, sum, min, max, mode, lowest };

/// Reads the name of a reduction, such as "mean".
VOXNEAR_API Reduction parse_reduction(std::string_view name);

struct ReduceOptions {
  /// Whether to fill `ReducedRows::saved`.
  bool for_gradient = false;
  /// Whether to refuse entries of `rows` that are out of range, which costs one wait. If not, they
  /// are skipped like -1.
  bool check = true;
  /// Where the work is done; by default where the features are.
  std::optional<Device> device = {};
};

struct ReducedRows {
  AnyArray features;
  /// What the gradient needs. For `mean`, the `[count]` numbers of rows; for `min` and `max`, the
  /// first row that has each result, or -1; for `sum`, nothing.
  Array<std::int32_t> saved;
};

/// Row r of the `[count, ...]` result is the mean, sum, min or max of the rows i of the `[N, ...]`
/// features for which `rows[i]` is r, or 0 if there is none. `rows` is int32 or int64, and -1 skips
/// a row. Features are of any floating type, and the 16-bit ones are summed in float32. The order
/// of every sum is fixed, so each run gives the same bytes. The results are in the memory of the
/// features.
VOXNEAR_API ReducedRows reduce_rows(const AnyView& features, const AnyView& rows,
                                    std::int64_t count, Reduction reduce = Reduction::mean,
                                    const ReduceOptions& options = {}, const Stream& stream = {});

/// The `[N, ...]` gradient of the features, from the `[count, ...]` one of the result. For `sum`
/// this is a gather, with 0 for row -1. Runs where `gradient` is, and never waits.
VOXNEAR_API AnyArray reduce_rows_gradient(const AnyView& gradient, const AnyView& rows,
                                          Reduction reduce, const AnyView& saved,
                                          const Stream& stream = {});

}  // namespace voxnear
