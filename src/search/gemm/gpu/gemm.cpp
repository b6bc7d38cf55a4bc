// The gemm method on a GPU. For a run of queries, a filter writes one lower bound for every strip
// of 32 points, and then each query computes exact distances in the few strips that could matter.
// No list of survivors can overflow: if the bounds rule out nothing, this is brute force.

#include "search/gemm/gemm.h"

#include <algorithm>

#include "search/gemm/gpu/crowding.h"
#include "search/gemm/gpu/filter.h"

namespace voxnear::detail::search {
namespace {

// A run of this many queries fills a GPU, so longer ones are used only while they are small.
constexpr std::int64_t kQueriesToFill = 4096;
constexpr std::int64_t kSmallBytes = std::int64_t{128} << 20;

// Rows of bounds are whole sectors.
constexpr std::int64_t kBoundsPerSector = 8;

class Filtered final : public Searcher {
 public:
  Filtered(Context& context, const Cloud& cloud, const Filter& filter)
      : cloud_(cloud),
        filter_(filter),
        // A member may begin anywhere in its first strip.
        width_(round_up_to(strips_for(cloud.largest_member) + 1, kBoundsPerSector)),
        strips_(pack_strips(context, cloud.points)),
        frames_(measure_frames(context, cloud)),
        sketches_(filter.sketch(
            context,
            {cloud.points, cloud.splits.view(), 0, cloud.points.rows(), frames_, cloud.metric},
            /*queries=*/false)),
        close_pairs_(count_close_pairs(context, cloud, frames_, filter.rounding)) {
    context.writes(strips_, frames_.centres, frames_.spreads, sketches_.values, sketches_.sizes,
                   close_pairs_);
  }

 private:
  void run(Context& context, const Search& search, const Pass& pass) const override {
    context.reads(strips_, frames_.centres, frames_.spreads, sketches_.values, sketches_.sizes,
                  close_pairs_);
    const Crowding crowding{close_pairs_.data()};
    const std::int64_t rows = search.queries.rows();
    // Piles of candidates get half of the scratch.
    const std::int64_t scratch = search.scratch_bytes / (pass.k > Group::kLanes ? 2 : 1);
    const std::int64_t length = run_length(rows, scratch);
    const auto bounds = context.allocate<float>({length, width_});
    for (std::int64_t first = 0; first < rows; first += length) {
      const std::int64_t size = std::min(length, rows - first);
      const Sketches asked = filter_.sketch(
          context, {search.queries, search.query_splits, first, size, frames_, cloud_.metric},
          /*queries=*/true);
      FilterTask task{sketches_.values.data(),
                      sketches_.sizes.data(),
                      asked.values.data(),
                      dimension(),
                      cloud_.splits.view(),
                      search.query_splits,
                      first,
                      size,
                      bounds.data(),
                      width_,
                      crowding};
      filter_.bound(context, task, cloud_.metric);
      // Only the device knows the crowding, so both filters are launched, and one returns at once.
      if (!close_pairs_.empty()) {
        const AnyArray queries =
            pack_strips(context, AnyArray(search.queries, nullptr).slice(first, first + size));
        task.points = strips_.data();
        task.queries = queries.data();
        bound_by_differences(context, task, queries.dtype());
      }
      const StripBounds found{bounds.data(),          width_,           asked.sizes.data(),
                              frames_.spreads.data(), filter_.rounding, crowding};
      scan_strips(context, strips_, search, pass, {first, size, scratch, found});
    }
  }

  /// Equal runs whose bounds and sketches fit the scratch.
  [[nodiscard]] std::int64_t run_length(std::int64_t rows, std::int64_t scratch) const {
    const std::int64_t row_bytes =
        (width_ + dimension() + 1) * sizeof(float) +
        (close_pairs_.empty() ? 0 : dimension() * size_of(strips_.dtype()));
    const std::int64_t useful = std::max(kQueriesToFill, kSmallBytes / row_bytes);
    const std::int64_t most = std::clamp<std::int64_t>(scratch / row_bytes, 1, useful);
    const std::int64_t runs = (rows + most - 1) / most;
    return (rows + runs - 1) / runs;
  }

  [[nodiscard]] std::int64_t dimension() const { return cloud_.points.shape()[1]; }

  const Cloud& cloud_;
  Filter filter_;
  std::int64_t width_;
  AnyArray strips_;
  Frames frames_;
  Sketches sketches_;
  Array<std::int32_t> close_pairs_;
};

SearcherPointer build_gemm(Context& context, const Cloud& cloud) {
  const bool tensor = cloud.metric == Metric::l2 && tensor_filter_op.exists_on(context.device());
  return std::make_shared<Filtered>(context, cloud,
                                    tensor ? tensor_filter_op(context) : tile_filter());
}

const Implements registration(build_gemm_op, build_gemm);

}  // namespace

constinit decltype(tensor_filter_op) tensor_filter_op;

}  // namespace voxnear::detail::search
