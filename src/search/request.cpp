#include "search/request.h"

#include <algorithm>

#include "core/checks.h"
#include "core/text.h"
#include "search/common/reach.h"
#include "search/tree/tree.h"
#include "search/walk.h"

namespace voxnear::detail {

using search::Goal;
using search::Searcher;

namespace {

void check_queries(const AnyView& queries, const AnyView& points) {
  check_shape(queries, "queries", {kAnyExtent, points.shape()[1]});
  if (queries.dtype() != points.dtype()) {
    throw TypeError(
        text("queries must be ", points.dtype(), " like the points, but is ", queries.dtype()));
  }
  check_row_count(queries, "queries");
}

void check_options(const SearchOptions& options) {
  check_index_dtype(options.index_dtype);
  if (options.scratch_bytes) check_positive(*options.scratch_bytes, "scratch_bytes");
}

/// Works where the radii are, which must be the context's device.
AnyArray checked_limits(Context& context, const AnyView& radii, const Cloud& cloud) {
  const auto first_invalid = context.allocate<std::uint32_t>(1);
  context.fill_bytes(first_invalid.data(), 0xFF, sizeof(std::uint32_t));
  AnyArray limits =
      limits_op(context, radii, cloud.points.dtype(), cloud.metric, first_invalid.data());
  const std::int64_t position =
      context.device().is_cpu() ? *first_invalid.data() : context.read(first_invalid.data());
  if (position >= radii.size()) return limits;
  const std::string value = visit_dtype<float, double>(
      radii.dtype(), [&]<class T>(T) { return text(context.read(radii.data_as<T>() + position)); });
  throw ValueError(text("radius must be 0 or more, but is ", value, " at position ", position));
}

}  // namespace

void check_no_outputs(const SearchOutputs& out) {
  if (out.indices || out.distances || out.counts) {
    throw ValueError("out cannot be given to a radius search, whose size is not known beforehand");
  }
}

void check_options_for_index(const NeighborIndex& index, const RowSplits& row_splits,
                             const std::optional<Device>& device) {
  if (row_splits) throw ValueError("row_splits cannot be given with an index, which has its own");
  if (device && *device != index.device()) {
    throw ValueError(text("device is ", *device, ", but the index is on ", index.device()));
  }
}

Request::Request(Context& context, const IndexState& index, const QueryPoints& queries,
                 const RowSplits& row_splits, const SearchOptions& options)
    : index(&index),
      self(!queries),
      exclude_offset(options.exclude_self ? 0 : -1),
      scratch_bytes(options.scratch_bytes),
      check(options.check),
      format{options.return_distances, options.index_dtype == DType::int64,
             index.cloud().metric == Metric::l2 && !options.squared, options.sort},
      destination(queries ? queries->device() : index.home()) {
  const Cloud& cloud = index.cloud();
  check_options(options);
  context.reads(cloud.points, cloud.splits.offsets);
  if (self) {
    if (row_splits) {
      throw ValueError("row_splits needs queries: the points are searched with their own splits");
    }
    points = cloud.points;
    splits = cloud.splits;
    return;
  }
  if (options.exclude_self) {
    throw ValueError("exclude_self needs a search of the points themselves, but queries are given");
  }
  check_queries(*queries, cloud.points);
  splits = prepare_splits(context, row_splits, queries->rows(), "row_splits", check);
  if (splits.members != cloud.splits.members) {
    throw ValueError(text("row_splits must describe as many members as the index has, ",
                          cloud.splits.members, ", but describes ", splits.members));
  }
  points = context.input(*queries);
}

void Request::set_radius(Context& context, const Radius& given) {
  if (const double* one = std::get_if<double>(&given)) {
    check_radius(*one);
    radius = *one;
    return;
  }
  const auto& radii = std::get<AnyView>(given);
  const Cloud& cloud = index->cloud();
  check_shape(radii, "radius", {rows()});
  check_dtype(radii, "radius", {DType::float32, DType::float64});
  if (radii.device().is_cpu() && !context.device().is_cpu()) {
    Context host(Device::cpu(), {});
    limits = context.input(checked_limits(host, radii, cloud));
    return;
  }
  if (radii.dtype() == DType::float64) context.require_float64("a float64 array of radii");
  const AnyArray here = context.input(radii);
  limits = check || context.device().is_cpu()
               ? checked_limits(context, here, cloud)
               : limits_op(context, here, cloud.points.dtype(), cloud.metric, nullptr);
}

Request Request::slice(Context& context, std::int64_t begin, std::int64_t end) const {
  Request part = *this;
  part.points = points.slice(begin, end);
  if (limits) part.limits = limits->slice(begin, end);
  part.self = self && part.rows() == rows();
  if (exclude_offset >= 0) part.exclude_offset += begin;
  part.splits.rows = part.rows();
  for (std::int64_t& offset : part.splits.host) offset = std::clamp(offset, begin, end) - begin;
  if (splits.members != 1) part.splits.offsets = context.upload<std::int64_t>(part.splits.host);
  return part;
}

bool Request::has_no_pairs() const { return rows() == 0 || index->cloud().points.empty(); }

search::Search Request::as_search() const {
  const Cloud& cloud = index->cloud();
  search::Search asked{points,       splits.view(), cloud.splits.view(),
                       cloud.metric, self,          exclude_offset};
  if (radius) asked.limit = limit_of(*radius, points.dtype(), cloud.metric);
  if (limits) asked.limits = limits->data();
  if (scratch_bytes) asked.scratch_bytes = *scratch_bytes;
  return asked;
}

void Request::nearest(Context& context, std::int64_t k, const NeighborOutput& output,
                      std::int64_t* counts) const {
  if (has_no_pairs()) {
    pad_op(context, output, points.dtype(), rows() * k);
    if (counts != nullptr) count(context, counts);
    return;
  }
  index->with_searcher(context, {rows(), k, radius}, [&](const Searcher& searcher, SearchMethod) {
    searcher.run(context, as_search(), {Goal::nearest, counts, output, k});
  });
}

void Request::count(Context& context, std::int64_t* counts) const {
  if (has_no_pairs()) {
    context.fill_bytes(counts, 0, rows() * sizeof(std::int64_t));
    return;
  }
  index->with_searcher(context, {rows(), 0, radius}, [&](const Searcher& searcher, SearchMethod) {
    searcher.run(context, as_search(), {Goal::count, counts});
  });
}

RadiusResult Request::within(Context& context) const {
  Pairs pairs;
  if (has_no_pairs()) {
    pairs = {context.allocate(format.wide_indices ? DType::int64 : DType::int32, 0),
             context.allocate(points.dtype(), 0), context.allocate<std::int64_t>(rows() + 1)};
    context.zero(pairs.row_splits);
  } else {
    index->with_searcher(context, {rows(), 0, radius}, [&](const Searcher& searcher, SearchMethod) {
      pairs = searcher.within(context, as_search(), format);
    });
  }
  return {context.deliver(pairs.indices, destination),
          format.distances ? context.deliver(pairs.distances, destination) : AnyArray(),
          context.deliver(pairs.row_splits, destination).as<std::int64_t>()};
}

void Request::with_walk(Context& context,
                        const std::function<void(const search::Walk&)>& use) const {
  if (has_no_pairs()) return;
  search::Search asked = as_search();
  asked.exclude_offset = -1;
  // A workload without a radius is never given to the grid, which takes no visitors.
  index->with_searcher(
      context, {rows(), 0, {}}, [&](const Searcher& searcher, SearchMethod method) {
        std::optional<search::tree::Job> job;
        if (method == SearchMethod::tree && points.shape()[1] <= search::kAxes) {
          job = static_cast<const search::tree::TreeSearcher&>(searcher).prepare(context, asked);
        }
        use({index->cloud(), asked, searcher, job ? &*job : nullptr});
      });
}

}  // namespace voxnear::detail
