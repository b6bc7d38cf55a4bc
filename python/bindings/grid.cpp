#include <nanobind/stl/array.h>

#include "binding.h"
#include "interrupt.h"
#include "per_axis.h"
#include "voxnear/grid_batch.h"

namespace nanobind::detail {

/// Three numbers in a tuple, or a float64 array of `[B, 3]` on the host.
template <>
struct type_caster<voxnear::PerMember> {
  using Value = voxnear::PerMember;
  static constexpr auto Name = const_name("object");
  template <class T>
  using Cast = const Value&;

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    if (voxnear::Vec3 all{}; isinstance<nanobind::tuple>(source) && try_cast(source, all)) {
      value = {all[0], all[1], all[2]};
      return true;
    }
    ndarray<const double, shape<-1, 3>, c_contig, device::cpu> rows;
    if (!try_cast(source, rows)) return false;
    const auto* first = reinterpret_cast<const voxnear::Vec3*>(rows.data());
    value = std::vector(first, first + rows.shape(0));
    return true;
  }

  explicit operator const Value&() const { return value; }

  Value value = 0.0;
};

}  // namespace nanobind::detail

namespace voxnear::python {
namespace {

RowOptions row_options(bool wide, bool check = true) {
  return {wide ? DType::int64 : DType::int32, check};
}

AnyArray on_host(const std::vector<std::int64_t>& values) {
  return AnyArray::copy_of(values, Device::cpu());
}

AnyArray on_host(const std::vector<Vec3>& rows) {
  const View view(reinterpret_cast<const double*>(rows.data()), {std::ssize(rows), 3});
  return AnyArray::copy_of(view, Device::cpu());
}

template <auto Build>
GridBatch from_rows(const AnyView& rows, const RowSplits& splits, const PerMember& voxel_size,
                    const PerMember& origin, Device device, const Stream& stream) {
  return Build(rows, splits, {voxel_size, origin, device}, stream);
}

template <auto Scale>
GridBatch scale(const GridBatch& grid, const Triple& factor, const Stream& stream) {
  return (grid.*Scale)(per_axis(factor), stream);
}

/// `conv_grid`, or with `Transposed` `conv_transpose_grid`.
template <bool Transposed>
GridBatch convolve(const GridBatch& grid, const Triple& size, const Triple& stride,
                   const std::optional<Triple>& padding, const Triple& dilation,
                   const std::optional<Triple>& shape, const Stream& stream) {
  const WindowOptions window{.stride = per_axis(stride),
                             .padding = per_axis(padding),
                             .dilation = per_axis(dilation),
                             .shape = per_axis(shape)};
  return Transposed ? grid.conv_transpose_grid(per_axis(size), window, stream)
                    : grid.conv_grid(per_axis(size), window, stream);
}

template <auto Find>
AnyArray find(const GridBatch& grid, const AnyView& rows, const RowSplits& splits,
              const Stream& stream, bool wide, bool check) {
  return (grid.*Find)(rows, splits, row_options(wide, check), stream);
}

std::tuple<GridBatch, std::optional<AnyArray>> from_mesh(
    const AnyView& vertices, const AnyView& faces, const RowSplits& vertex_splits,
    const RowSplits& face_splits, double band, bool with_distances, const PerMember& voxel_size,
    const PerMember& origin, Device device, const Stream& stream) {
  const MeshOptions options{voxel_size, origin, band, vertex_splits, face_splits, device};
  if (!with_distances) return {GridBatch::from_mesh(vertices, faces, options, stream), {}};
  const MeshBand result = GridBatch::from_mesh_with_distances(vertices, faces, options, stream);
  return {result.grid, result.distances};
}

void bind_construction(nb::class_<GridBatch>& grid) {
  grid.def_static("from_points", from_rows<GridBatch::from_points>, Interruptible())
      .def_static("from_coords", from_rows<GridBatch::from_coords>, Interruptible())
      .def_static(
          "from_leaves",
          [](const AnyView& origins, const AnyView& masks, const RowSplits& splits,
             const PerMember& voxel_size, const PerMember& origin, Device device,
             const Stream& stream) {
            return GridBatch::from_leaves(origins, masks, splits, {voxel_size, origin, device},
                                          stream);
          },
          Interruptible())
      .def_static(
          "from_dense",
          [](const AnyView& mask, const PerMember& voxel_size, const PerMember& origin,
             Device device, const Stream& stream) {
            return GridBatch::from_dense(mask, {voxel_size, origin, device}, stream);
          },
          Interruptible())
      .def_static("from_mesh", from_mesh, Interruptible())
      .def_static("from_nanovdb", GridBatch::from_nanovdb, Interruptible())
      .def_static(
          "concat",
          [](const std::vector<GridBatch>& grids, const Stream& stream) {
            return GridBatch::concat(grids, stream);
          },
          Interruptible())
      .def("slice", &GridBatch::slice, Interruptible())
      .def(
          "select",
          [](const GridBatch& self, const std::vector<std::int64_t>& members,
             const Stream& stream) { return self.select(members, stream); },
          Interruptible())
      .def("to", &GridBatch::to, Interruptible());
}

void bind_members(nb::class_<GridBatch>& grid) {
  grid.def_prop_ro("device", &GridBatch::device)
      .def_prop_ro("size", &GridBatch::size)
      .def_prop_ro("num_voxels", &GridBatch::num_voxels)
      .def_prop_ro("num_leaves", &GridBatch::num_leaves)
      .def("row_splits", [](const GridBatch& self) { return on_host(self.row_splits()); })
      .def("voxel_size", [](const GridBatch& self) { return on_host(self.voxel_size()); })
      .def("origin", [](const GridBatch& self) { return on_host(self.origin()); })
      .def("nanovdb_offsets", [](const GridBatch& self) { return on_host(self.nanovdb_offsets()); })
      .def("with_transform", &GridBatch::with_transform)
      // Names cross as bytes: one that was read from a file need not be UTF-8.
      .def("names",
           [](const GridBatch& self) {
             std::vector<nb::bytes> names;
             for (const std::string& name : self.names())
               names.emplace_back(name.data(), name.size());
             return names;
           })
      .def("with_names", [](const GridBatch& self, const std::vector<nb::bytes>& given) {
        std::vector<std::string> names;
        names.reserve(given.size());
        for (const nb::bytes& name : given) names.emplace_back(name.c_str(), name.size());
        return self.with_names(std::move(names));
      });
}

void bind_topology(nb::class_<GridBatch>& grid) {
  grid.def("refine", scale<&GridBatch::refine>, Interruptible())
      .def("coarsen", scale<&GridBatch::coarsen>, Interruptible())
      .def("conv_grid", convolve<false>, Interruptible())
      .def("conv_transpose_grid", convolve<true>, Interruptible())
      .def("dilate", &GridBatch::dilate, Interruptible())
      .def("erode", &GridBatch::erode, Interruptible())
      .def("prune", &GridBatch::prune, Interruptible())
      .def("merge", &GridBatch::merge, Interruptible())
      .def("intersect", &GridBatch::intersect, Interruptible())
      .def("subtract", &GridBatch::subtract, Interruptible());
}

void bind_arrays(nb::class_<GridBatch>& grid) {
  grid.def("coords", &GridBatch::coords, Interruptible())
      .def("to_nanovdb", &GridBatch::to_nanovdb, Interruptible())
      .def("lookup", find<&GridBatch::lookup>, nb::arg("ijk"), nb::arg("row_splits").none(),
           nb::arg("stream"), nb::kw_only(), nb::arg("wide"), nb::arg("check"), Interruptible())
      .def("lookup_points", find<&GridBatch::lookup_points>, nb::arg("points"),
           nb::arg("row_splits").none(), nb::arg("stream"), nb::kw_only(), nb::arg("wide"),
           nb::arg("check"), Interruptible())
      .def(
          "centers",
          [](const GridBatch& self, const std::string& dtype, const Stream& stream) {
            return self.centers(parse_dtype(dtype), stream);
          },
          Interruptible())
      .def(
          "leaves",
          [](const GridBatch& self, const Stream& stream) {
            const Leaves leaves = self.leaves(stream);
            return std::vector<AnyArray>{leaves.origins, leaves.masks, leaves.row_splits};
          },
          Interruptible())
      .def(
          "rows_in",
          [](const GridBatch& self, const GridBatch& other, bool wide, const Stream& stream) {
            return self.rows_in(other, row_options(wide), stream);
          },
          Interruptible())
      .def(
          "kernel_map",
          [](const GridBatch& self, const GridBatch& coarse, const Triple& size,
             const Triple& stride, const std::optional<Triple>& padding, const Triple& dilation,
             bool pairs, bool wide, const Stream& stream) {
            const WindowOptions window{.stride = per_axis(stride),
                                       .padding = per_axis(padding),
                                       .dilation = per_axis(dilation)};
            if (!pairs) {
              return std::vector{
                  self.kernel_map(coarse, per_axis(size), window, row_options(wide), stream)};
            }
            const KernelPairs found =
                self.kernel_pairs(coarse, per_axis(size), window, row_options(wide), stream);
            return std::vector<AnyArray>{found.pairs, found.tap_splits};
          },
          Interruptible());
}

void bind(nb::module_& module) {
  nb::class_<GridBatch> grid(module, "GridBatch");
  bind_construction(grid);
  bind_members(grid);
  bind_topology(grid);
  bind_arrays(grid);
}

const Section section(bind);

}  // namespace
}  // namespace voxnear::python
