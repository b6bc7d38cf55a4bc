#include "core/fork_safe_mutex.h"

#include <pthread.h>

#include <vector>

namespace voxnear::detail {
namespace {

struct Registry {
  std::mutex mutex;
  std::vector<std::mutex*> all;
};

Registry& registry() {
  static auto& instance = *new Registry();
  return instance;
}

void lock_all() {
  registry().mutex.lock();
  for (std::mutex* mutex : registry().all) mutex->lock();
}

void unlock_all() {
  for (std::mutex* mutex : registry().all) mutex->unlock();
  registry().mutex.unlock();
}

[[maybe_unused]] const int kInstalled = pthread_atfork(lock_all, unlock_all, unlock_all);

}  // namespace

ForkSafeMutex::ForkSafeMutex() {
  const std::scoped_lock lock(registry().mutex);
  registry().all.push_back(this);
}

}  // namespace voxnear::detail
