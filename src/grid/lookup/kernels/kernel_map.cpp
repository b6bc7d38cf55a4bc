// The rows that each tap of a convolution joins.

#include <algorithm>

#include "grid/ops.h"
#include "grid/table/kernels/leaf_mask.h"
#include "primitives/kernels/chunk_scan.h"

namespace voxnear::detail {
namespace {

// A coarse leaf whose taps stay within 4 x 4 x 4 fine leaves finds those once, and then reads only
// their masks. That covers kernels of up to 17 at stride 1, and 11 at stride 2.
constexpr int kNearLeaves = 4;

struct Neighbourhood {
  VoxelList voxels;
  std::int32_t leaves[kNearLeaves * kNearLeaves * kNearLeaves];
};

/// Divides numbers below 2^32 / divisor with one multiplication.
class SmallDivisor {
 public:
  explicit SmallDivisor(std::int64_t divisor)
      : divisor_(static_cast<std::uint32_t>(divisor)),
        inverse_(static_cast<std::uint32_t>(UINT32_MAX / divisor + 1)) {}

  /// Divides `value` in place, and returns the remainder.
  VOXNEAR_DEVICE int divide(std::uint32_t& value) const {
    const std::uint32_t whole = value;
    value = divisor_ == 1 ? whole : multiply_high(whole, inverse_);
    return static_cast<int>(whole - value * divisor_);
  }

