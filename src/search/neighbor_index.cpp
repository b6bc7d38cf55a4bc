#include "voxnear/neighbor_index.h"

#include "core/checks.h"
#include "core/phase.h"
#include "core/text.h"
#include "search/request.h"

namespace voxnear {

using detail::Context;
using detail::overlap;
using detail::Request;
using detail::text;

namespace {

/// Kernels read and write in any order, so an output may share memory with nothing.
void check_outputs_apart(const SearchOutputs& out, const Request& request) {
  const std::array arrays{&out.indices, &out.distances, &out.counts};
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    if (!*arrays[i]) continue;
    const AnyView& array = **arrays[i];
    bool shared = overlap(array, request.points) || overlap(array, request.index->cloud().points);
    for (std::size_t j = 0; j < i; ++j) shared |= *arrays[j] && overlap(array, **arrays[j]);
    if (shared) throw ValueError("the arrays of out must not overlap each other or the queries");
  }
}

/// One result of known size: the memory that kernels write, and its way to the caller.
class ResultSlot {
 public:
  ResultSlot(Context& context, const std::optional<AnyView>& out, std::string_view name,
             bool wanted, DType dtype, const Shape& shape)
      : out_(out), wanted_(wanted) {
    if (out) {
      if (!wanted) throw ValueError(text(name, " is given, but this search does not write it"));
      detail::check_dtype(*out, name, {dtype});
      if (out->shape() != shape) {
        throw ValueError(text(name, " must have shape ", shape, ", but has ", out->shape()));
      }
      if (!out->writable()) throw ValueError(text(name, " must be writable, but is read-only"));
    }
    if (!wanted) return;
    const bool in_place = out && out->device() == context.device();
    array_ = in_place ? AnyArray(*out, nullptr) : context.allocate(dtype, shape);
  }

  /// Null if the result is not wanted.
  [[nodiscard]] void* data() const { return wanted_ ? array_.mutable_data() : nullptr; }

  [[nodiscard]] AnyArray deliver(Context& context, Device destination) const {
    if (!wanted_) return {};
    if (!out_) return context.deliver(array_, destination);
    context.deliver_into(array_, *out_);
    return {*out_, nullptr};
  }

 private:
  const std::optional<AnyView>& out_;
  bool wanted_;
  AnyArray array_;
};

/// kNN, or a hybrid search if the request has a radius.
HybridResult find_nearest(Context& context, const Request& request, std::int64_t k,
                          const SearchOptions& options) {
  detail::check_positive(k, "k");
  check_outputs_apart(options.out, request);
  const bool hybrid = request.radius || request.limits;
  const Shape shape{request.rows(), k};
  const SearchOutputs& out = options.out;
  const ResultSlot indices(context, out.indices, "out.indices", true, options.index_dtype, shape);
  const ResultSlot distances(context, out.distances, "out.distances", options.return_distances,
                             request.points.dtype(), shape);
  const ResultSlot counts(context, out.counts, "out.counts", hybrid, DType::int64, request.rows());
  request.nearest(
      context, k,
      {indices.data(), distances.data(), request.format.wide_indices, request.format.take_root},
      static_cast<std::int64_t*>(counts.data()));
  HybridResult result{indices.deliver(context, request.destination),
                      distances.deliver(context, request.destination),
                      {}};
  if (hybrid) result.counts = counts.deliver(context, request.destination).as<std::int64_t>();
  return result;
}

std::shared_ptr<const detail::IndexState> build(const AnyView& points, const RowSplits& row_splits,
                                                const IndexOptions& options, Device home,
                                                const Stream& stream) {
  const detail::Phase phase("NeighborIndex");
  detail::check_points(points);
  if (options.radius) detail::check_radius(*options.radius);
  Context context(options.device.value_or(points.device()), stream);
  if (points.dtype() == DType::float64) context.require_float64("an index of float64 points");
  detail::Splits splits =
      prepare_splits(context, row_splits, points.rows(), "row_splits", options.check);
  AnyArray own = points.device() == context.device()
                     ? AnyArray::copy_of(points, context.device(), context.stream())
                     : context.input(points);
  detail::Cloud cloud{std::move(own), std::move(splits), options.metric};
  return std::make_shared<detail::IndexState>(context, std::move(cloud), options, home);
}

}  // namespace

