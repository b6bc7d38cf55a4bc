// NeighborIndex. Options come as plain arguments: filling a bound struct would cost more than a
// small search.

#include "binding.h"
#include "interrupt.h"
#include "voxnear/neighbor_index.h"

namespace voxnear::python {
namespace {

using Optional = std::optional<AnyView>;
using MaybeArray = std::optional<AnyArray>;

/// exclude_self, squared, return_distances, sort, int64 indices, scratch_bytes, check.
using Flags = std::tuple<bool, bool, bool, bool, bool, std::optional<std::int64_t>, bool>;

SearchOptions options_of(const Flags& flags, const SearchOutputs& out = {}) {
  const auto& [exclude_self, squared, distances, sort, wide, scratch_bytes, check] = flags;
  return {exclude_self, squared,       distances, sort, wide ? DType::int64 : DType::int32,
          out,          scratch_bytes, check};
}

Radius radius_of(double one, const Optional& each) { return each ? Radius(*each) : Radius(one); }

/// Distances that were not asked for have no element type of their own.
MaybeArray if_wanted(const AnyArray& distances) {
  return distances.dtype() == AnyArray().dtype() ? MaybeArray() : distances;
}

auto knn(const NeighborIndex& index, const Optional& queries, std::int64_t k,
         const Optional& row_splits, const Flags& flags, const Stream& stream,
         const Optional& out_indices, const Optional& out_distances) {
  const KnnResult result =
      index.knn(queries, k, row_splits, options_of(flags, {out_indices, out_distances}), stream);
  return std::tuple(result.indices, if_wanted(result.distances));
}

auto hybrid(const NeighborIndex& index, const Optional& queries, double radius,
            const Optional& radii, std::int64_t k, const Optional& row_splits, const Flags& flags,
            const Stream& stream, const Optional& out_indices, const Optional& out_distances,
            const Optional& out_counts) {
  const HybridResult result =
      index.hybrid(queries, radius_of(radius, radii), k, row_splits,
                   options_of(flags, {out_indices, out_distances, out_counts}), stream);
  return std::tuple(result.indices, if_wanted(result.distances), AnyArray(result.counts));
}

AnyArray count(const NeighborIndex& index, const Optional& queries, double radius,
               const Optional& radii, const Optional& row_splits, const Flags& flags,
               const Stream& stream, const Optional& out) {
  return index.count(queries, radius_of(radius, radii), row_splits,
                     options_of(flags, {.counts = out}), stream);
}

auto pairs_of(const RadiusResult& result) {
  return std::tuple(result.indices, if_wanted(result.distances), AnyArray(result.row_splits));
}

auto within(const NeighborIndex& index, const Optional& queries, double radius,
            const Optional& radii, const Optional& row_splits, const Flags& flags,
            const Stream& stream) {
  return pairs_of(
      index.radius(queries, radius_of(radius, radii), row_splits, options_of(flags), stream));
}

RadiusChunks chunks(const NeighborIndex& index, const Optional& queries, double radius,
                    const Optional& radii, std::int64_t max_pairs, const Optional& row_splits,
                    const Flags& flags, const Stream& stream) {
  return index.radius_chunks(queries, radius_of(radius, radii), max_pairs, row_splits,
                             options_of(flags), stream);
}

auto next_chunk(RadiusChunks& chunks, const Stream& stream) {
  const auto parts = [](const RadiusChunk& chunk) {
    return std::tuple(pairs_of(chunk), chunk.begin, chunk.end);
  };
  const std::optional<RadiusChunk> chunk = chunks.next(stream);
  return chunk ? std::optional(parts(*chunk)) : std::nullopt;
}

void bind(nb::module_& module) {
  nb::class_<RadiusChunks>(module, "RadiusChunks").def("next", next_chunk, Interruptible());

  nb::class_<NeighborIndex>(module, "NeighborIndex")
      .def_static(
          "build",
          [](const AnyView& points, const Optional& row_splits, int metric, int method,
             std::optional<double> radius, Device device, bool check, const Stream& stream) {
            return NeighborIndex(points, row_splits,
                                 {static_cast<Metric>(metric), static_cast<SearchMethod>(method),
                                  radius, device, check},
                                 stream);
          },
          Interruptible())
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
