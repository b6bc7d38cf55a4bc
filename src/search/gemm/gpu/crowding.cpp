#include "search/gemm/gpu/crowding.h"

#include "core/checks.h"
#include "primitives/kernels/fold_lanes.h"

namespace voxnear::detail::search {
namespace {

// Among fewer points, even a filter that rules out nothing costs about a millisecond.
constexpr std::int64_t kFewestPoints = 8192;

template <class T>
void sample_pairs(Context& context, const Cloud& cloud, const Frames& frames, Rounding rounding,
                  std::int32_t* close_pairs) {
  const T* points = cloud.points.data_as<T>();
  const T* centres = frames.centres.data_as<T>();
  const std::int32_t* spreads = frames.spreads.data();
  const std::int64_t dimension = cloud.points.shape()[1];
  const SplitsView splits = cloud.splits.view();
  Executor(context).for_each_group(
      "close pairs", kSampledPairs, [=] VOXNEAR_DEVICE(const Group& group, std::int64_t i) {
        // One row comes at even steps, and the other by the golden ratio within the same member.
        const std::int64_t row = i * splits.rows / kSampledPairs;
        const std::int64_t member = splits.member_of(row);
        const auto size = static_cast<std::uint32_t>(splits.end(member) - splits.begin(member));
        const std::int64_t other =
            splits.begin(member) + multiply_high(static_cast<std::uint32_t>(i) * 0x9E3779B1U, size);
        const float scale = scale_for(spreads[member]);
        float length = 0;
        float apart = 0;
        bool differ = false;
        for (std::int64_t axis = group.lane(); axis < dimension; axis += Group::kLanes) {
          const T a = points[row * dimension + axis];
          const T b = points[other * dimension + axis];
          const T centre = centres[member * dimension + axis];
          const float image = image_of(a, centre, scale);
          length = grow_size(Metric::l2, length, image);
          apart = grow_size(Metric::l2, apart, image - image_of(b, centre, scale));
          differ |= a < b || b < a;
        }
        length = sum_lanes(group, length);
        apart = sum_lanes(group, apart);
        // No filter separates equal points, so they do not count.
        const bool close =
            group.any(differ) &&
            apart - length <= Cutoff(rounding, Metric::l2, dimension, scale, length)(T{0});
        if (close && group.lane() == 0) atomic_add(close_pairs, 1);
      });
}

}  // namespace

Array<std::int32_t> count_close_pairs(Context& context, const Cloud& cloud, const Frames& frames,
                                      Rounding rounding) {
  if (cloud.metric != Metric::l2 || cloud.largest_member < kFewestPoints) return {};
  const auto close_pairs = context.allocate<std::int32_t>(1);
  context.zero(close_pairs);
  visit_dtype<float, double>(cloud.points.dtype(), [&]<class T>(T) {
    sample_pairs<T>(context, cloud, frames, rounding, close_pairs.data());
  });
  return close_pairs;
}

}  // namespace voxnear::detail::search
