#include "voxnear/outliers.h"

#include <cmath>

#include "algorithms/outliers/ops.h"
#include "core/checks.h"
#include "core/phase.h"
#include "core/text.h"
#include "search/request.h"

namespace voxnear {

using namespace detail;

constinit decltype(score_op) detail::score_op;
constinit decltype(score_ranges_op) detail::score_ranges_op;
constinit decltype(tally_scores_op) detail::tally_scores_op;
constinit decltype(mark_outliers_op) detail::mark_outliers_op;

namespace {

void check_sigma(double sigma) {
  if (!std::isfinite(sigma) || sigma < 0) {
    throw ValueError(text("sigma must be finite and 0 or more, but is ", sigma));
  }
}

void check_arguments(std::int64_t k, double sigma) {
  if (k < 2) throw ValueError(text("k must be at least 2, as it counts the point, but is ", k));
  check_sigma(sigma);
}

Array<bool> outliers_of(const IndexState& index, std::int64_t k, double sigma,
                        const Stream& stream) {
  Context context(index.device(), stream);
  context.require_float64("outliers");
  const Cloud& cloud = index.cloud();
  const auto scores = context.allocate<double>(cloud.points.rows());
  for_each_neighborhood_tile(context, index, {.k = k, .distances = true},
                             [&](const Neighborhoods& tile) {
                               score_op(context, tile, cloud.points.dtype(), scores.data());
                             });
  const SplitsView splits = cloud.splits.view();
  const Array<ScoreRange> ranges = score_ranges_op(context, scores.data(), splits);
  const Array<ScoreTally> tallies = tally_scores_op(context, scores.data(), splits, ranges.data());
  const Array<bool> marks =
      mark_outliers_op(context, scores.data(), splits, ranges.data(), tallies.data(), sigma);
  return context.deliver(marks, index.home()).as<bool>();
}

AnyArray checked_scores(Context& context, const AnyView& scores) {
  check_shape(scores, "scores", {kAnyExtent});
  check_dtype(scores, "scores", {DType::float64});
  return context.input(scores);
}

}  // namespace

Array<bool> outliers(const AnyView& points, std::int64_t k, const OutlierOptions& options,
                     const Stream& stream) {
  const Phase phase("outliers");
  check_arguments(k, options.sigma);
  const NeighborIndex index(points, options.row_splits,
                            {.device = options.device, .check = options.check}, stream);
  return outliers_of(IndexState::of(index), k, options.sigma, stream);
}

Array<bool> outliers(const NeighborIndex& index, std::int64_t k, const OutlierOptions& options,
                     const Stream& stream) {
  const Phase phase("outliers");
  check_options_for_index(index, options.row_splits, options.device);
  check_arguments(k, options.sigma);
  return outliers_of(IndexState::of(index), k, options.sigma, stream);
}

Array<double> detail::outlier_scores(const AnyView& indices, const AnyView& distances) {
  check_shape(indices, "indices", {kAnyExtent, kAnyExtent});
  check_dtype(indices, "indices", {DType::int32});
  check_shape(distances, "distances", {indices.rows(), indices.shape()[1]});
  check_dtype(distances, "distances", {DType::float32, DType::float64});
  Context context(Device::cpu(), {});
  const AnyArray rows = context.input(indices);
  const AnyArray lengths = context.input(distances);
  auto scores = context.allocate<double>(rows.rows());
  score_op(context, {rows.rows(), rows.shape()[1], rows.data_as<std::int32_t>(), lengths.data()},
           lengths.dtype(), scores.data());
  return scores;
}

ScoreTally detail::tally_scores(const AnyView& scores, const ScoreRange& range) {
  Context context(Device::cpu(), {});
  const AnyArray own = checked_scores(context, scores);
  return *tally_scores_op(context, own.data_as<double>(), {.rows = own.rows()}, &range).data();
}

Array<bool> detail::mark_outliers(const AnyView& scores, const ScoreRange& range,
                                  const ScoreTally& tally, double sigma) {
  check_sigma(sigma);
  Context context(Device::cpu(), {});
  const AnyArray own = checked_scores(context, scores);
  return mark_outliers_op(context, own.data_as<double>(), {.rows = own.rows()}, &range, &tally,
                          sigma);
}

}  // namespace voxnear
