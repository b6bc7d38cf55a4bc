// A radius search in pieces: count once, cut the queries into runs, and search one run at a time.

#include <vector>

#include "core/checks.h"
#include "core/phase.h"
#include "primitives/member_sizes.h"
#include "search/request.h"
#include "voxnear/neighbor_index.h"

namespace voxnear {

using detail::Context;

struct detail::ChunkPlan {
  std::shared_ptr<const IndexState> index;
  Request request;
  std::vector<std::int64_t> cuts = {0};  ///< piece i is queries `cuts[i]` up to `cuts[i + 1]`
  std::int64_t pairs = 0;
};

namespace {

void cut_queries(detail::ChunkPlan& plan, const std::vector<std::int64_t>& counts,
                 std::int64_t max_pairs) {
  std::int64_t in_piece = 0;
  for (std::int64_t q = 0; q < std::ssize(counts); ++q) {
    if (q > plan.cuts.back() && in_piece + counts[q] > max_pairs) {
      plan.cuts.push_back(q);
      in_piece = 0;
    }
    in_piece += counts[q];
    plan.pairs += counts[q];
  }
  if (!counts.empty()) plan.cuts.push_back(std::ssize(counts));
}

}  // namespace

RadiusChunks NeighborIndex::radius_chunks(const QueryPoints& queries, const Radius& radius,
                                          std::int64_t max_pairs, const RowSplits& row_splits,
                                          const SearchOptions& options,
                                          const Stream& stream) const {
  const detail::Phase phase("NeighborIndex::radius_chunks");
  detail::check_positive(max_pairs, "max_pairs");
  detail::check_no_outputs(options.out);
  Context context(device(), stream);
  auto plan = std::make_shared<detail::ChunkPlan>(
      detail::ChunkPlan{state_, {context, *state_, queries, row_splits, options}});
  detail::Request& request = plan->request;
  request.set_radius(context, radius);
  if (request.limits) context.writes(*request.limits);
  if (queries) {
    if (!request.points.storage()) {
      request.points = AnyArray::copy_of(request.points, device(), context.stream());
    }
    context.writes(request.points, request.splits.offsets);
  }
  request.splits.host = host_offsets(context, request.splits);

  const auto counts = context.allocate<std::int64_t>(request.rows());
  request.count(context, counts.data());
  cut_queries(*plan, context.download(counts.data(), counts.size()), max_pairs);
  return RadiusChunks(std::move(plan));
}

std::optional<RadiusChunk> RadiusChunks::next(const Stream& stream) {
  const detail::Phase phase("RadiusChunks::next");
  if (position_ + 1 == plan_->cuts.size()) return std::nullopt;
  const detail::Request& request = plan_->request;
  const detail::Cloud& cloud = plan_->index->cloud();
  Context context(plan_->index->device(), stream);
  context.reads(cloud.points, cloud.splits.offsets, request.points);
  if (request.limits) context.reads(*request.limits);
  const std::int64_t begin = plan_->cuts[position_];
  const std::int64_t end = plan_->cuts[position_ + 1];
  RadiusChunk chunk{request.slice(context, begin, end).within(context), begin, end};
  ++position_;
  return chunk;
}

std::int64_t RadiusChunks::num_pairs() const { return plan_->pairs; }

}  // namespace voxnear
