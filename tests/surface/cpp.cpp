// The released C++ surface, as a program that uses all of it: each call with the fewest and the
// most arguments, and each struct with its fields in order. It must keep compiling and linking, and
// is never run. Add to it, and change nothing. examples/own_kernel_sycl.cpp covers voxnear/sycl.h.

#include <concepts>

#include "voxnear/kernel/grid_view.h"
#include "voxnear/kernel/hash_view.h"
#include "voxnear/voxnear.h"

namespace voxnear::surface {

/// Takes values that convert to `T`.
template <class T, std::convertible_to<T>... Values>
void are(const Values&... /*values*/) {}

using Int = std::int64_t;
using Ints = std::vector<Int>;
using Slots = Array<std::int32_t>;

static_assert(std::derived_from<Error, std::runtime_error> &&
              std::derived_from<ValueError, Error> && std::derived_from<TypeError, Error> &&
              std::derived_from<MemoryError, Error> && std::derived_from<DeviceError, Error> &&
              std::derived_from<FileError, Error> && std::derived_from<FormatError, ValueError>);

VOXNEAR_API void devices_and_streams(Device d, const Stream& s, const Event& e, void* handle,
                                     const std::shared_ptr<MemoryResource>& resource) {
  are<DeviceKind>(DeviceKind::cpu, DeviceKind::cuda, DeviceKind::sycl, d.kind);
  are<Device>(Device::cpu(), Device::cuda(), Device::cuda(1), Device::sycl(), Device::sycl(1),
              Device::parse("cpu"), devices()[0], s.device());
  are<std::string>(d.name(), describe(d));
  are<bool>(d.is_cpu(), d == Device{}, e.done());
  are<Int>(d.index, get_num_threads(), MemoryResource::kAlignment, FileError("", 1).code());
  are<Stream>(Stream(), Stream::of(d), Stream::create(d), Stream::create(d, Ordering::in_order),
              Stream::create(d, Ordering::out_of_order), Stream::cuda(handle),
              Stream::cuda(handle, 1, resource), Stream::sycl(handle), s.with_resource(resource));
  are<void*>(s.native_handle(), e.native_handle(), resource->allocate(1, s));
  are<Event>(Event(), s.record());
  are<std::shared_ptr<MemoryResource>>(s.resource(), default_memory_resource());
  s.wait(e);
  s.wait_native(handle);
  s.synchronize();
  e.synchronize();
  resource->deallocate(handle, 1, s);
  set_memory_resource(d, resource);
  release_memory(d);
  set_num_threads(1);
}

VOXNEAR_API void arrays(const AnyArray& a, const Array<float>& typed, const Shape& shape, Device d,
                        const Stream& s) {
  using enum DType;
  are<DType>(boolean, int8, int16, int32, int64, uint8, uint16, uint32, uint64, float16, bfloat16,
             float32, float64, parse_dtype("int8"), dtype_of<float>(), a.dtype());
  are<Shape>(Shape(), 3, Shape{2, 3}, Shape(shape.extents()), shape.with_rows(1), a.shape());
  are<Int>(size_of(int8), Shape::kMaxRank, shape.rank(), shape[0], shape.size(), shape.rows(),
           shape.row_size(), a.size(), a.rows(), a.bytes(), typed.size(), typed.rows());
  are<std::string_view>(name_of(int8), shape.to_string());
  are<bool>(a.empty(), a.writable(), shape == a.shape(), a.device() == typed.device());
  are<const void*>(a.data(), a.data_as<float>(), a.mutable_data(), typed.data());
  are<AnyView>(AnyView(), AnyView(a.data(), int8, shape, d),
               AnyView(a.data(), int8, shape, d, true), View(typed.data(), shape),
               View(typed.data(), shape, d), Ints(), a, typed);
  are<AnyArray>(AnyArray(), typed, AnyArray::uninitialized(int8, shape, d), a.slice(0, 1),
                AnyArray::uninitialized(int8, shape, d, s), AnyArray::copy_of(a, d),
                AnyArray::copy_of(a, d, s), a.reshape(shape));
  are<Array<float>>(a.as<float>(), typed.slice(0, 1));
  are<std::vector<float>>(typed.to_vector());
  a.make_ready_on(s);
  a.record_use(s);
}

VOXNEAR_API void search(const AnyView& x, const RowSplits& splits, Device d, const Stream& s) {
  using enum SearchMethod;
  are<SearchMethod>(automatic, tree, grid, brute, gemm);
  are<Metric>(Metric::l2, Metric::l1, Metric::linf);
  are<Radius>(1, 0.5, x);
  const IndexOptions built{
      .metric = Metric::l1, .method = tree, .radius = 1, .device = d, .check = false};
  const SearchOptions o{.exclude_self = true,
                        .squared = true,
                        .return_distances = true,
                        .sort = true,
                        .index_dtype = DType::int64,
                        .out = SearchOutputs{.indices = x, .distances = x, .counts = x},
                        .scratch_bytes = 1,
                        .check = true};
  const NeighborIndex index(x, splits, built, s);
  are<NeighborIndex>(NeighborIndex(x), index.to(d), index.to(d, s));
  const KnnResult knn = index.knn(QueryPoints(), 1);
  const RadiusResult within = index.radius(x, 1);
  const HybridResult both = index.hybrid(x, 1, 1);
  are<KnnResult>(index.knn(x, 1, splits, o, s), KnnResult{knn.indices, knn.distances});
  are<RadiusResult>(index.radius(x, 1, splits, o, s),
                    RadiusResult{within.indices, within.distances, within.row_splits});
  are<HybridResult>(index.hybrid(x, 1, 1, splits, o, s),
                    HybridResult{both.indices, both.distances, both.counts});
  are<Array<Int>>(index.count(x, 1), index.count(x, 1, splits, o, s), index.row_splits(),
                  index.row_splits(s));
  RadiusChunks chunks = index.radius_chunks(x, 1, 1);
  const RadiusChunk chunk = chunks.next().value_or(RadiusChunk());
  are<RadiusChunks>(index.radius_chunks(x, 1, 1, splits, o, s));
  are<std::optional<RadiusResult>>(chunks.next(s));
  are<Int>(chunks.num_pairs(), chunk.begin, chunk.end, index.num_members());
  are<AnyArray>(index.points());
  are<Device>(index.device());
  are<IndexOptions>(index.options());
}

VOXNEAR_API void grids(const GridBatch& g, const AnyView& x, const RowSplits& splits, Device d,
                       const Stream& s) {
  using G = GridBatch;
  const GridOptions o{.voxel_size = PerMember(1, 2, 3), .origin = std::vector<Vec3>(), .device = d};
  const MeshOptions m{.voxel_size = 1.0,
                      .origin = 0.0,
                      .band = 1,
                      .vertex_splits = x,
                      .face_splits = x,
                      .device = d};
  const RowOptions r{.index_dtype = DType::int64, .check = false};
  const PerAxis k(1, 2, 3);
  const MeshBand band = G::from_mesh_with_distances(x, x, m);
  are<MeshBand>(G::from_mesh_with_distances(x, x, m, s), MeshBand{band.grid, band.distances});
  are<G>(G::from_points(x, splits, o), G::from_points(x, splits, o, s), G::from_coords(x),
         G::from_coords(x, splits, o, s), G::from_leaves(x, x), G::from_leaves(x, x, splits, o, s),
         G::from_dense(x), G::from_dense(x, o, s), G::from_mesh(x, x, m), G::from_mesh(x, x, m, s),
         G::from_nanovdb(x), G::from_nanovdb(x, d, s), G::concat({&g, 1}), G::concat({&g, 1}, s));
  are<G>(g.with_transform(1.0, 0.0), g.with_names(g.names()), g.slice(0, 1), g.slice(0, 1, s),
         g.select(Ints()), g.select(Ints(), s), g.to(d), g.to(d, s), g.refine(), g.refine(k, s),
         g.coarsen(), g.coarsen(k, s), g.dilate(), g.dilate(1, 6, s), g.erode(), g.erode(1, 6, s),
         g.prune(x), g.prune(x, s), g.merge(g), g.merge(g, s), g.intersect(g), g.intersect(g, s),
         g.subtract(g), g.subtract(g, s), g.conv_grid(3), g.conv_grid(k, k, s),
         g.conv_transpose_grid(3), g.conv_transpose_grid(k, k, s));
  are<AnyArray>(g.kernel_map(g, 3), g.kernel_map(g, k, k, r, s), g.centers(),
                g.centers(DType::float32, s), g.lookup(x), g.lookup(x, splits, r, s),
                g.lookup_points(x), g.lookup_points(x, splits, r, s), g.rows_in(g),
                g.rows_in(g, r, s));
  const KernelPairs pairs = g.kernel_pairs(g, 3);
  are<KernelPairs>(g.kernel_pairs(g, k, k, r, s), KernelPairs{pairs.pairs, pairs.tap_splits});
  const Leaves leaves = g.leaves();
  are<Leaves>(g.leaves(s), Leaves{leaves.origins, leaves.masks, leaves.row_splits});
  are<Slots>(g.coords(), g.coords(s));
  are<Array<std::uint8_t>>(g.to_nanovdb(), g.to_nanovdb(s));
  are<Ints>(g.row_splits(), g.nanovdb_offsets());
  are<std::vector<Vec3>>(g.voxel_size(), g.origin());
  are<Device>(g.device());
  const GridView view = g.view();
  are<Int>(g.size(), g.num_voxels(), g.num_leaves(), g.view(s).lookup(0, 1, 2, 3),
           view.lookup_in_leaf(view.find_leaf(0, 1, 2, 3), 1, 2, 3));
  g.record_use();
  g.record_use(s);
}

VOXNEAR_API void files(const GridBatch& g, const AnyView& x, Device d, const Stream& s) {
  are<NvdbCodec>(NvdbCodec::none, NvdbCodec::zip, NvdbCodec::blosc, NvdbCodec::raw);
  save_nvdb("", g);
  save_nvdb("", g, {ChannelView{.name = "", .values = x}}, SaveOptions{.codec = NvdbCodec::zip}, s);
  const NvdbContents all = load_nvdb("");
  are<NvdbContents>(
      load_nvdb("", LoadOptions{.device = d, .names = g.names(), .channels = true}, s),
      NvdbContents{all.grid, all.channels});
  are<Channel>(Channel{all.channels[0].name, all.channels[0].values});
  const NvdbGridInfo i = inspect_nvdb("")[0];
  are<NvdbGridInfo>(NvdbGridInfo{i.name, i.type, i.version, i.codec, i.has_checksum, i.num_voxels,
                                 i.num_leaves, i.num_bytes, i.bounds, i.voxel_size, i.origin,
                                 i.channels, i.unsupported});
  are<ChannelInfo>(ChannelInfo{i.channels[0].name, i.channels[0].dtype, i.channels[0].shape});
}

VOXNEAR_API void tables(const AnyView& x, const ValueRows& rows, Device d, const Stream& s) {
  const HashOptions o{.key_dim = 3, .key_dtype = DType::int32, .capacity = 1, .device = d};
  const std::vector specs{ValueSpec{.name = "", .dtype = DType::int8, .shape = 2}};
  HashMap map(specs, o, s);
  HashSet set(o, s);
  HashTable& t = set;
  are<const HashMap&>(HashMap(specs), HashMap::from_items(x, x, rows, specs), map.to(d),
                      HashMap::from_items(x, x, rows, map.value_specs(), o, s), map.to(d, s),
                      map.clone(), map.clone(s));
  are<const HashSet&>(HashSet(), HashSet::from_items(x, x), HashSet::from_items(x, x, o, s),
                      set.to(d), set.to(d, s), set.clone(), set.clone(s));
  const Insertion added = map.insert(x);
  are<Insertion>(map.insert(x, rows, InsertOptions{.overwrite = true}, s), set.insert(x),
                 set.insert(x, s), Insertion{added.slots, added.inserted});
  are<Slots>(t.find(x), t.find(x, FindOptions{.check = false}, s), t.active_slots(),
             t.active_slots(s));
  are<Array<bool>>(t.erase(x), t.erase(x, s));
  are<AnyArray>(t.keys(), map.values(""));
  const HashItems items = t.items();
  are<HashItems>(t.items(s), HashItems{items.slots, items.keys, items.values});
  const HashView<std::int32_t> view = t.view<std::int32_t>();
  are<Int>(HashTable::kMaxSize, t.key_dim(), t.size(), t.capacity(), t.nbytes(), view.key_dim(),
           view.find(1, 2, 3), t.view<std::int32_t>(s).find(view.key(0)));
  are<bool>(t.device() == d, t.key_dtype() == DType::int32);
  t.reserve(1);
  t.reserve(1, s);
  t.clear();
  t.clear(s);
  t.record_use();
  t.record_use(s);

  using enum Reduction;
  are<Reduction>(mean, first, sum, min, max, parse_reduction("mean"));
  const DownsampleOptions how{
      .row_splits = x, .features = x, .reduce = sum, .origin = {1, 2, 3}, .device = d};
  const Downsampled out = voxel_downsample(x, 1.0);
  are<Downsampled>(voxel_downsample(x, 1.0, how, s), voxel_downsample(x, {1, 2, 3}, how, s),
                   Downsampled{out.points, out.features, out.row_splits, out.inverse});
  are<AnyArray>(strided(x, 16), strided(x, 16, s), strided(x, std::vector<Int>{16, 4}, s));
}

VOXNEAR_API void clusters_and_periodic_pairs(const AnyView& x, const NeighborIndex& index, Device d,
                                             const Stream& s) {
  const DbscanOptions where{.row_splits = x, .device = d, .check = false};
  are<Slots>(dbscan(x, 1.0, 2), dbscan(x, 1.0, 2, where, s), dbscan(index, 1.0, 2),
             dbscan(index, 1.0, 2, where, s));
  const PeriodicOptions how{.row_splits = x,
                            .periodic = {true, true, false},
                            .half = true,
                            .index_dtype = DType::int64,
                            .device = d};
  const PeriodicPairs found = periodic_pairs(x, 1.0, x);
  are<PeriodicPairs>(periodic_pairs(x, 1.0, x, how, s),
                     PeriodicPairs{found.pairs, found.shifts, found.distances});
}

VOXNEAR_API void convolutions(const AnyView& x, const GridBatch& g, Device d, const Stream& s) {
  const WindowOptions window{.stride = 2, .padding = 0, .dilation = {1, 2, 3}, .shape = 9};
  are<GridBatch>(g.conv_grid(3, {.stride = 2}), g.conv_grid(3, window, s),
                 g.conv_transpose_grid(3, {.padding = 0}), g.conv_transpose_grid(3, window, s));
  are<AnyArray>(g.kernel_map(g, 3, {.dilation = 2}), g.kernel_map(g, 3, window, {}, s));
  are<KernelPairs>(g.kernel_pairs(g, 3, {.dilation = 2}), g.kernel_pairs(g, 3, window, {}, s));
  // Braces without names are strides, as they were before there were windows.
  are<GridBatch>(g.conv_grid({3, 3, 1}, {2, 2, 1}), g.conv_grid(3, {2}, {}),
                 g.conv_transpose_grid({3, 3, 1}, {2, 2, 1}, {}));
  are<AnyArray>(g.kernel_map(g, {3, 3, 1}, {2, 2, 1}, {}, {}));
  are<KernelPairs>(g.kernel_pairs(g, {3, 3, 1}, {2, 2, 1}, {}, {}));
  const Sites sites(x, 2);
  const ConvPlan plan = g.conv_plan(3);
  are<Sites>(Sites(g), Sites(x, 2, d, s));
  are<Array<std::int32_t>>(sites.indices(), sites.indices(2, s));
  are<ConvPlan>(
      g.conv_plan(3, {.stride = 1, .padding = 1, .dilation = 1, .shape = 9, .output = &g}, s),
      sites.conv_plan(3), sites.conv_plan(3, PlanOptions<Sites>{.output = &sites}, s),
      plan.transposed());
  are<GridBatch>(sites.grid(), plan.input(), plan.output());
  are<Sites>(plan.input_sites(), plan.output_sites());
  are<Int>(sites.rows(), plan.input_rows(), plan.output_rows(), plan.taps());
  are<Device>(plan.device());
  are<WeightLayout>(WeightLayout::taps_in_out);
  const ConvOptions how{.layout = WeightLayout::out_taps_in, .allow_tf32 = true};
  are<AnyArray>(conv(x, x, plan), conv(x, x, plan, x, how, s), conv_input_gradient(x, x, plan),
                conv_input_gradient(x, x, plan, how, s), conv_weight_gradient(x, x, plan),
                conv_weight_gradient(x, x, plan, DType::float32, how, s), pool(x, plan),
                pool(x, plan, Reduction::mean, s), pool_gradient(x, x, x, plan),
                pool_gradient(x, x, x, plan, Reduction::mean, s));
}

VOXNEAR_API void point_operators(const AnyView& x, const NeighborIndex& index, Device d,
                                 const Stream& s) {
  const Normals fit = normals(x);
  are<Normals>(normals(index), normals(x, 8, {x, 1.0, x, d, false}, s), normals(index, 8, {}, s),
               Normals{fit.normals, fit.eigenvalues});
  are<Array<bool>>(outliers(x), outliers(index), outliers(x, 8, {x, 1.0, d, false}, s),
                   outliers(index, 8, {}, s));

  const Samples samples = farthest_points(x, 1);
  const FarthestOptions sampling{.row_splits = x,
                                 .start = {0},
                                 .pad = true,
                                 .dense = true,
                                 .index_dtype = DType::int64,
                                 .device = d,
                                 .check = false};
  are<Samples>(farthest_points(index, Ints{1}), farthest_points(x, 1, sampling, s),
               farthest_points(index, SampleCount::of_ratio(0.5), {}, s),
               Samples{samples.indices, samples.row_splits});

  const ReducedRows reduced = reduce_rows(x, x, 1);
  are<ReducedRows>(reduce_rows(x, x, 1, Reduction::max, {true, false, d}, s),
                   ReducedRows{reduced.features, reduced.saved});
  are<AnyArray>(reduce_rows_gradient(x, x, Reduction::sum, x),
                reduce_rows_gradient(x, x, Reduction::sum, x, s));

  are<VoxelOrder>(VoxelOrder::first, VoxelOrder::grid);
  const DownsampledFields merged = voxel_downsample_fields(
      x, {1, 2, 3}, {{"label", x, Reduction::mode}},
      {.reduce = Reduction::lowest, .order = VoxelOrder::grid, .keep = Reduction::mean}, s);
  are<Downsampled>(merged, voxel_downsample_fields(x, {1, 2, 3}, {}),
                   voxel_downsample_fields(x, 1.0, {}), voxel_downsample_fields(x, 1.0, {}, {}, s));
  are<std::vector<AnyArray>>(merged.fields);
}

}  // namespace voxnear::surface
