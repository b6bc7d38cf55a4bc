// Finds the voxels of points through a hash table's claims.

#include <algorithm>

#include "algorithms/downsample/ops.h"
#include "backend/executor.h"
#include "core/checks.h"
#include "hash/kernels/probing.h"
#include "primitives/kernels/elements.h"
#include "primitives/kernels/voxel_rule.h"

namespace voxnear::detail::hash {
namespace {

/// In `Claims::slots`, a row that takes no part. Claims are negative.
constexpr std::int32_t kLeftOut = 0;

template <class Key>
void write_keys(Context& context, const AnyView& points, const VoxelFrame& frame,
                const SplitsView& splits, Key* keys, std::int64_t width, const Claims& claims,
                std::int32_t* misfit) {
  const void* data = points.data();
  const bool wide = points.dtype() == DType::float64;
  Executor(context).for_each("voxel keys", claims.rows, [=] VOXNEAR_DEVICE(std::int64_t row) {
    constexpr double kEdge = sizeof(Key) == 4 ? 0x1p31 : 0x1p63;
    bool finite = true;
    bool fits = true;
    VOXNEAR_UNROLL
    for (int axis = 0; axis < 3; ++axis) {
      const double position =
          load_real(data, wide ? DType::float64 : DType::float32, 3 * row + axis);
      const double voxel = voxel_index(position, frame.origin[axis], frame.size[axis]);
      finite &= !is_nan(position * 0);
      fits &= voxel >= -kEdge && voxel < kEdge;
      keys[width * row + axis] = fits ? static_cast<Key>(voxel) : 0;
    }
    if (width == 4) keys[4 * row + 3] = static_cast<Key>(splits.member_of(row));
    claims.fresh[row] = fits;
    if (!fits) claims.slots[row] = kLeftOut;
    if (finite && !fits) atomic_min(misfit, static_cast<std::int32_t>(row));
  });
}

void voxel_keys(Context& context, const AnyView& points, const VoxelFrame& frame,
                const SplitsView& splits, const AnyView& keys, const Claims& claims,
                std::int32_t* misfit) {
  visit_dtype<std::int32_t, std::int64_t>(keys.dtype(), [&]<class Key>(Key) {
    write_keys(context, points, frame, splits, static_cast<Key*>(keys.mutable_data()),
               keys.shape()[1], claims, misfit);
  });
}

void number_voxels(Context& context, const HashEntry* entries, const Claims& claims,
                   const std::int32_t* ranks, const SplitsView& splits, std::int32_t* first_rows,
                   std::int64_t* voxel_splits) {
  Executor executor(context);
  executor.for_each("voxel splits", splits.members + 1, [=] VOXNEAR_DEVICE(std::int64_t member) {
    voxel_splits[member] = ranks[splits.begin(member)];
  });
  const auto claimed_entry = [=](std::int64_t row) {
    return entries + std::max(~claims.slots[row], 0);
  };
  for_each_entry(executor, "number voxels", claims.rows, claimed_entry,
                 [=] VOXNEAR_DEVICE(std::int64_t row) {
                   const std::int32_t claimed = claims.slots[row];
                   if (claims.fresh[row]) {
                     claims.slots[row] = ranks[row];
                     first_rows[ranks[row]] = static_cast<std::int32_t>(row);
                   } else {
                     claims.slots[row] = claimed == kLeftOut ? -1 : ranks[entries[~claimed].slot()];
                   }
                 });
}

const Implements voxel_keys_registration(voxel_keys_op, voxel_keys);
const Implements number_voxels_registration(number_voxels_op, number_voxels);

}  // namespace
}  // namespace voxnear::detail::hash
