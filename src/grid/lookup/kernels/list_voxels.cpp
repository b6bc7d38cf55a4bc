// Arrays with one row for each voxel or leaf.

#include <algorithm>
#include <type_traits>

#include "core/checks.h"
#include "grid/ops.h"
#include "grid/table/kernels/leaf_mask.h"

namespace voxnear::detail {
namespace {

/// Calls `prepare(leaf)` once for each leaf, and then what that returns with `(row, x, y, z)` for
/// each of its voxels. Neighbouring lanes get neighbouring rows.
template <class Prepare>
void for_each_voxel(Executor& executor, const char* name, TableView table, Prepare prepare) {
  executor.for_each_group<VoxelList>(
      name, table.leaf_count,
      [=] VOXNEAR_DEVICE(const Group& group, std::int64_t i, VoxelList& list) {
        const Leaf leaf = table.leaves[i];
        const std::int64_t first = table.rows[i].first;
        const auto visit = prepare(leaf);
        const int count = list.fill(group, table, i);
        for (int voxel = group.lane(); voxel < count; voxel += Group::kLanes) {
          const int slot = list.slots[voxel];
          visit(first + voxel, leaf.x + (slot >> 6), leaf.y + (slot >> 3 & 7), leaf.z + (slot & 7));
        }
      });
}

template <class T>
struct WritePositions {
  VOXNEAR_DEVICE auto operator()(const Leaf& leaf) const {
    return [=, this](std::int64_t row, std::int32_t x, std::int32_t y, std::int32_t z) {
      const std::int32_t ijk[3] = {x, y, z};
      VOXNEAR_UNROLL
      for (int axis = 0; axis < 3; ++axis) {
        if constexpr (std::is_integral_v<T>) {
          out[3 * row + axis] = ijk[axis];
        } else {
          const Transform transform = transforms[leaf.member];
          out[3 * row + axis] =
              static_cast<T>(transform.origin[axis] + ijk[axis] * transform.voxel_size[axis]);
        }
      }
    };
  }

  TransformsView transforms;
  T* out;
};

void list_voxels(Context& context, const LeafTable& table, const TransformsView& transforms,
                 const AnyView& out) {
  Executor executor(context);
  visit_dtype<std::int32_t, float, double>(out.dtype(), [&]<class T>(T) {
    for_each_voxel(executor, "list voxels", table.view(),
                   WritePositions<T>{transforms, static_cast<T*>(out.mutable_data())});
  });
}

struct WriteRows {
  VOXNEAR_DEVICE auto operator()(const Leaf& leaf) const {
    const std::int32_t match = other.find_leaf(leaf.member, leaf.x, leaf.y, leaf.z);
    return [this, match](std::int64_t row, std::int32_t x, std::int32_t y, std::int32_t z) {
      out.set(row, other.lookup_in_leaf(match, x, y, z));
    };
  }

  GridView other;
  RowOutput out;
};

void rows_in(Context& context, const LeafTable& table, const LeafTable& other, RowOutput out) {
  Executor executor(context);
  for_each_voxel(executor, "rows in", table.view(), WriteRows{other.lookup_view(), out});
}

void list_leaves(Context& context, const LeafTable& table, const Leaves& out) {
  const TableView view = table.view();
  std::int32_t* origins = out.origins.data();
  std::int64_t* splits = out.row_splits.data();
  context.copy_bytes(out.masks.data(), view.masks, table.leaves() * sizeof(LeafMask));
  Executor(context).for_each("list leaves", std::max(table.leaves(), table.members() + 1),
                             [=] VOXNEAR_DEVICE(std::int64_t i) {
                               if (i <= view.members) splits[i] = view.starts[i].leaf;
                               if (i >= view.leaf_count) return;
                               const Leaf leaf = view.leaves[i];
                               origins[3 * i] = leaf.x;
                               origins[3 * i + 1] = leaf.y;
                               origins[3 * i + 2] = leaf.z;
                             });
}

const Implements voxels_registration(list_voxels_op, list_voxels);
const Implements rows_registration(rows_in_op, rows_in);
const Implements leaves_registration(list_leaves_op, list_leaves);

}  // namespace
}  // namespace voxnear::detail
