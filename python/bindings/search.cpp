// NeighborIndex and its options.

#include "binding.h"
#include "interrupt.h"
#include "voxnear/neighbor_index.h"

namespace voxnear::python {
namespace {

using Optional = std::optional<AnyView>;
using MaybeArray = std::optional<AnyArray>;

SearchOptions with_outputs(SearchOptions options, const SearchOutputs& out) {
  options.out = out;
  return options;
}

Radius radius_of(double one, const Optional& each) { return each ? Radius(*each) : Radius(one); }

/// Distances that were not asked for have no element type of their own.
MaybeArray if_wanted(const AnyArray& distances) {
  return distances.dtype() == AnyArray().dtype() ? MaybeArray() : distances;
}

auto knn(const NeighborIndex& index, const Optional& queries, std::int64_t k,
         const Optional& row_splits, const SearchOptions& options, const Stream& stream,
         const Optional& out_indices, const Optional& out_distances) {
  const KnnResult result = index.knn(queries, k, row_splits,
                                     with_outputs(options, {out_indices, out_distances}), stream);
  return std::tuple(result.indices, if_wanted(result.distances));
}

auto hybrid(const NeighborIndex& index, const Optional& queries, double radius,
            const Optional& radii, std::int64_t k, const Optional& row_splits,
            const SearchOptions& options, const Stream& stream, const Optional& out_indices,
            const Optional& out_distances, const Optional& out_counts) {
  const HybridResult result =
      index.hybrid(queries, radius_of(radius, radii), k, row_splits,
                   with_outputs(options, {out_indices, out_distances, out_counts}), stream);
  return std::tuple(result.indices, if_wanted(result.distances), AnyArray(result.counts));
}

AnyArray count(const NeighborIndex& index, const Optional& queries, double radius,
               const Optional& radii, const Optional& row_splits, const SearchOptions& options,
               const Stream& stream, const Optional& out) {
  return index.count(queries, radius_of(radius, radii), row_splits,
                     with_outputs(options, {.counts = out}), stream);
}

auto pairs_of(const RadiusResult& result) {
  return std::tuple(result.indices, if_wanted(result.distances), AnyArray(result.row_splits));
}

auto within(const NeighborIndex& index, const Optional& queries, double radius,
            const Optional& radii, const Optional& row_splits, const SearchOptions& options,
            const Stream& stream) {
  return pairs_of(index.radius(queries, radius_of(radius, radii), row_splits, options, stream));
}

RadiusChunks chunks(const NeighborIndex& index, const Optional& queries, double radius,
                    const Optional& radii, std::int64_t max_pairs, const Optional& row_splits,
                    const SearchOptions& options, const Stream& stream) {
  return index.radius_chunks(queries, radius_of(radius, radii), max_pairs, row_splits, options,
                             stream);
}

auto next_chunk(RadiusChunks& chunks, const Stream& stream) {
  const auto parts = [](const RadiusChunk& chunk) {
    return std::tuple(pairs_of(chunk), chunk.begin, chunk.end);
  };
  const std::optional<RadiusChunk> chunk = chunks.next(stream);
  return chunk ? std::optional(parts(*chunk)) : std::nullopt;
}

void bind_options(nb::module_& module) {
  nb::enum_<Metric>(module, "Metric")
      .value("l2", Metric::l2)
      .value("l1", Metric::l1)
      .value("linf", Metric::linf);
  nb::enum_<SearchMethod>(module, "SearchMethod")
      .value("auto", SearchMethod::automatic)
      .value("tree", SearchMethod::tree)
      .value("grid", SearchMethod::grid)
      .value("brute", SearchMethod::brute)
      .value("gemm", SearchMethod::gemm);
  nb::class_<SearchOptions>(module, "SearchOptions")
      .def(nb::init<>())
      .def_rw("exclude_self", &SearchOptions::exclude_self)
      .def_rw("squared", &SearchOptions::squared)
      .def_rw("return_distances", &SearchOptions::return_distances)
      .def_rw("sort", &SearchOptions::sort)
      .def_rw("scratch_bytes", &SearchOptions::scratch_bytes)
      .def_rw("check", &SearchOptions::check)
      .def_prop_rw(
          "index_dtype",
          [](const SearchOptions& self) { return std::string(name_of(self.index_dtype)); },
          [](SearchOptions& self, const std::string& name) {
            self.index_dtype = parse_dtype(name);
          });
}

void bind(nb::module_& module) {
  using namespace nb::literals;
  bind_options(module);
  nb::class_<RadiusChunks>(module, "RadiusChunks").def("next", next_chunk, Interruptible());

  nb::class_<NeighborIndex>(module, "NeighborIndex")
      .def_static(
          "build",
          [](const AnyView& points, const Optional& row_splits, const Stream& stream, Metric metric,
             SearchMethod method, std::optional<double> radius, Device device, bool check) {
            return NeighborIndex(points, row_splits, {metric, method, radius, device, check},
                                 stream);
          },
          "points"_a, "row_splits"_a.none(), "stream"_a, nb::kw_only(), "metric"_a, "method"_a,
          "radius"_a.none(), "device"_a, "check"_a, Interruptible())
      .def("knn", knn, Interruptible())
      .def("hybrid", hybrid, Interruptible())
      .def("count", count, Interruptible())
      .def("radius", within, Interruptible())
      .def("radius_chunks", chunks, Interruptible())
      .def("row_splits", &NeighborIndex::row_splits, WithoutGil())
      .def_prop_ro("points", &NeighborIndex::points)
      .def_prop_ro("num_members", &NeighborIndex::num_members);
}

const Section section(bind);

}  // namespace
}  // namespace voxnear::python
