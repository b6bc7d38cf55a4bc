#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "voxnear/array.h"
#include "voxnear/device.h"
#include "voxnear/export.h"
#include "voxnear/kernel/grid_view.h"
#include "voxnear/stream.h"
#include "voxnear/view.h"

namespace voxnear {

namespace detail {
class LeafTable;
class Members;

/// As a struct's first field, makes callers name the fields that they give.
struct ByName {
  explicit ByName() = default;
};
}  // namespace detail

using Vec3 = std::array<double, 3>;

/// A voxel size or an origin: one number, three numbers, or three for each member.
struct PerMember {
  PerMember(double all) : PerMember(all, all, all) {}
  PerMember(double x, double y, double z) : values{Vec3{x, y, z}} {}
  PerMember(std::vector<Vec3> rows) : values(std::move(rows)), shared(false) {}

  std::vector<Vec3> values;
  bool shared = true;
};

/// A factor, a kernel size, a stride or the like: one integer, or one for each axis.
struct PerAxis {
  PerAxis(std::int64_t all) : values{all, all, all} {}
  PerAxis(std::int64_t x, std::int64_t y, std::int64_t z) : values{x, y, z} {}

  std::array<std::int64_t, 3> values;
};

/// Where a new grid lies in the world, and in memory. The centre of voxel `ijk` is at
/// `origin + ijk * voxel_size`.
struct GridOptions {
  PerMember voxel_size = 1.0;
  PerMember origin = 0.0;
  /// By default, the device of the source data.
  std::optional<Device> device = std::nullopt;
};

/// The members of a batch of meshes, how far voxels reach from them, and what `GridOptions` has.
struct MeshOptions {
  PerMember voxel_size = 1.0;
  PerMember origin = 0.0;
  /// In voxels, on each side. From sqrt(3) / 2 up, every voxel that a triangle touches is active.
  double band = 3;
  RowSplits vertex_splits = {};
  RowSplits face_splits = {};
  std::optional<Device> device = std::nullopt;
};

class ConvPlan;
struct MeshBand;

/// For the calls that return rows.
struct RowOptions {
  /// int32, or int64, which a grid of more than 2^31 voxels needs.
  DType index_dtype = DType::int32;
  /// Whether to check row splits that are on a GPU, which costs a wait.
  bool check = true;
};

/// Where a convolution's taps lie. On each axis `fine = stride * coarse + dilation * tap -
/// padding`. Fields are given by name, as in `{.stride = 2, .padding = 0}`, because `{2, 2, 1}` in
/// the same place is a stride.
struct WindowOptions {
  detail::ByName by_name{};
  PerAxis stride = 1;
  /// By default, `dilation * ((kernel_size - 1) / 2)`.
  std::optional<PerAxis> padding = {};
  PerAxis dilation = 1;
  /// The extent of the fine side from 0. A fine grid that is given must lie inside it.
  std::optional<PerAxis> shape = {};
};

/// What `WindowOptions` has, and the output of a plan. `Voxels` is `GridBatch` or `Sites`.
template <class Voxels>
struct PlanOptions {
  detail::ByName by_name{};
  PerAxis stride = 1;
  std::optional<PerAxis> padding = {};
  PerAxis dilation = 1;
  std::optional<PerAxis> shape = {};
  /// By default, what `conv_grid` gives. The input itself makes a submanifold convolution.
  const Voxels* output = nullptr;
};

/// A batch as its cubes of 8 x 8 x 8 voxels.
struct Leaves {
  Array<std::int32_t> origins;     ///< `[F, 3]`, multiples of 8
  Array<std::uint64_t> masks;      ///< `[F, 8]`: voxel (x, y, z) is bit `8 * y + z` of word x
  Array<std::int64_t> row_splits;  ///< `[B + 1]`, over the leaves
};

/// The entries of a kernel map that are not -1.
struct KernelPairs {
  AnyArray pairs;                  ///< `[P, 2]`: fine row, coarse row; by tap, then by coarse row
  Array<std::int64_t> tap_splits;  ///< `[taps + 1]`, over the pairs
};

/// B independent sparse voxel grids on one device. Immutable, and cheap to copy.
///
/// Voxels are numbered in NanoVDB's order, member after member; that number is the voxel's *row* in
/// any array of per-voxel data. A result outside int32 is a `ValueError`. Arrays come back in the
/// memory of the call's array argument, or on the grid's device if it has none.
class VOXNEAR_API GridBatch {
 public:
  /// The voxels that hold `[N, 3]` float32 or float64 points. Points that are not finite are
  /// skipped.
  static GridBatch from_points(const AnyView& points, const RowSplits& row_splits,
                               const GridOptions& options, const Stream& stream = {});

  /// The voxels at `[N, 3]` int32 or int64 coordinates, which may repeat.
  static GridBatch from_coords(const AnyView& ijk, const RowSplits& row_splits = {},
                               const GridOptions& options = {}, const Stream& stream = {});

