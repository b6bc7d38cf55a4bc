#include "algorithms/outliers/ops.h"
#include "backend/executor.h"
#include "core/checks.h"
#include "primitives/kernels/real.h"

namespace voxnear::detail {
namespace {

constexpr int kDigitBits = 24;
constexpr std::uint64_t kDigitMask = (1U << kDigitBits) - 1;
constexpr double kBase = 1U << kDigitBits;
constexpr double kTopStep = kBase * kBase - 1;

template <class T>
void score_lists(Executor& executor, Neighborhoods tile, double* scores) {
  // The lists are read in the order in which they lie.
  if (tile.lists_by_row) tile.rows = nullptr;
  const auto* distances = static_cast<const T*>(tile.distances);
  executor.for_each("outlier scores", tile.size, [=] VOXNEAR_DEVICE(std::int64_t i) {
    const std::int64_t list = tile.list(i);
    std::int64_t count = tile.k;
    // A distance can also be infinite because it overflows.
    while (count > 0 && !Real<T>::is_finite(distances[list + count - 1]) &&
           tile.indices[list + count - 1] < 0) {
      --count;
    }
    double sum = 0;
    for (std::int64_t rank = 0; rank < count; ++rank) sum += distances[list + rank];
    scores[tile.row(i)] = count > 0 ? sum / static_cast<double>(count) : Real<double>::kInfinity;
  });
}

void score(Context& context, const Neighborhoods& tile, DType distance_type, double* scores) {
  Executor executor(context);
  visit_dtype<float, double>(distance_type,
                             [&]<class T>(T) { score_lists<T>(executor, tile, scores); });
}

/// Calls `body(group, member, begin, end)` on runs of one member's rows that together hold all.
template <class Body>
void for_each_run(Executor& executor, const char* name, const SplitsView splits, Body body) {
  constexpr std::int64_t kTile = Executor::kIsGpu ? 512 : 2048;  // rows for each set of atomics
  executor.for_each_group(name, (splits.rows + kTile - 1) / kTile,
                          [=] VOXNEAR_DEVICE(const Group& group, std::int64_t tile) {
                            const std::int64_t end = minimum(splits.rows, (tile + 1) * kTile);
                            for (std::int64_t row = tile * kTile; row < end;) {
                              const std::int64_t member = splits.member_of(row);
                              const std::int64_t stop = minimum(end, splits.end(member));
                              body(group, member, row, stop);
                              row = stop;
                            }
                          });
}

Array<ScoreRange> score_ranges(Context& context, const double* scores, const SplitsView& splits) {
  Executor executor(context);
  auto ranges = context.allocate<ScoreRange>(splits.members);
  // Scores are not negative, so they run in the order of their bits.
  auto* bits = reinterpret_cast<std::int64_t*>(ranges.data());
  executor.for_each("empty ranges", 2 * splits.members,
                    [=] VOXNEAR_DEVICE(std::int64_t i) { bits[i] = i % 2 == 0 ? INT64_MAX : 0; });
  for_each_run(executor, "score ranges", splits,
               [=] VOXNEAR_DEVICE(const Group& group, std::int64_t member, std::int64_t begin,
                                  std::int64_t end) {
                 std::int64_t low = INT64_MAX;
                 std::int64_t high = 0;
                 for (std::int64_t row = begin + group.lane(); row < end; row += Group::kLanes) {
                   if (!Real<double>::is_finite(scores[row])) continue;
                   low = minimum(low, bit_cast<std::int64_t>(scores[row]));
                   high = maximum(high, bit_cast<std::int64_t>(scores[row]));
                 }
                 low = group.min(low);
                 high = group.max(high);
                 if (group.lane() != 0) return;
                 atomic_min(bits + 2 * member, low);
                 atomic_max(bits + 2 * member + 1, high);
               });
  return ranges;
}

/// A finite score's place on its member's scale.
VOXNEAR_DEVICE inline std::uint64_t step_of(double score, const ScoreRange& range) {
  if (!(score > range.low)) return 0;
  const double part = score < range.high ? (score - range.low) / (range.high - range.low) : 1;
  return static_cast<std::uint64_t>(static_cast<std::int64_t>(part * kTopStep));
}

VOXNEAR_DEVICE inline void add_step(ScoreTally& tally, std::uint64_t step) {
  const std::uint64_t low = step & kDigitMask;
  const std::uint64_t high = step >> kDigitBits;
  const std::uint64_t products[3] = {low * low, 2 * low * high, high * high};
  ++tally.count;
  tally.steps[0] += low;
  tally.steps[1] += high;
  VOXNEAR_UNROLL
  for (int digit = 0; digit < 3; ++digit) {
    tally.squares[digit] += products[digit] & kDigitMask;
    tally.squares[digit + 1] += products[digit] >> kDigitBits;
  }
}

VOXNEAR_DEVICE inline void add_lanes(const Group& group, std::uint64_t& total, std::uint64_t own) {
  const std::uint64_t sum = group.sum(own);
  if (group.lane() == 0) atomic_add(&total, sum);
}

Array<ScoreTally> tally(Context& context, const double* scores, const SplitsView& splits,
                        const ScoreRange* ranges) {
  Executor executor(context);
  auto tallies = context.allocate<ScoreTally>(splits.members);
  context.zero(tallies);
  ScoreTally* totals = tallies.data();
  for_each_run(executor, "tally scores", splits,
               [=] VOXNEAR_DEVICE(const Group& group, std::int64_t member, std::int64_t begin,
                                  std::int64_t end) {
                 const ScoreRange range = ranges[member];
                 ScoreTally own{};
                 for (std::int64_t row = begin + group.lane(); row < end; row += Group::kLanes) {
                   if (Real<double>::is_finite(scores[row]))
                     add_step(own, step_of(scores[row], range));
                 }
                 ScoreTally& total = totals[member];
                 add_lanes(group, total.count, own.count);
                 for (int i = 0; i < 2; ++i) add_lanes(group, total.steps[i], own.steps[i]);
                 for (int i = 0; i < 4; ++i) add_lanes(group, total.squares[i], own.squares[i]);
               });
  return tallies;
}

template <int kDigits>
VOXNEAR_DEVICE double value_of(const std::uint64_t (&digits)[kDigits]) {
  double value = 0;
  for (int i = kDigits - 1; i >= 0; --i) value = value * kBase + static_cast<double>(digits[i]);
  return value;
}

/// The step above which a score is an outlier's.
VOXNEAR_DEVICE inline double threshold_of(const ScoreTally& tally, double sigma) {
  if (tally.count < 2) return Real<double>::kInfinity;
  const auto count = static_cast<double>(tally.count);
  const double sum = value_of(tally.steps);
  const double mean = sum / count;
  const double variance = (value_of(tally.squares) - mean * sum) / (count - 1);
  return mean + sigma * square_root(maximum(variance, 0.0));
}

Array<bool> mark(Context& context, const double* scores, const SplitsView& splits,
                 const ScoreRange* ranges, const ScoreTally* tallies, double sigma) {
  Executor executor(context);
  auto marks = context.allocate<bool>(splits.rows);
  bool* out = marks.data();
  for_each_run(executor, "mark outliers", splits,
               [=] VOXNEAR_DEVICE(const Group& group, std::int64_t member, std::int64_t begin,
                                  std::int64_t end) {
                 const ScoreRange range = ranges[member];
                 const double threshold = threshold_of(tallies[member], sigma);
                 for (std::int64_t row = begin + group.lane(); row < end; row += Group::kLanes) {
                   out[row] = !Real<double>::is_finite(scores[row]) ||
                              static_cast<double>(step_of(scores[row], range)) > threshold;
                 }
               });
  return marks;
}

const Implements score_registration(score_op, score);
const Implements ranges_registration(score_ranges_op, score_ranges);
const Implements tally_registration(tally_scores_op, tally);
const Implements mark_registration(mark_outliers_op, mark);

}  // namespace
}  // namespace voxnear::detail
