#pragma once

#include <atomic>
#include <cstdint>
#include <shared_mutex>

namespace voxnear::detail {

/// A readers' and writer's lock for an object that a forked child may inherit while other threads
/// hold it. Those threads do not exist in the child. If they only read, the child takes the lock as
/// if it were free. If one was writing, the object is half changed, and locking throws.
///
/// Unlike `ForkSafeMutex` it never delays the fork, so it may be held for a long call.
class ForkAwareMutex {
 public:
  ForkAwareMutex();

  void lock();
  void unlock();
  void lock_shared();
  void unlock_shared() { mutex_.unlock_shared(); }

 private:
  void recover_from_fork();

  std::shared_mutex mutex_;
  std::atomic<bool> writing_{false};
  std::atomic<std::uint64_t> generation_;  // how many forks lay before the process that last locked
};

}  // namespace voxnear::detail
