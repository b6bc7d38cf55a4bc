#include "backend/cpu/threads.h"

#include <oneapi/tbb/blocked_range.h>
#include <oneapi/tbb/info.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <map>

#include "core/fork_safe_mutex.h"
#include "core/text.h"
#include "voxnear/device.h"
#include "voxnear/error.h"

namespace voxnear {
namespace {

std::atomic<int> thread_limit{0};

// A forked child has none of oneTBB's workers, but may have inherited their locks. So once they
// exist, a child does all its work on the calling thread.
std::atomic<bool> workers_started{false};
std::atomic<bool> workers_lost{false};
[[maybe_unused]] const int kForkHandler =
    pthread_atfork(nullptr, nullptr, [] { workers_lost = workers_started.load(); });

// Arenas of our own, so that the limit binds this library alone. They are never destroyed, because
// another thread may be inside one when the limit changes.
tbb::task_arena& arena_of(int threads) {
  static auto& mutex = *new detail::ForkSafeMutex();
  static auto& arenas = *new std::map<int, tbb::task_arena>();
  const std::scoped_lock lock(mutex);
  return arenas.try_emplace(threads, threads).first->second;
}

}  // namespace

void set_num_threads(int count) {
  if (count < 0) {
    throw ValueError(detail::text("the number of threads must be 0 or more, but is ", count));
  }
  thread_limit = count;
}

int get_num_threads() {
  if (workers_lost) return 1;
  static const int cores = tbb::info::default_concurrency();
  const int limit = thread_limit;
  return limit == 0 ? cores : std::min(limit, cores);
}

void detail::run_ranges(std::int64_t count, std::int64_t grain, RangeBody body,
                        const void* closure) {
  const int threads = get_num_threads();
  if (threads == 1) {
    body(closure, 0, count);
    return;
  }
  workers_started = true;
  arena_of(threads).execute([&] {
    const tbb::blocked_range<std::int64_t> grains(0, (count + grain - 1) / grain);
    tbb::parallel_for(grains, [&](const auto& range) {
      body(closure, range.begin() * grain, std::min(count, range.end() * grain));
    });
  });
}

}  // namespace voxnear
