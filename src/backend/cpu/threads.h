#pragma once

#include <atomic>
#include <cstdint>

namespace voxnear::detail {

/// How many loops of the process are spread over threads just now.
extern std::atomic<int> spread_loops;

/// True only where the loop that asks has one thread. A loop's data is its own, so it then needs no
/// locked instructions. Another thread's loop can make this false, which only costs time.
inline bool runs_alone() { return spread_loops.load(std::memory_order_relaxed) == 0; }

using RangeBody = void (*)(const void* closure, std::int64_t begin, std::int64_t end);

/// The untyped form of `parallel_ranges`. It keeps oneTBB's headers in one file.
void run_ranges(std::int64_t count, std::int64_t grain, RangeBody body, const void* closure);

/// Calls `body(begin, end)` from several threads on ranges that cover 0 up to `count`. Ranges start
/// at multiples of `grain`; a count of at most `grain` runs on the calling thread.
template <class Body>
void parallel_ranges(std::int64_t count, std::int64_t grain, const Body& body) {
  if (count <= grain) {
    if (count > 0) body(std::int64_t{0}, count);
    return;
  }
  const RangeBody call = [](const void* closure, std::int64_t begin, std::int64_t end) {
    (*static_cast<const Body*>(closure))(begin, end);
  };
  run_ranges(count, grain, call, &body);
}

}  // namespace voxnear::detail
