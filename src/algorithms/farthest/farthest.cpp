#include "voxnear/farthest.h"

#include <algorithm>
#include <cmath>

#include "algorithms/farthest/ops.h"
#include "core/checks.h"
#include "core/phase.h"
#include "core/text.h"
#include "primitives/member_sizes.h"
#include "search/request.h"

namespace voxnear {

using namespace detail;

constinit decltype(sample_farthest_op) detail::sample_farthest_op;
constinit decltype(count_not_finite_op) detail::count_not_finite_op;

namespace {

using Longs = std::vector<std::int64_t>;

/// On the CPU, sorting along the curve costs about as much as measuring every point this often.
constexpr std::int64_t kMostSamplesWithoutCurve = 32;

void check_each(const Longs& values, bool shared, std::int64_t members, std::string_view name) {
  if (std::ssize(values) != (shared ? 1 : members)) {
    throw ValueError(text(name, " must be one number, or one for each of the ", members,
                          " members, but has ", values.size()));
  }
  for (const std::int64_t value : values) {
    if (value < 0) throw ValueError(text(name, " must be 0 or more, but is ", value));
  }
}

}  // namespace

/// What a `SampleCount` asks of each member.
class detail::SampleQuota {
 public:
  explicit SampleQuota(const SampleCount& count)
      : all_(std::get_if<std::int64_t>(&count.value_)),
        each_(std::get_if<Longs>(&count.value_)),
        ratio_(std::get_if<double>(&count.value_)) {}

  void check(std::int64_t members) const {
    if (all_ != nullptr) check_each({*all_}, true, members, "count");
    if (each_ != nullptr) check_each(*each_, false, members, "count");
    if (ratio_ != nullptr && !(*ratio_ >= 0 && *ratio_ <= 1)) {
      throw ValueError(text("ratio must be from 0 to 1, but is ", *ratio_));
    }
  }

  [[nodiscard]] bool is_ratio() const { return ratio_ != nullptr; }

  /// The count that all members share, or 0 if there is none.
  [[nodiscard]] std::int64_t shared() const { return all_ != nullptr ? *all_ : 0; }

  [[nodiscard]] std::int64_t of(std::int64_t member, std::int64_t finite_points) const {
    if (ratio_ == nullptr) return each_ != nullptr ? (*each_)[member] : shared();
    return static_cast<std::int64_t>(std::ceil(*ratio_ * static_cast<double>(finite_points)));
  }

