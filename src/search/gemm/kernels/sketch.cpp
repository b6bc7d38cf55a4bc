#include "search/gemm/sketch.h"

#include "core/checks.h"

namespace voxnear::detail::search {
namespace {

// The median of this many is within a quarter of a standard deviation, which is all that is needed.
constexpr int kSamples = 31;

template <class T>
void measure_typed(Context& context, const Cloud& cloud, const Frames& frames) {
  const T* points = cloud.points.data_as<T>();
  const std::int64_t dimension = cloud.points.shape()[1];
  const SplitsView splits = cloud.splits.view();
  T* centres = frames.centres.as<T>().data();
  std::int32_t* spreads = frames.spreads.data();
  Executor(context).for_each("frames", frames.centres.size(), [=] VOXNEAR_DEVICE(std::int64_t i) {
    const std::int64_t member = i / dimension;
    const std::int64_t rows = splits.end(member) - splits.begin(member);
    const std::int64_t samples = rows < kSamples ? rows : kSamples;
    const T* column = points + splits.begin(member) * dimension + i % dimension;
    T sorted[kSamples];
    int count = 0;
    for (std::int64_t sample = 0; sample < samples; ++sample) {
      const T x = column[(2 * sample + 1) * rows / (2 * samples) * dimension];
      if (!Real<T>::is_finite(x)) continue;
      int place = count++;
      for (; place > 0 && x < sorted[place - 1]; --place) sorted[place] = sorted[place - 1];
      sorted[place] = x;
    }
    centres[i] = count > 0 ? sorted[count / 2] : 0;
    if (count == 0) return;
    const auto range = static_cast<float>(sorted[count - 1] - sorted[0]);
    atomic_max(spreads + member, bit_cast<std::int32_t>(range));
  });
}

}  // namespace

Frames measure_frames(Context& context, const Cloud& cloud) {
  const std::int64_t members = cloud.splits.members;
  Frames frames{context.allocate(cloud.points.dtype(), cloud.points.shape().with_rows(members)),
                context.allocate<std::int32_t>(members)};
  context.zero(frames.spreads);
  visit_dtype<float, double>(cloud.points.dtype(),
                             [&]<class T>(T) { measure_typed<T>(context, cloud, frames); });
  return frames;
}

Sketches sketch_in_strips(Context& context, const SketchInput& input, float factor) {
  const std::int64_t rows = round_up_to(input.rows, kWidth);
  const std::int64_t dimension = input.points.shape()[1];
  const auto values = context.allocate<float>({strips_for(rows), dimension, kWidth});
  const auto sizes = context.allocate<float>(rows);
  write_sketches(context, input, StripLayout{values.data(), dimension, factor}, sizes);
  return {values, sizes};
}

}  // namespace voxnear::detail::search
