#include "core/fork_aware_mutex.h"

#include <pthread.h>

#include <memory>

#include "core/fork_safe_mutex.h"
#include "voxnear/error.h"

namespace voxnear::detail {
namespace {

std::atomic<std::uint64_t> generation{0};
[[maybe_unused]] const int kForkHandler = pthread_atfork(nullptr, nullptr, [] { ++generation; });

ForkSafeMutex& recovery = *new ForkSafeMutex();

}  // namespace

ForkAwareMutex::ForkAwareMutex() : generation_(generation.load()) {}

void ForkAwareMutex::lock() {
  recover_from_fork();
  mutex_.lock();
  writing_ = true;
}

void ForkAwareMutex::unlock() {
  writing_ = false;
  mutex_.unlock();
}

void ForkAwareMutex::lock_shared() {
  recover_from_fork();
  mutex_.lock_shared();
}

void ForkAwareMutex::recover_from_fork() {
  if (generation_ == generation) return;
  const std::scoped_lock lock(recovery);
  if (generation_ == generation) return;
  if (writing_) {
    throw Error(
        "another thread was changing this table when the process forked, so the child's copy is "
        "not whole; fork between changes, or start the child by spawning");
  }
  std::construct_at(&mutex_);
  generation_ = generation.load();
}

}  // namespace voxnear::detail