 private:
  const std::int64_t* all_;
  const Longs* each_;
  const double* ratio_;
};

namespace {

void check_options(const SampleCount& count, const FarthestOptions& options, std::int64_t members) {
  SampleQuota(count).check(members);
  if (!options.start.empty())
    check_each(options.start, options.start.size() == 1, members, "start");
  check_index_dtype(options.index_dtype);
}

bool needs_sizes(const SampleCount& count, const FarthestOptions& options) {
  return !options.pad || SampleQuota(count).is_ratio();
}

struct Plan {
  Longs places;  ///< the splits of the result
  std::int64_t largest_count = 0;
};

/// `offsets` are those of the points, and may be empty unless `needs_sizes`.
Plan plan_places(Context& context, const Cloud& cloud, const Longs& offsets,
                 const SampleCount& count, const FarthestOptions& options) {
  const std::int64_t members = cloud.splits.members;
  std::vector<std::int32_t> not_finite;
  if (needs_sizes(count, options)) {
    const auto counts = count_not_finite_op(context, cloud.points, cloud.splits.view());
    not_finite = context.download(counts.data(), members);
  }
  const SampleQuota quota(count);
  Plan plan{Longs(members + 1), quota.shared()};
  for (std::int64_t g = 0; g < members; ++g) {
    const std::int64_t finite =
        not_finite.empty() ? 0 : offsets[g + 1] - offsets[g] - not_finite[g];
    const std::int64_t wanted = quota.of(g, finite);
    if (wanted > INT32_MAX && (options.pad || options.dense)) {
      throw ValueError(text("count may be at most ", INT32_MAX, " with padding, but is ", wanted));
    }
    plan.largest_count = std::max(plan.largest_count, wanted);
    plan.places[g + 1] = plan.places[g] + (options.pad ? wanted : std::min(wanted, finite));
  }
  return plan;
}

Longs checked_starts(const Longs& start, const Longs& offsets, std::int64_t members) {
  Longs starts = start.size() == 1 ? Longs(members, start[0]) : start;
  for (std::size_t g = 0; g < starts.size() && !offsets.empty(); ++g) {
    const std::int64_t rows = offsets[g + 1] - offsets[g];
    if (rows > 0 && starts[g] >= rows) {
      throw ValueError(text("start must be a row within its member, but is ", starts[g],
                            " for member ", g, ", which has ", rows, " rows"));
    }
  }
  return starts;
}

bool needs_curve(const Cloud& cloud, const Plan& plan, Device device) {
  return suits_boxes(cloud.metric, cloud.points.shape()[1]) &&
         cloud.largest_member > most_unboxed_points(device.kind) &&
         (!device.is_cpu() || plan.largest_count > kMostSamplesWithoutCurve);
}

/// `curve_order()` gives that of the cloud, and is called only if it is needed.
template <class CurveOrder>
Samples sample(Context& context, const Cloud& cloud, const CurveOrder& curve_order,
               const SampleCount& count, const FarthestOptions& options, Device home) {
  const Splits& splits = cloud.splits;
  check_options(count, options, splits.members);
  const Longs offsets = needs_sizes(count, options) ? host_offsets(context, splits) : splits.host;
  const auto starts =
      context.upload<std::int64_t>(checked_starts(options.start, offsets, splits.members));
  const Plan plan = plan_places(context, cloud, offsets, count, options);
  const auto row_splits = context.upload<std::int64_t>(plan.places);
  const std::int64_t width = options.dense ? plan.largest_count : 0;
  const AnyArray indices = context.allocate(
      options.index_dtype, options.dense ? Shape{splits.members, width} : plan.places.back());
  if (!indices.empty()) {
    if (options.pad || options.dense)
      context.fill_bytes(indices.mutable_data(), 0xFF, indices.bytes());
    const Array<std::uint32_t> order =
        needs_curve(cloud, plan, context.device()) ? curve_order() : Array<std::uint32_t>();
    sample_farthest_op(context, {cloud.points.data(), cloud.points.shape()[1], cloud.points.dtype(),
                                 cloud.metric, splits.view(), cloud.largest_member, order.data(),
                                 row_splits.data(), starts.data(), indices.mutable_data(),
                                 options.index_dtype == DType::int64, width});
  }
  return {context.deliver(indices, home), context.deliver(row_splits, home).as<std::int64_t>()};
}

}  // namespace

Samples farthest_points(const AnyView& points, const SampleCount& count,
                        const FarthestOptions& options, const Stream& stream) {
  const Phase phase("farthest_points");
  check_points(points);
  Context context(options.device.value_or(points.device()), stream);
  if (points.dtype() == DType::float64) context.require_float64("sampling float64 points");
  const bool check = options.check || needs_sizes(count, options);
  Cloud cloud{context.input(points),
              prepare_splits(context, options.row_splits, points.rows(), "row_splits", check)};
  cloud.largest_member = largest_member(cloud.splits);
  const auto curve_order = [&] {
    return IndexState(context, cloud, {.method = SearchMethod::tree}, context.device())
        .curve_order(context);
  };
  return sample(context, cloud, curve_order, count, options, points.device());
}

Samples farthest_points(const NeighborIndex& index, const SampleCount& count,
                        const FarthestOptions& options, const Stream& stream) {
  const Phase phase("farthest_points");
  check_options_for_index(index, options.row_splits, options.device);
  const IndexState& state = IndexState::of(index);
  Context context(state.device(), stream);
  context.reads(state.cloud().points, state.cloud().splits.offsets);
  const auto curve_order = [&] { return state.curve_order(context); };
  return sample(context, state.cloud(), curve_order, count, options, state.home());
}

}  // namespace voxnear
