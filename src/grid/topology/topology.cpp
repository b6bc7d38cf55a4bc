// New topologies from old: their checks, their bounds, and which kernels make them.

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <utility>

#include "core/checks.h"
#include "core/phase.h"
#include "core/text.h"
#include "grid/arguments.h"
#include "grid/ops.h"
#include "voxnear/grid_batch.h"

namespace voxnear {

using namespace detail;

constinit decltype(resample_op) detail::resample_op;
constinit decltype(octave_op) detail::octave_op;
constinit decltype(dilate_op) detail::dilate_op;
constinit decltype(erode_op) detail::erode_op;
constinit decltype(prune_op) detail::prune_op;
constinit decltype(merge_op) detail::merge_op;
constinit decltype(intersect_op) detail::intersect_op;

namespace {

// A relation costs the product over the axes of the leaves reached; one axis at a time costs their
// sum, but three builds.
constexpr double kMostLeavesReachedAtOnce = 125;

// Up to here a CPU dilates sooner step by step than at once, even where voxels are scattered.
constexpr std::int64_t kMostSingleSteps = 6;

/// Coordinates from `low` to `high` on one axis, which may lie outside int32.
struct Range {
  std::int64_t low = INT64_MIN;
  std::int64_t high = INT64_MAX;

  [[nodiscard]] bool fits() const { return low > high || (low >= INT32_MIN && high <= INT32_MAX); }

