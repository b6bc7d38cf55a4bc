#include <algorithm>
#include <numeric>
#include <vector>

#include "backend/executor.h"

namespace voxnear::detail {
namespace {

// A parallel scan reads its input twice, so it pays only on long arrays.
constexpr std::int64_t kScanPiece = std::int64_t{1} << 17;

template <class In, class Out>
void scan_from(Out sum, const In* in, Out* out, std::int64_t begin, std::int64_t end) {
  for (std::int64_t i = begin; i < end; ++i) out[i + 1] = sum += in[i];
}

}  // namespace

template <class In, class Out>
void Executor::exclusive_scan(const In* in, Out* out, std::int64_t count) {
  ++counters().launches;
  out[0] = 0;
  if (count <= kScanPiece || get_num_threads() == 1) {
    scan_from(Out{0}, in, out, 0, count);
    return;
  }
  const std::int64_t pieces = (count + kScanPiece - 1) / kScanPiece;
  std::vector<Out> starts(pieces);
  parallel_ranges(pieces, 1, [&](std::int64_t first, std::int64_t last) {
    for (std::int64_t piece = first; piece < last; ++piece) {
      const std::int64_t begin = piece * kScanPiece;
      starts[piece] = std::reduce(in + begin, in + std::min(count, begin + kScanPiece), Out{0},
                                  [](Out a, Out b) { return a + b; });
    }
  });
  std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), Out{0});
  parallel_ranges(count, kScanPiece, [&](std::int64_t begin, std::int64_t end) {
    scan_from(starts[begin / kScanPiece], in, out, begin, end);
  });
}

VOXNEAR_INSTANTIATE_SCANS

}  // namespace voxnear::detail