NeighborIndex::NeighborIndex(const AnyView& points, const RowSplits& row_splits,
                             const IndexOptions& options, const Stream& stream)
    : state_(build(points, row_splits, options, points.device(), stream)) {}

KnnResult NeighborIndex::knn(const QueryPoints& queries, std::int64_t k,
                             const RowSplits& row_splits, const SearchOptions& options,
                             const Stream& stream) const {
  const detail::Phase phase("NeighborIndex::knn");
  Context context(device(), stream);
  const Request request(context, *state_, queries, row_splits, options);
  HybridResult result = find_nearest(context, request, k, options);
  return {std::move(result.indices), std::move(result.distances)};
}

HybridResult NeighborIndex::hybrid(const QueryPoints& queries, const Radius& radius, std::int64_t k,
                                   const RowSplits& row_splits, const SearchOptions& options,
                                   const Stream& stream) const {
  const detail::Phase phase("NeighborIndex::hybrid");
  Context context(device(), stream);
  Request request(context, *state_, queries, row_splits, options);
  request.set_radius(context, radius);
  return find_nearest(context, request, k, options);
}

Array<std::int64_t> NeighborIndex::count(const QueryPoints& queries, const Radius& radius,
                                         const RowSplits& row_splits, const SearchOptions& options,
                                         const Stream& stream) const {
  const detail::Phase phase("NeighborIndex::count");
  if (options.out.indices || options.out.distances) {
    throw ValueError("out may hold only counts, because count writes nothing else");
  }
  Context context(device(), stream);
  Request request(context, *state_, queries, row_splits, options);
  request.set_radius(context, radius);
  check_outputs_apart(options.out, request);
  const ResultSlot counts(context, options.out.counts, "out.counts", true, DType::int64,
                          request.rows());
  request.count(context, static_cast<std::int64_t*>(counts.data()));
  return counts.deliver(context, request.destination).as<std::int64_t>();
}

RadiusResult NeighborIndex::radius(const QueryPoints& queries, const Radius& radius,
                                   const RowSplits& row_splits, const SearchOptions& options,
                                   const Stream& stream) const {
  const detail::Phase phase("NeighborIndex::radius");
  detail::check_no_outputs(options.out);
  Context context(device(), stream);
  Request request(context, *state_, queries, row_splits, options);
  request.set_radius(context, radius);
  return request.within(context);
}

NeighborIndex NeighborIndex::to(Device device, const Stream& stream) const {
  const detail::Phase phase("NeighborIndex::to");
  if (device == this->device()) return *this;
  const Stream own_stream = device.is_cpu() ? stream : Stream();
  Context context(this->device(), own_stream);
  context.reads(state_->cloud().points);
  const AnyArray points = context.deliver(state_->cloud().points, Device::cpu());
  const AnyArray splits = context.deliver(row_splits(own_stream), Device::cpu());
  IndexOptions options = state_->options();
  options.device = device;
  NeighborIndex moved = *this;
  moved.state_ = build(points, splits, options, device, device.is_cpu() ? Stream() : stream);
  return moved;
}

AnyArray NeighborIndex::points() const {
  const AnyArray& points = state_->cloud().points;
  return {{points.data(), points.dtype(), points.shape(), points.device()}, points.storage()};
}

Array<std::int64_t> NeighborIndex::row_splits(const Stream& stream) const {
  const detail::Splits& splits = state_->cloud().splits;
  Context context(device(), stream);
  if (splits.members == 1)
    return context.upload<std::int64_t>(std::array{std::int64_t{0}, splits.rows});
  context.reads(splits.offsets);
  return AnyArray::copy_of(splits.offsets, device(), context.stream()).as<std::int64_t>();
}

std::int64_t NeighborIndex::num_members() const { return state_->cloud().splits.members; }
Device NeighborIndex::device() const { return state_->device(); }
const IndexOptions& NeighborIndex::options() const { return state_->options(); }

}  // namespace voxnear
