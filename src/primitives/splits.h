#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "core/context.h"
#include "core/op.h"
#include "primitives/partition_point.h"
#include "voxnear/kernel/qualifiers.h"

namespace voxnear::detail {

/// A batch's members as kernels see them.
struct SplitsView {
  /// `[members + 1]`, or null for one member, which then costs no upload.
  const std::int64_t* offsets = nullptr;
  std::int64_t members = 1;
  std::int64_t rows = 0;

  /// The first row of `member`, which may be `members`.
  [[nodiscard]] VOXNEAR_HOST_DEVICE std::int64_t begin(std::int64_t member) const {
    return offsets != nullptr ? offsets[member] : member * rows;
  }

  [[nodiscard]] VOXNEAR_HOST_DEVICE std::int64_t end(std::int64_t member) const {
    return begin(member + 1);
  }

  /// The member that holds `row`.
  [[nodiscard]] VOXNEAR_HOST_DEVICE std::int64_t member_of(std::int64_t row) const {
    return partition_point(1, members, [&](std::int64_t g) { return offsets[g] <= row; }) - 1;
  }
};

/// Valid row splits on a context's device.
struct Splits {
  Array<std::int64_t> offsets;  ///< empty for one member
  std::int64_t members = 1;
  std::int64_t rows = 0;
  /// The same offsets on the host, for one member too. Empty if they were on the device and
  /// unchecked.
  std::vector<std::int64_t> host;

  [[nodiscard]] SplitsView view() const { return {offsets.data(), members, rows}; }
};

/// Checks the argument `name` as the splits of `rows` rows, and puts a copy on the device.
///
/// Splits that are on a GPU cost one wait. With `check` off they cost none, and invalid ones act as
/// if the first member held every row, so kernels stay in bounds.
VOXNEAR_API Splits prepare_splits(Context& context, const RowSplits& splits, std::int64_t rows,
                                  std::string_view name, bool check = true);

/// Copies splits that are on the device to int64, replacing invalid ones as described above.
VOXNEAR_API extern Op<Array<std::int64_t>(Context&, const AnyView& splits, std::int64_t rows)>
    sanitize_splits_op;

}  // namespace voxnear::detail