 private:
  std::uint32_t divisor_;
  std::uint32_t inverse_;
};

/// A table of rows, laid out by voxel or by tap.
struct TapTable {
  RowOutput rows;
  std::int64_t voxel_step;
  std::int64_t tap_step;
};

void map_near(Executor& executor, GridView fine, TableView coarse, Relation relation,
              TapTable out) {
  const SmallDivisor by_y(relation.axes[1].size);
  const SmallDivisor by_z(relation.axes[2].size);
  const auto taps = static_cast<int>(relation.taps());
  executor.for_each_group<Neighbourhood>(
      "map near taps", coarse.leaf_count,
      [=] VOXNEAR_DEVICE(const Group& group, std::int64_t i, Neighbourhood& near) {
        const Leaf leaf = coarse.leaves[i];
        const std::int32_t origin[3] = {leaf.x, leaf.y, leaf.z};
        std::int64_t corner[3];
        int start[3];  // of the first voxel's first tap, from the corner
        int end[3];
        int stride[3];
        int step[3];  // from one tap to the next
        VOXNEAR_UNROLL
        for (int axis = 0; axis < 3; ++axis) {
          const AxisRelation& r = relation.axes[axis];
          corner[axis] = r.first_fine(origin[axis]) & ~7;
          start[axis] = static_cast<int>(r.first_fine(origin[axis]) & 7);
          end[axis] = static_cast<int>(r.last_fine(origin[axis] + 7) - corner[axis]);
          stride[axis] = static_cast<int>(r.stride);
          step[axis] = static_cast<int>(r.dilation);
        }
        for (int n = group.lane(); n < kNearLeaves * kNearLeaves * kNearLeaves;
             n += Group::kLanes) {
          const int x = n / (kNearLeaves * kNearLeaves) * 8;
          const int y = n / kNearLeaves % kNearLeaves * 8;
          const int z = n % kNearLeaves * 8;
          if (x > end[0] || y > end[1] || z > end[2]) continue;
          near.leaves[n] =
              find_leaf(fine, leaf.member, corner[0] + x, corner[1] + y, corner[2] + z);
        }
        const int voxels = near.voxels.fill(group, coarse, i);
        const std::int64_t first = coarse.rows[i].first * out.voxel_step;

        // Lanes take taps, so that in a table by voxel they write side by side. With few taps,
        // several voxels share the group.
        const int voxels_at_once = maximum(1, Group::kLanes / taps);
        for (int turn = group.lane(); turn < taps * voxels_at_once; turn += Group::kLanes) {
          const int tap = turn % taps;
          auto rest = static_cast<std::uint32_t>(tap);
          const int tap_z = start[2] + step[2] * by_z.divide(rest);
          const int tap_y = start[1] + step[1] * by_y.divide(rest);
          const int tap_x = start[0] + step[0] * static_cast<int>(rest);
          for (int voxel = turn / taps; voxel < voxels; voxel += voxels_at_once) {
            const int slot = near.voxels.slots[voxel];
            const int x = tap_x + stride[0] * (slot >> 6);
            const int y = tap_y + stride[1] * (slot >> 3 & 7);
            const int z = tap_z + stride[2] * (slot & 7);
            const std::int32_t found =
                near.leaves[((x >> 3) * kNearLeaves + (y >> 3)) * kNearLeaves + (z >> 3)];
            out.rows.set(first + voxel * out.voxel_step + tap * out.tap_step,
                         fine.lookup_in_leaf(found, x, y, z));
          }
        }
      });
}

void map_far(Executor& executor, GridView fine, TableView coarse, Relation relation, TapTable out) {
  executor.for_each_group<VoxelList>(
      "map far taps", coarse.leaf_count,
      [=] VOXNEAR_DEVICE(const Group& group, std::int64_t i, VoxelList& list) {
        const Leaf leaf = coarse.leaves[i];
        const auto [along_x, along_y, along_z] = relation.axes;
        const std::int64_t taps = relation.taps();
        const std::int64_t entries = list.fill(group, coarse, i) * taps;
        for (std::int64_t entry = group.lane(); entry < entries; entry += Group::kLanes) {
          const std::int64_t voxel = entry / taps;
          const std::int64_t tap = entry % taps;
          const int slot = list.slots[voxel];
          const std::int64_t x = along_x.first_fine(leaf.x + (slot >> 6)) +
                                 along_x.dilation * (tap / along_z.size / along_y.size);
          const std::int64_t y = along_y.first_fine(leaf.y + (slot >> 3 & 7)) +
                                 along_y.dilation * (tap / along_z.size % along_y.size);
          const std::int64_t z =
              along_z.first_fine(leaf.z + (slot & 7)) + along_z.dilation * (tap % along_z.size);
          out.rows.set(
              (coarse.rows[i].first + voxel) * out.voxel_step + tap * out.tap_step,
              fine.lookup_in_leaf(find_leaf(fine, leaf.member, x, y, z), static_cast<int>(x & 7),
                                  static_cast<int>(y & 7), static_cast<int>(z & 7)));
        }
      });
}

void map_taps(Executor& executor, const LeafTable& fine, const LeafTable& coarse,
              const Relation& relation, const TapTable& out) {
  const bool near = std::ranges::all_of(relation.axes, [](const AxisRelation& axis) {
    return (-axis.pad & 7) + 7 * axis.stride + axis.span() <= 8 * kNearLeaves;
  });
  (near ? map_near : map_far)(executor, fine.lookup_view(), coarse.view(), relation, out);
}

AnyArray kernel_map(Context& context, const LeafTable& fine, const LeafTable& coarse,
                    const Relation& relation, DType dtype) {
  Executor executor(context);
  AnyArray rows = context.allocate(dtype, {coarse.voxels(), relation.taps()});
  map_taps(executor, fine, coarse, relation, {RowOutput(rows), relation.taps(), 1});
  return rows;
}

// The pairs are the table laid out by tap, less its misses.
KernelPairs kernel_pairs(Context& context, const LeafTable& fine, const LeafTable& coarse,
                         const Relation& relation, DType dtype) {
  Executor executor(context);
  const std::int64_t voxels = coarse.voxels();
  const AnyArray by_tap = context.allocate(dtype, {relation.taps(), voxels});
  const RowOutput rows(by_tap);
  map_taps(executor, fine, coarse, relation, {rows, 1, voxels});

  const auto hit = [=] VOXNEAR_DEVICE(std::int64_t i) { return std::int64_t{rows.get(i) >= 0}; };
  const auto sums = sum_chunks<std::int64_t>(executor, "count pairs", by_tap.size(), hit);
  KernelPairs result{context.allocate(dtype, {sums.read_total(context), 2}),
                     context.allocate<std::int64_t>(relation.taps() + 1)};
  context.zero(result.tap_splits);
  const RowOutput pairs(result.pairs);
  std::int64_t* splits = result.tap_splits.data();
  scan_chunks<std::int64_t>(executor, "list pairs", sums, hit,
                            [=]
                            VOXNEAR_DEVICE(std::int64_t i, std::int64_t found, std::int64_t end) {
                              const std::int64_t voxel = i % voxels;
                              if (voxel + 1 == voxels) splits[i / voxels + 1] = end;
                              if (found == 0) return;
                              pairs.set(2 * end - 2, rows.get(i));
                              pairs.set(2 * end - 1, voxel);
                            });
  return result;
}

const Implements table_registration(kernel_map_op, kernel_map);
const Implements pairs_registration(kernel_pairs_op, kernel_pairs);

}  // namespace
}  // namespace voxnear::detail
