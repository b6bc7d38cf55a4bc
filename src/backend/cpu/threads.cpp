#include "backend/cpu/threads.h"

#include <oneapi/tbb/blocked_range.h>
#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/info.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <climits>
#include <list>
#include <vector>

#include "backend/cpu/quota.h"
#include "core/float_mode.h"
#include "core/fork_safe_mutex.h"
#include "core/interrupt.h"
#include "core/text.h"
#include "voxnear/device.h"
#include "voxnear/error.h"

namespace voxnear {

constinit std::atomic<int> detail::spread_loops{0};

namespace {

std::atomic<int> thread_limit{0};

// Not a function's static, whose guard a forked child could inherit while it is held.
std::atomic<int> known_cores{0};

int cores() {
  if (known_cores == 0) {
    known_cores = std::min(tbb::info::default_concurrency(), detail::cpu_quota().value_or(INT_MAX));
  }
  return known_cores;
}

// A forked child has none of oneTBB's workers, but may have inherited their locks. So once they
// exist, a child does all its work on the calling thread.
std::atomic<bool> workers_started{false};
std::atomic<bool> workers_lost{false};
[[maybe_unused]] const int kForkHandler =
    pthread_atfork(nullptr, nullptr, [] { workers_lost = workers_started.load(); });

/// oneTBB hangs or ends the process if a worker cannot start. So threads like its own are tried
/// first, once for each larger number, with one more to leave room for its heap.
bool has_room_for(int threads) {
  static constinit std::atomic<int> most_started{1};
  if (threads <= most_started) return true;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(
      &attributes, tbb::global_control::active_value(tbb::global_control::thread_stack_size));
  std::vector<pthread_t> trial(threads);
  const auto nothing = [](void* /*argument*/) -> void* { return nullptr; };
  int started = 0;
  while (started < threads && pthread_create(&trial[started], &attributes, nothing, nullptr) == 0) {
    ++started;
  }
  for (int i = 0; i < started; ++i)
    pthread_join(trial[i], nullptr);  // each kept its stack till now
  pthread_attr_destroy(&attributes);
  if (started == threads) most_started = threads;
  return started == threads;
}

// Arenas of our own, so that the limit binds this library alone. Each loop borrows one: in a shared
// one, a long search would hold every slot while another thread's short one waited outside.
class BorrowedArena {
 public:
  explicit BorrowedArena(int threads) {
    const std::scoped_lock lock(idle().mutex);
    std::list<tbb::task_arena>& arenas = idle().arenas;
    const auto found = std::ranges::find(arenas, threads, &tbb::task_arena::max_concurrency);
    if (found == arenas.end()) {
      mine_.emplace_back(threads);
    } else {
      mine_.splice(mine_.end(), arenas, found);
    }
  }
  BorrowedArena(const BorrowedArena&) = delete;
  BorrowedArena& operator=(const BorrowedArena&) = delete;

  ~BorrowedArena() {
    const std::scoped_lock lock(idle().mutex);
    idle().arenas.splice(idle().arenas.begin(), mine_);
  }

  tbb::task_arena* operator->() { return &mine_.front(); }

 private:
  struct Idle {
    detail::ForkSafeMutex mutex;
    std::list<tbb::task_arena> arenas;
  };

  // Never destroyed: another thread may be in a loop when the process exits.
  static Idle& idle() {
    static auto& all = *new Idle();
    return all;
  }

  std::list<tbb::task_arena> mine_;
};

// A loop inside a task stays in that task's arena, and so within the limit.
thread_local int open_tasks = 0;

struct Task {
  Task() { ++open_tasks; }
  ~Task() { --open_tasks; }
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;

  detail::StandardFloats floats;
};

struct SpreadLoop {
  SpreadLoop() { ++detail::spread_loops; }
  ~SpreadLoop() { --detail::spread_loops; }
  SpreadLoop(const SpreadLoop&) = delete;
  SpreadLoop& operator=(const SpreadLoop&) = delete;
};

// Hands a loop out in pieces that take a few milliseconds each, so that the calling thread, which
// alone can poll for an interrupt, stays in the loop until its end and the others soon notice.
class InterruptibleLoop {
 public:
  InterruptibleLoop(std::int64_t count, std::int64_t grain, int threads)
      : count_(count), grain_(grain), threads_(threads) {}

  void work(detail::RangeBody body, const void* closure) try {
    using Clock = std::chrono::steady_clock;
    for (std::int64_t grains = 1;;) {
      // Pieces shrink toward the end, so that the threads finish together.
      const std::int64_t fair_share = (count_ - next_) / grain_ / (2 * threads_);
      const std::int64_t size = std::clamp<std::int64_t>(fair_share, 1, grains) * grain_;
      const std::int64_t begin = next_.fetch_add(size);
      if (begin >= count_) return;
      const Clock::time_point start = Clock::now();
      body(closure, begin, std::min(count_, begin + size));
      const bool quick = Clock::now() - start < std::chrono::milliseconds(2);
      grains = quick ? 4 * size / grain_ : std::max<std::int64_t>(1, size / grain_ / 2);
      detail::InterruptScope::check();
    }
  } catch (...) {
    next_ = count_;
    throw;
  }

 private:
  std::int64_t count_;
  std::int64_t grain_;
  int threads_;
  std::atomic<std::int64_t> next_{0};
};

}  // namespace

void set_num_threads(int count) {
  if (count < 0) {
    throw ValueError(detail::text("the number of threads must be 0 or more, but is ", count));
  }
  thread_limit = count;
}

int get_num_threads() {
  if (workers_lost) return 1;
  const int limit = thread_limit;
  return limit == 0 ? cores() : std::min(limit, cores());
}

void detail::run_ranges(std::int64_t count, std::int64_t grain, RangeBody body,
                        const void* closure) {
  const int threads = get_num_threads();
  const bool interruptible = InterruptScope::active();
  InterruptibleLoop loop(count, grain, threads);
  const bool alone = threads == 1 || !has_room_for(threads);
  // A loop that must not stop half way goes on by itself.
  if (alone && threads > 1 && interruptible) {
    throw MemoryError(text("there is no room to start ", threads, " threads; raise the limit on ",
                           "memory or on processes, or call set_num_threads(1)"));
  }
  if (alone) {
    interruptible ? loop.work(body, closure) : body(closure, 0, count);
    return;
  }
  workers_started = true;
  const SpreadLoop spread;
  const std::int64_t grains = (count + grain - 1) / grain;
  const auto run = [&] {
    if (interruptible) {
      const auto workers = static_cast<int>(std::min<std::int64_t>(threads, grains));
      tbb::parallel_for(0, workers, [&](int /*worker*/) {
        const Task task;
        loop.work(body, closure);
      });
      return;
    }
    tbb::parallel_for(tbb::blocked_range<std::int64_t>(0, grains), [&](const auto& range) {
      const Task task;
      body(closure, range.begin() * grain, std::min(count, range.end() * grain));
    });
  };
  open_tasks > 0 ? run() : BorrowedArena(threads)->execute(run);
}

}  // namespace voxnear
