// Operators on points.

#include <nanobind/stl/array.h>
#include <nanobind/stl/variant.h>

#include <array>
#include <bit>

#include "algorithms/normals/ops.h"
#include "algorithms/outliers/ops.h"
#include "algorithms/voxel_bins/voxel_bins.h"
#include "binding.h"
#include "interrupt.h"
#include "voxnear/dbscan.h"
#include "voxnear/farthest.h"
#include "voxnear/normals.h"
#include "voxnear/outliers.h"
#include "voxnear/periodic.h"

namespace voxnear::python {
namespace {

using Optional = std::optional<AnyView>;
using TallyWords = std::array<std::uint64_t, sizeof(detail::ScoreTally) / sizeof(std::uint64_t)>;

auto arrays_of(const Normals& result) { return std::tuple(result.normals, result.eigenvalues); }

void bind_normals(nb::module_& module) {
  module.def(
      "normals",
      [](const NeighborIndex& index, std::int64_t k, std::optional<double> radius,
         const Optional& toward, const Stream& stream) {
        return arrays_of(normals(index, k, {.radius = radius, .toward = toward}, stream));
      },
      Interruptible());
  module.def(
      "normals_of_lists",
      [](const AnyView& points, const AnyView& indices, const Optional& toward,
         const Stream& stream) {
        return arrays_of(detail::normals_of_lists(points, indices, toward, stream));
      },
      Interruptible());
}

void bind_outliers(nb::module_& module) {
  module.def(
      "outliers",
      [](const NeighborIndex& index, std::int64_t k, double sigma, const Stream& stream) {
        return outliers(index, k, {.sigma = sigma}, stream);
      },
      Interruptible());
  module.def("outlier_scores", detail::outlier_scores, Interruptible());
  module.def(
      "tally_scores",
      [](const AnyView& scores, double low, double high) {
        return std::bit_cast<TallyWords>(detail::tally_scores(scores, {low, high}));
      },
      Interruptible());
  module.def(
      "mark_outliers",
      [](const AnyView& scores, double low, double high, const TallyWords& tally, double sigma) {
        return detail::mark_outliers(scores, {low, high}, std::bit_cast<detail::ScoreTally>(tally),
                                     sigma);
      },
      Interruptible());
}

/// One count for all members, a ratio, or a count for each.
using Count = std::variant<std::int64_t, double, std::vector<std::int64_t>>;

void bind_farthest(nb::module_& module) {
  module.def(
      "farthest_points",
      [](const std::variant<const NeighborIndex*, AnyView>& points, const Count& count,
         const RowSplits& row_splits, const std::vector<std::int64_t>& start, Device device,
         const Stream& stream, bool pad, bool dense, bool wide_indices, bool check) {
        const SampleCount counts = std::visit(
            []<class T>(const T& given) {
              if constexpr (std::is_same_v<T, double>) {
                return SampleCount::of_ratio(given);
              } else {
                return SampleCount(given);
              }
            },
            count);
        const FarthestOptions options{
            row_splits, start, pad, dense, wide_indices ? DType::int64 : DType::int32,
            device,     check};
        const auto* index = std::get_if<const NeighborIndex*>(&points);
        const Samples samples =
            index != nullptr ? farthest_points(**index, counts, options, stream)
                             : farthest_points(std::get<AnyView>(points), counts, options, stream);
        return std::tuple(samples.indices, samples.row_splits);
      },
      nb::arg("points"), nb::arg("count"), nb::arg("row_splits").none(), nb::arg("start"),
      nb::arg("device"), nb::arg("stream"), nb::arg("pad") = false, nb::arg("dense") = false,
      nb::arg("wide_indices") = true, nb::arg("check") = true, Interruptible());
}

void bind_cluster(nb::module_& module) {
  module.def(
      "dbscan",
      [](const NeighborIndex& index, double radius, std::int64_t min_points, const Stream& stream) {
        return dbscan(index, radius, min_points, {}, stream);
      },
      Interruptible());
}

void bind_periodic(nb::module_& module) {
  module.def(
      "periodic_pairs",
      [](const AnyView& points, double radius, const AnyView& cell, const RowSplits& row_splits,
         const std::array<bool, 3>& periodic, bool half, const std::string& index_dtype,
         Device device, const Stream& stream) {
        const PeriodicPairs result =
            periodic_pairs(points, radius, cell,
                           {row_splits, periodic, half, parse_dtype(index_dtype), device}, stream);
        return std::tuple(result.pairs, result.shifts, result.distances);
      },
      Interruptible());
}

/// The voxel generator of voxnear.spconv.
void bind_voxel_bins(nb::module_& module) {
  module.def(
      "bin_points",
      [](const AnyView& points, const Stream& stream, std::array<float, 3> lower,
         std::array<float, 3> size, std::array<std::int32_t, 3> cells, std::int64_t most_voxels,
         std::int64_t most_points, bool pad_with_mean) {
        const detail::VoxelBins bins = detail::bin_points(
            points, {lower, size, cells, most_voxels, most_points, pad_with_mean}, stream);
        return std::vector<AnyArray>{bins.points, bins.indices, bins.counts, bins.voxels};
      },
      nb::arg("points"), nb::arg("stream"), nb::kw_only(), nb::arg("lower"), nb::arg("size"),
      nb::arg("cells"), nb::arg("most_voxels"), nb::arg("most_points"), nb::arg("pad_with_mean"),
      Interruptible());
}

void bind(nb::module_& module) {
  bind_normals(module);
  bind_outliers(module);
  bind_farthest(module);
  bind_cluster(module);
  bind_periodic(module);
  bind_voxel_bins(module);
}

const Section section(bind);

}  // namespace
}  // namespace voxnear::python