  /// The inverse of `leaves`. Leaves may come in any order within a member, repeat, or be empty.
  static GridBatch from_leaves(const AnyView& origins, const AnyView& masks,
                               const RowSplits& row_splits = {}, const GridOptions& options = {},
                               const Stream& stream = {});

  /// The voxels (i, j, k) at which a bool array of `[X, Y, Z]` or `[B, X, Y, Z]` is true.
  static GridBatch from_dense(const AnyView& mask, const GridOptions& options = {},
                              const Stream& stream = {});

  /// The voxels whose centre is within the band of a triangle. `vertices` is `[V, 3]` float32 or
  /// float64; `faces` is `[F, 3]` int32 or int64, and indexes its own member's vertices. Triangles
  /// that are not finite are skipped.
  static GridBatch from_mesh(const AnyView& vertices, const AnyView& faces,
                             const MeshOptions& options, const Stream& stream = {});

  /// The same with each voxel's distance. Voxels must be cubes.
  static MeshBand from_mesh_with_distances(const AnyView& vertices, const AnyView& faces,
                                           const MeshOptions& options, const Stream& stream = {});

  /// The active voxels of a chain of NanoVDB grids in a uint8 buffer, which is read where it lies.
  /// Throws a `FormatError` that names the place if it is cut, corrupt or unsupported.
  static GridBatch from_nanovdb(const AnyView& buffer, std::optional<Device> device = std::nullopt,
                                const Stream& stream = {});

  /// The members of one or more batches on the same device, in order.
  static GridBatch concat(std::span<const GridBatch> grids, const Stream& stream = {});

  // What the host knows. None of these touches the device.

  [[nodiscard]] Device device() const;
  /// B, the number of members.
  [[nodiscard]] std::int64_t size() const;
  [[nodiscard]] std::int64_t num_voxels() const;
  [[nodiscard]] std::int64_t num_leaves() const;
  /// `[B + 1]`: member g has rows `row_splits()[g]` up to `row_splits()[g + 1]`.
  [[nodiscard]] std::vector<std::int64_t> row_splits() const;
  [[nodiscard]] std::vector<Vec3> voxel_size() const;
  [[nodiscard]] std::vector<Vec3> origin() const;
  /// One for each member; empty unless it was given or read.
  [[nodiscard]] std::vector<std::string> names() const;

  /// The same voxels, in the same memory, elsewhere in the world.
  [[nodiscard]] GridBatch with_transform(const PerMember& voxel_size,
                                         const PerMember& origin) const;

  /// The same grids, in the same memory, under names of at most 255 bytes.
  [[nodiscard]] GridBatch with_names(std::vector<std::string> names) const;

  /// Members `begin` up to `end`.
  [[nodiscard]] GridBatch slice(std::int64_t begin, std::int64_t end,
                                const Stream& stream = {}) const;

  /// The members listed, which may repeat.
  [[nodiscard]] GridBatch select(std::span<const std::int64_t> members,
                                 const Stream& stream = {}) const;

  /// The same grids on `device`. The stream is as for `AnyArray::copy_of`.
  [[nodiscard]] GridBatch to(Device device, const Stream& stream = {}) const;

  // New topologies. Each keeps the names, and the object's place in the world.

  /// Each voxel p becomes those from `factor * p` up to `factor * (p + 1)`.
  [[nodiscard]] GridBatch refine(const PerAxis& factor = 2, const Stream& stream = {}) const;

  /// Each voxel p becomes `floor(p / factor)`.
  [[nodiscard]] GridBatch coarsen(const PerAxis& factor = 2, const Stream& stream = {}) const;

  /// Adds each voxel's 6, 18 or 26 neighbours, `steps` times.
  [[nodiscard]] GridBatch dilate(std::int64_t steps = 1, int connectivity = 26,
                                 const Stream& stream = {}) const;

  /// Drops the voxels that lack one of their 6, 18 or 26 neighbours, `steps` times.
  [[nodiscard]] GridBatch erode(std::int64_t steps = 1, int connectivity = 26,
                                const Stream& stream = {}) const;

  /// The voxels whose entry in `keep`, one bool for each, is true.
  [[nodiscard]] GridBatch prune(const AnyView& keep, const Stream& stream = {}) const;

  /// Union, member by member. The transforms must be equal up to rounding, here and below.
  [[nodiscard]] GridBatch merge(const GridBatch& other, const Stream& stream = {}) const;
  [[nodiscard]] GridBatch intersect(const GridBatch& other, const Stream& stream = {}) const;
  [[nodiscard]] GridBatch subtract(const GridBatch& other, const Stream& stream = {}) const;

  // Sparse convolution. `WindowOptions` says where the taps lie, and they are numbered with z
  // fastest. A stride alone may stand for the window.

