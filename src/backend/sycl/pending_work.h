#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <optional>

#include "backend/sycl/sycl_parts.h"

namespace voxnear::detail {

/// The commands of one stream that may still be running. They stay known when the stream is
/// dropped, which never waits, and the process waits for them when it exits.
///
/// Intel's CPU runtime crashes if it shuts down with a command in flight on an out-of-order queue,
/// or is given a kernel after its static objects are gone. The caller cannot prevent either:
/// dropping an array submits empty kernels, to order its stream.
class PendingWork {
 public:
  PendingWork();
  PendingWork(const PendingWork&) = delete;
  PendingWork& operator=(const PendingWork&) = delete;
  ~PendingWork();

  [[nodiscard]] std::optional<::sycl::event> last() const;

  /// Adds a command that depends on the last one. `needed` is kept until the command is done.
  void add(const ::sycl::event& command, std::shared_ptr<void> needed = nullptr);

  /// Drops what finished commands needed.
  void forget_finished();

  /// Whether this thread has done the wait at exit. It then waits for each command, and should keep
  /// order on the host, with no empty kernel.
  [[nodiscard]] static bool exiting();

 private:
  struct Command {
    ::sycl::event event;
    std::shared_ptr<void> needed;
  };
  struct Everyone;

  static Everyone& everyone();
  static void forget_finished(std::deque<Command>& commands);
  static void wait_at_exit();

  mutable std::mutex mutex_;
  std::optional<::sycl::event> last_;
  std::deque<Command> holding_;
};

bool is_done(const ::sycl::event& event);

}  // namespace voxnear::detail
