#pragma once

// Reading rows of coordinates or points as voxels, and finding their bounds.

#include <cstdint>
#include <type_traits>

#include "core/text.h"
#include "grid/ops.h"
#include "grid/table/kernels/leaf_mask.h"
#include "primitives/integers.h"
#include "primitives/kernels/chunk_scan.h"
#include "primitives/kernels/voxel_rule.h"

namespace voxnear::detail {

struct Voxel {
  enum class State : std::uint8_t { valid, not_finite, out_of_range };

  std::int32_t at[3];
  State state;

  [[nodiscard]] VOXNEAR_DEVICE bool valid() const { return state == State::valid; }
};

/// The rows of a batch in *runs*, one for each thread. A run seldom has to search for a member more
/// than once. GPU lanes want neighbouring rows, so there the runs of a group are interleaved.
template <class T>
class VoxelReader {
 public:
  static constexpr int kRunRows = Executor::kIsGpu ? 4 : 64;

  explicit VoxelReader(const Positions& positions)
      : data_(positions.array.data_as<T>()),
        splits_(positions.splits),
        transforms_(positions.transforms) {}

  [[nodiscard]] std::int64_t runs() const {
    return ceil_div(splits_.rows, kRunRows * Group::kLanes) * Group::kLanes;
  }

  /// The i-th row of a run, which may lie past the last.
  [[nodiscard]] VOXNEAR_DEVICE static std::int64_t row_of(std::int64_t run, int i) {
    return (run / Group::kLanes * kRunRows + i) * Group::kLanes + run % Group::kLanes;
  }

  /// Calls `visit(row, member, voxel)` for each row of a run.
  template <class Visit>
  VOXNEAR_DEVICE void read(std::int64_t run, Visit visit) const {
    auto member =
        static_cast<std::int32_t>(splits_.member_of(minimum(row_of(run, 0), splits_.rows - 1)));
    if constexpr (Executor::kIsGpu) {
      // Each step is its own loop, so that the rows' loads are all in flight together.
      const auto row_within = [&](int i) { return minimum(row_of(run, i), splits_.rows - 1); };
      std::int32_t members[kRunRows];
      VOXNEAR_UNROLL
      for (int i = 0; i < kRunRows; ++i) {
        if (row_within(i) >= splits_.end(member))
          member = static_cast<std::int32_t>(splits_.member_of(row_within(i)));
        members[i] = member;
      }
      Voxel voxels[kRunRows];
      VOXNEAR_UNROLL
      for (int i = 0; i < kRunRows; ++i) voxels[i] = voxel_of(row_within(i), members[i]);
      VOXNEAR_UNROLL
      for (int i = 0; i < kRunRows; ++i) {
        if (row_of(run, i) < splits_.rows) visit(row_of(run, i), members[i], voxels[i]);
      }
    } else {
      const std::int64_t end = minimum(splits_.rows, (run + 1) * kRunRows);
      for (std::int64_t row = run * kRunRows; row < end; ++member) {
        for (const std::int64_t stop = minimum(end, splits_.end(member)); row < stop; ++row) {
          visit(row, member, voxel_of(row, member));
        }
      }
    }
  }

 private:
  [[nodiscard]] VOXNEAR_DEVICE Voxel voxel_of(std::int64_t row, std::int32_t member) const {
    Voxel voxel{};
    bool finite = true;
    bool fits = true;
    VOXNEAR_UNROLL
    for (int axis = 0; axis < 3; ++axis) {
      const T value = data_[3 * row + axis];
      if constexpr (std::is_integral_v<T>) {
        fits &= fits_int32(value);
        voxel.at[axis] = static_cast<std::int32_t>(value);
      } else {
        const Transform transform = transforms_[member];
        const double index = voxel_index(value, transform.origin[axis], transform.voxel_size[axis]);
        finite &= value * 0 == 0;
        fits &= index >= INT32_MIN && index <= INT32_MAX;
        voxel.at[axis] = fits ? static_cast<std::int32_t>(index) : 0;
      }
    }
    using enum Voxel::State;
    voxel.state = fits ? valid : finite ? out_of_range : not_finite;
    return voxel;
  }

  const T* data_;
  SplitsView splits_;
  TransformsView transforms_;
};

struct RowBounds {
  Box box;
  std::int64_t first_refused = INT64_MAX;

  VOXNEAR_HOST_DEVICE friend RowBounds operator+(const RowBounds& a, const RowBounds& b) {
    return {a.box + b.box, a.first_refused < b.first_refused ? a.first_refused : b.first_refused};
  }
};

/// Refuses the rows that are outside int32 or have any of `zero_bits` set.
template <class T>
VOXNEAR_DEVICE RowBounds bound_run(const VoxelReader<T>& reader, std::int64_t run,
                                   std::int32_t zero_bits) {
  RowBounds bounds;
  reader.read(run, [&](std::int64_t row, std::int32_t /*member*/, const Voxel& voxel) {
    const auto [x, y, z] = voxel.at;
    if (voxel.valid() && ((x | y | z) & zero_bits) == 0) {
      bounds.box = bounds.box + Box{{x, y, z}, {x, y, z}};
    } else if (voxel.state != Voxel::State::not_finite) {
      bounds.first_refused = minimum(bounds.first_refused, row);
    }
  });
  return bounds;
}

/// The same for all runs, with one wait.
template <class T>
RowBounds bound_rows(Executor& executor, const VoxelReader<T> reader, std::int32_t zero_bits) {
  const auto sums = sum_chunks<RowBounds>(
      executor, "bound rows", reader.runs(),
      [=] VOXNEAR_DEVICE(std::int64_t run) { return bound_run(reader, run, zero_bits); });
  return sums.read_total(executor.context());
}

/// The box, or a `ValueError` whose message is the first refused row, then `rule`.
template <class T>
Box checked_box(Context& context, const RowBounds& bounds, const Positions& positions,
                const char* name, const char* rule) {
  if (bounds.first_refused == INT64_MAX) return bounds.box;
  const std::vector<T> row =
      context.download(positions.array.data_as<T>() + 3 * bounds.first_refused, 3);
  throw ValueError(text(name, "[", bounds.first_refused, "] is (", row[0], ", ", row[1], ", ",
                        row[2], "), but ", rule));
}

}  // namespace voxnear::detail