  /// Every coarse voxel that reaches an active voxel of this, the fine grid. With a `shape`, only
  /// those that a dense convolution has.
  [[nodiscard]] GridBatch conv_grid(const PerAxis& kernel_size, const WindowOptions& window,
                                    const Stream& stream = {}) const;
  [[nodiscard]] GridBatch conv_grid(const PerAxis& kernel_size, const PerAxis& stride = 1,
                                    const Stream& stream = {}) const;

  /// Every fine voxel that this, the coarse grid, reaches. With a `shape`, only those inside it.
  [[nodiscard]] GridBatch conv_transpose_grid(const PerAxis& kernel_size,
                                              const WindowOptions& window,
                                              const Stream& stream = {}) const;
  [[nodiscard]] GridBatch conv_transpose_grid(const PerAxis& kernel_size, const PerAxis& stride = 1,
                                              const Stream& stream = {}) const;

  /// `[coarse voxels, taps]`: the row in this, the fine grid, that each tap reaches, or -1.
  [[nodiscard]] AnyArray kernel_map(const GridBatch& coarse, const PerAxis& kernel_size,
                                    const WindowOptions& window, const RowOptions& options = {},
                                    const Stream& stream = {}) const;
  [[nodiscard]] AnyArray kernel_map(const GridBatch& coarse, const PerAxis& kernel_size,
                                    const PerAxis& stride = 1, const RowOptions& options = {},
                                    const Stream& stream = {}) const;

  /// The same map as a list of pairs.
  [[nodiscard]] KernelPairs kernel_pairs(const GridBatch& coarse, const PerAxis& kernel_size,
                                         const WindowOptions& window,
                                         const RowOptions& options = {},
                                         const Stream& stream = {}) const;
  [[nodiscard]] KernelPairs kernel_pairs(const GridBatch& coarse, const PerAxis& kernel_size,
                                         const PerAxis& stride = 1, const RowOptions& options = {},
                                         const Stream& stream = {}) const;

  /// A plan for `conv` and `pool` (voxnear/conv.h) from this, the fine grid.
  /// `grid.conv_plan(3, {.output = &grid})` is a submanifold convolution.
  [[nodiscard]] ConvPlan conv_plan(const PerAxis& kernel_size,
                                   const PlanOptions<GridBatch>& options = {},
                                   const Stream& stream = {}) const;

  // Voxels and rows.

  /// `[voxels, 3]`: each row's coordinates.
  [[nodiscard]] Array<std::int32_t> coords(const Stream& stream = {}) const;

  /// `[voxels, 3]`: each row's centre in the world, as float32 or float64.
  [[nodiscard]] AnyArray centers(DType dtype = DType::float64, const Stream& stream = {}) const;

  [[nodiscard]] Leaves leaves(const Stream& stream = {}) const;

  /// The row of each of `[N, 3]` int32 or int64 coordinates, or -1.
  [[nodiscard]] AnyArray lookup(const AnyView& ijk, const RowSplits& row_splits = {},
                                const RowOptions& options = {}, const Stream& stream = {}) const;

  /// The row of the voxel that holds each of `[N, 3]` float32 or float64 points, or -1.
  [[nodiscard]] AnyArray lookup_points(const AnyView& points, const RowSplits& row_splits = {},
                                       const RowOptions& options = {},
                                       const Stream& stream = {}) const;

  /// For each voxel, the row of the same coordinates in `other`, or -1.
  [[nodiscard]] AnyArray rows_in(const GridBatch& other, const RowOptions& options = {},
                                 const Stream& stream = {}) const;

  /// A handle for the caller's kernels, which may use it in the later work of `stream`.
  [[nodiscard]] GridView view(const Stream& stream = {}) const;

  /// Keeps the grid's memory from reuse until the work that is now on `stream` is done. Call it
  /// after launching kernels that use `view`, if the grid may be dropped before they finish.
  void record_use(const Stream& stream = {}) const;

  // NanoVDB.

  /// B `ValueOnIndex` grids of version 32.9.0, back to back.
  [[nodiscard]] Array<std::uint8_t> to_nanovdb(const Stream& stream = {}) const;

  /// `[B + 1]`: the byte at which each grid of `to_nanovdb` starts, and the total.
  [[nodiscard]] std::vector<std::int64_t> nanovdb_offsets() const;

  // For voxnear's own use.

  GridBatch(detail::LeafTable table, detail::Members members);
  [[nodiscard]] const detail::LeafTable& table() const { return *table_; }
  [[nodiscard]] const detail::Members& members() const { return *members_; }

 private:
  [[nodiscard]] GridBatch with_table(detail::LeafTable table) const;
  [[nodiscard]] GridBatch with_members(detail::Members members) const;

  std::shared_ptr<const detail::LeafTable> table_;
  std::shared_ptr<const detail::Members> members_;
};

struct MeshBand {
  GridBatch grid;
  Array<float> distances;  ///< from each voxel's centre to the nearest triangle, in world units
};

}  // namespace voxnear
