#include "primitives/segments.h"

#include "backend/executor.h"
#include "primitives/integers.h"
#include "primitives/kernels/elements.h"
#include "primitives/partition_point.h"

namespace voxnear::detail {
namespace {

/// A CPU reads the sorted keys once. On a GPU that would leave a long run of empty segments to one
/// thread, so each segment searches for its start.
void find_starts(Executor& executor, const Segments& segments) {
  const std::uint32_t* keys = segments.keys.data();
  std::int32_t* starts = segments.starts.data();
  const std::int64_t rows = segments.keys.size();
  const std::int64_t count = segments.count();
  executor.for_each(
      "segment starts", (Executor::kIsGpu ? count : rows) + 1, [=] VOXNEAR_DEVICE(std::int64_t i) {
        if (Executor::kIsGpu) {
          const auto is_before = [&](std::uint32_t place) { return keys[place] < i; };
          starts[i] = static_cast<std::int32_t>(
              partition_point(0, static_cast<std::uint32_t>(rows), is_before));
          return;
        }
        const std::int64_t last = i < rows ? keys[i] : count;
        for (std::int64_t segment = i > 0 ? keys[i - 1] + 1 : 0; segment <= last; ++segment) {
          starts[segment] = static_cast<std::int32_t>(i);
        }
      });
}

Segments sort_into_segments(Context& context, const AnyView& segment_of, std::int64_t count,
                            std::uint32_t* misfit) {
  Executor executor(context);
  const std::int64_t size = segment_of.size();
  Segments segments{context.allocate<std::uint32_t>(size), context.allocate<std::uint32_t>(size),
                    context.allocate<std::int32_t>(count + 1)};
  const void* given = segment_of.data();
  const DType dtype = segment_of.dtype();
  std::uint32_t* rows = segments.rows.data();
  std::uint32_t* keys = segments.keys.data();
  executor.for_each("segment keys", size, [=] VOXNEAR_DEVICE(std::int64_t row) {
    const std::int64_t segment = load_integer(given, dtype, row);
    const bool inside = segment >= 0 && segment < count;
    rows[row] = static_cast<std::uint32_t>(row);
    keys[row] = static_cast<std::uint32_t>(inside ? segment : count);
    if (!inside && segment != -1 && misfit != nullptr) atomic_min(misfit, rows[row]);
  });
  if (count > 0) {
    executor.sort_pairs(segments.keys, segments.rows, bits_for(count + 1));
  }
  find_starts(executor, segments);
  return segments;
}

const Implements registration(sort_into_segments_op, sort_into_segments);

}  // namespace
}  // namespace voxnear::detail