  friend bool operator==(const Range&, const Range&) = default;
};

/// Where a result's voxels may lie. By default, anywhere.
using Limits = std::array<Range, 3>;

/// The range of one side of a relation on an axis, given a box around the other side.
Range range_across(const Box& box, const Relation& relation, Side side, int axis,
                   const Range& limit = {}) {
  const AxisRelation& r = relation.axes[axis];
  const bool fine = side == Side::fine;
  return {std::max(limit.low, fine ? r.first_fine(box.low[axis]) : r.first_coarse(box.low[axis])),
          std::min(limit.high, fine ? r.last_fine(box.high[axis]) : r.last_coarse(box.high[axis]))};
}

/// A box around one side of a relation, given one around the other. Throws if the box leaves int32.
Box box_across(const Box& box, const Relation& relation, Side side, std::string_view operation,
               const Limits& limits = {}) {
  if (box.empty()) return {};
  Box result;
  for (int axis = 0; axis < 3; ++axis) {
    const Range range = range_across(box, relation, side, axis, limits[axis]);
    if (range.low > range.high) return {};
    if (!range.fits()) {
      throw ValueError(text(operation, " would make a voxel at ", std::string(1, "xyz"[axis]),
                            " = ", range.low < INT32_MIN ? range.low : range.high,
                            ", which is outside int32"));
    }
    result.low[axis] = static_cast<std::int32_t>(range.low);
    result.high[axis] = static_cast<std::int32_t>(range.high);
  }
  return result;
}

/// One of many steps. A context keeps the tables that it made, so each step has its own.
template <class Operation, class... Arguments>
LeafTable one_step(const Context& call, const Operation& op, const LeafTable& table,
                   const Arguments&... arguments) {
  Context context(call.device(), call.stream());
  context.reads(table.bytes());
  return op(context, table, arguments...);
}

/// Fails at once, not after a long search, if there is no memory for this many voxels.
void check_room(Context& context, double voxels) {
  constexpr double kLeavesWorthTrying = 1 << 24;
  const double leaves = voxels / 512;
  LeafTable::check_size(leaves);
  if (leaves > kLeavesWorthTrying) {
    static_cast<void>(context.allocate<LeafMask>(static_cast<std::int64_t>(leaves)));
  }
}

/// A lower bound on the voxels of one side of a relation.
double fewest_voxels(const LeafTable& table, const Relation& relation, Side side) {
  double of_one = table.voxels() > 0 ? 1 : 0;
  double of_all = side == Side::fine ? static_cast<double>(table.voxels()) : 0;
  for (const AxisRelation& axis : relation.axes) {
    const std::int64_t reached = side == Side::fine ? axis.size : axis.size / axis.stride;
    of_one *= static_cast<double>(reached);
    of_all *= static_cast<double>(std::min(axis.size, axis.stride));
  }
  return std::max(of_one, of_all);
}

/// One side of a relation from the other, an axis at a time. Axes that seem to leave int32 go last,
/// because the strides or limits of the others may drop the voxels that would.
LeafTable across_by_axis(Context& context, LeafTable table, const Relation& relation, Side side,
                         std::string_view operation, const Limits& limits) {
  std::array axes{0, 1, 2};
  std::ranges::stable_partition(axes, [&](int axis) {
    return range_across(table.bounds(), relation, side, axis, limits[axis]).fits();
  });
  for (const int axis : axes) {
    Relation one;
    Limits limit;
    one.axes[axis] = relation.axes[axis];
    limit[axis] = limits[axis];
    if (one == Relation{} && limit == Limits{}) continue;
    table = resample_op(context, table, one, side,
                        box_across(table.bounds(), one, side, operation, limit));
  }
  return table;
}

/// Dilation by 26 neighbours.
Relation cube_of(std::int64_t steps) { return Relation::cube({2 * steps + 1, 1, steps}); }

/// Two relations that make `relation` when applied in turn, of which one takes only shifts. On a
/// CPU they are several times faster than the matrices of the whole.
std::optional<std::pair<Relation, Relation>> in_two_steps(const Relation& relation, Side side) {
  const std::int64_t steps = relation.axes[0].pad;
  if (steps > 1 && steps <= kMostSingleSteps && relation == cube_of(steps)) {
    return {{cube_of(steps - 1), cube_of(1)}};
  }
  Relation rest;
  for (int axis = 0; axis < 3; ++axis) {
    const std::int64_t half = relation.axes[axis].size / 2;
    if (relation.axes[axis] != AxisRelation{2 * half, 2 * half, 0}) return std::nullopt;
    rest.axes[axis] = {half, half, 0};
  }
  // The shifts take the finer grid, which has more leaves.
  const Relation octave = Relation::cube({2, 2, 0});
  return side == Side::fine ? std::pair{rest, octave} : std::pair{octave, rest};
}

/// One side of a relation, from the other.
LeafTable across(const LeafTable& table, const Relation& relation, Side side,
                 std::string_view operation, const Stream& stream, const Limits& limits = {}) {
  Context context(table.device(), stream);
  context.reads(table.bytes());
  if (table.voxels() == 0) return table;
  bool cut = false;
  bool skips = false;
  bool fits = true;
  double reached = 1;
  for (int axis = 0; axis < 3; ++axis) {
    const AxisRelation& r = relation.axes[axis];
    const Range range = range_across(table.bounds(), relation, side, axis, limits[axis]);
    cut |= range != range_across(table.bounds(), relation, side, axis);
    skips |= side == Side::coarse && r.stride > 1 && (r.stride > r.size || r.dilation > 1);
    fits &= range.fits();
    reached *= static_cast<double>(leaves_reached(r, side));
  }
  if (!fits && (cut || skips)) {
    return across_by_axis(context, table, relation, side, operation, limits);
  }

  const Box box = box_across(table.bounds(), relation, side, operation, limits);
  if (!cut) {
    if (relation == Relation{}) return table;
    if (relation == Relation::cube({2, 2, 0})) return octave_op(context, table, side, box);
    if (relation == cube_of(1)) return dilate_op(context, table, 26, box);
    check_room(context, fewest_voxels(table, relation, side));
    if (const auto steps = in_two_steps(relation, side); steps && context.device().is_cpu()) {
      const LeafTable between = across(table, steps->first, side, operation, stream);
      return across(between, steps->second, side, operation, stream);
    }
  }
  return reached <= kMostLeavesReachedAtOnce
             ? resample_op(context, table, relation, side, box)
             : across_by_axis(context, table, relation, side, operation, limits);
}

/// One side of a convolution, from the other. A coarse voxel's centre is that of its middle tap.
GridBatch convolved(const GridBatch& grid, const Relation& relation, Side side,
                    const std::optional<PerAxis>& shape, std::string_view operation,
                    const Stream& stream) {
  Limits limits;
  std::vector<Transform> transforms = grid.members().transforms();
  for (int axis = 0; axis < 3; ++axis) {
    const AxisRelation& r = relation.axes[axis];
    if (shape) {
      const std::int64_t extent = shape->values[axis];
      limits[axis] = {0,
                      side == Side::fine ? extent - 1 : r.last_coarse(extent + r.pad - r.span())};
    }
    const std::int64_t middle = r.dilation * ((r.size - 1) / 2) - r.pad;
    for (Transform& transform : transforms) {
      double& size = transform.voxel_size[axis];
      if (side == Side::fine) size /= static_cast<double>(r.stride);
      if (middle != 0) {
        transform.origin[axis] += static_cast<double>(side == Side::fine ? -middle : middle) * size;
      }
      if (side == Side::coarse) size *= static_cast<double>(r.stride);
    }
  }
  return {across(grid.table(), relation, side, operation, stream, limits),
          Members(std::move(transforms), grid.members().names())};
}

Relation blocks_of(const PerAxis& factor) {
  check_positive(factor, "factor");
  const auto [x, y, z] = factor.values;
  return {{{x, x, 0}, {y, y, 0}, {z, z, 0}}};
}

/// The members with `change(voxel_size, origin, factor)` applied on each axis.
template <class Change>
Members rescaled(const Members& members, const PerAxis& factor, Change change) {
  std::vector<Transform> transforms = members.transforms();
  for (Transform& transform : transforms) {
    for (int axis = 0; axis < 3; ++axis) {
      change(transform.voxel_size[axis], transform.origin[axis],
             static_cast<double>(factor.values[axis]));
    }
  }
  return Members(std::move(transforms), members.names());
}

void check_morphology(std::int64_t steps, int connectivity) {
  if (steps < 0 || steps > INT32_MAX) {
    throw ValueError(text("steps must be from 0 to ", INT32_MAX, ", but is ", steps));
  }
  if (connectivity != 6 && connectivity != 18 && connectivity != 26) {
    throw ValueError(text("connectivity must be 6, 18 or 26, but is ", connectivity));
  }
}

void check_same_lattice(const GridBatch& grid, const GridBatch& other) {
  check_paired(grid, other, "other");
  if (&grid.members() == &other.members()) return;
  // Room for hundreds of roundings, as from refining and coarsening, yet far below a voxel.
  constexpr double kRelative = 1e-13;
  constexpr double kOfVoxel = 1e-9;
  for (std::int64_t member = 0; member < grid.size(); ++member) {
    const Transform& a = grid.members().transform(member);
    const Transform& b = other.members().transform(member);
    for (int axis = 0; axis < 3; ++axis) {
      const auto expect = [&](const char* name, double want, double have, double slack) {
        if (std::abs(want - have) <= kRelative * std::abs(want) + slack) return;
        throw ValueError(text("other must have the same transforms, but its ", name, "[", member,
                              ", ", axis, "] is ", have, ", not ", want));
      };
      expect("voxel_size", a.voxel_size[axis], b.voxel_size[axis], 0);
      expect("origin", a.origin[axis], b.origin[axis], kOfVoxel * a.voxel_size[axis]);
    }
  }
}

template <class Operation, class... Options>
LeafTable combine(const Operation& op, const GridBatch& grid, const GridBatch& other,
                  const Stream& stream, Options... options) {
  check_same_lattice(grid, other);
  Context context(grid.device(), stream);
  context.reads(grid.table().bytes(), other.table().bytes());
  return op(context, grid.table(), other.table(), options...);
}

}  // namespace

GridBatch GridBatch::refine(const PerAxis& factor, const Stream& stream) const {
  const Phase phase("GridBatch::refine");
  return {across(*table_, blocks_of(factor), Side::fine, "refine", stream),
          rescaled(*members_, factor, [](double& size, double& origin, double f) {
            origin -= (f - 1) * size / (2 * f);
            size /= f;
          })};
}

GridBatch GridBatch::coarsen(const PerAxis& factor, const Stream& stream) const {
  const Phase phase("GridBatch::coarsen");
  return {across(*table_, blocks_of(factor), Side::coarse, "coarsen", stream),
          rescaled(*members_, factor, [](double& size, double& origin, double f) {
            origin += (f - 1) * size / 2;
            size *= f;
          })};
}

GridBatch GridBatch::conv_grid(const PerAxis& kernel_size, const PerAxis& stride,
                               const Stream& stream) const {
  return conv_grid(kernel_size, WindowOptions{.stride = stride}, stream);
}

GridBatch GridBatch::conv_grid(const PerAxis& kernel_size, const WindowOptions& window,
                               const Stream& stream) const {
  const Phase phase("GridBatch::conv_grid");
  const Relation relation = convolution(kernel_size, window);
  if (window.shape) check_inside(*this, *window.shape);
  return convolved(*this, relation, Side::coarse, window.shape, "conv_grid", stream);
}

GridBatch GridBatch::conv_transpose_grid(const PerAxis& kernel_size, const PerAxis& stride,
                                         const Stream& stream) const {
  return conv_transpose_grid(kernel_size, WindowOptions{.stride = stride}, stream);
}

GridBatch GridBatch::conv_transpose_grid(const PerAxis& kernel_size, const WindowOptions& window,
                                         const Stream& stream) const {
  const Phase phase("GridBatch::conv_transpose_grid");
  const Relation relation = convolution(kernel_size, window);
  if (window.shape) check_positive(*window.shape, "shape");
  return convolved(*this, relation, Side::fine, window.shape, "conv_transpose_grid", stream);
}

GridBatch GridBatch::dilate(std::int64_t steps, int connectivity, const Stream& stream) const {
  const Phase phase("GridBatch::dilate");
  check_morphology(steps, connectivity);
  if (connectivity == 26)
    return with_table(across(*table_, cube_of(steps), Side::fine, "dilate", stream));

  box_across(table_->bounds(), cube_of(steps), Side::fine, "dilate");
  Context context(device(), stream);
  check_room(context, fewest_voxels(*table_, cube_of(steps / 3), Side::fine));
  GridBatch grid = *this;
  for (std::int64_t step = 0; step < steps && num_voxels() > 0; ++step) {
    const Box box = box_across(grid.table().bounds(), cube_of(1), Side::fine, "dilate");
    grid = with_table(one_step(context, dilate_op, grid.table(), connectivity, box));
  }
  return grid;
}

GridBatch GridBatch::erode(std::int64_t steps, int connectivity, const Stream& stream) const {
  const Phase phase("GridBatch::erode");
  check_morphology(steps, connectivity);
  const Context context(device(), stream);
  GridBatch grid = *this;
  for (std::int64_t step = 0; step < steps && grid.num_voxels() > 0; ++step) {
    grid = with_table(one_step(context, erode_op, grid.table(), connectivity));
  }
  return grid;
}

GridBatch GridBatch::prune(const AnyView& keep, const Stream& stream) const {
  const Phase phase("GridBatch::prune");
  check_dtype(keep, "keep", {DType::boolean});
  check_shape(keep, "keep", {num_voxels()});
  Context context(device(), stream);
  context.reads(table_->bytes());
  const AnyArray input = context.input(keep);
  return with_table(prune_op(context, *table_, static_cast<const std::uint8_t*>(input.data())));
}

GridBatch GridBatch::merge(const GridBatch& other, const Stream& stream) const {
  const Phase phase("GridBatch::merge");
  return with_table(combine(merge_op, *this, other, stream));
}

GridBatch GridBatch::intersect(const GridBatch& other, const Stream& stream) const {
  const Phase phase("GridBatch::intersect");
  return with_table(combine(intersect_op, *this, other, stream, /*complement=*/false));
}

GridBatch GridBatch::subtract(const GridBatch& other, const Stream& stream) const {
  const Phase phase("GridBatch::subtract");
  return with_table(combine(intersect_op, *this, other, stream, /*complement=*/true));
}

}  // namespace voxnear
