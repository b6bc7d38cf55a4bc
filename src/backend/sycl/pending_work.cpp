#include "backend/sycl/pending_work.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <iterator>
#include <set>
#include <utility>
#include <vector>

namespace voxnear::detail {
namespace {

thread_local bool is_exiting = false;

}  // namespace

struct PendingWork::Everyone {
  // The runtime is loaded by now, so at exit this runs before its static objects are destroyed.
  Everyone() { std::atexit(wait_at_exit); }

  std::mutex mutex;
  std::set<const PendingWork*> live;
  std::deque<Command> dropped;
  pid_t process = getpid();
};

// Never destroyed: the SYCL runtime may be gone by the time that static objects are.
PendingWork::Everyone& PendingWork::everyone() {
  static auto& all = *new Everyone();
  return all;
}

PendingWork::PendingWork() {
  const std::scoped_lock lock(everyone().mutex);
  everyone().live.insert(this);
}

PendingWork::~PendingWork() {
  try {
    Everyone& all = everyone();
    const std::scoped_lock lock(all.mutex);
    all.live.erase(this);
    std::ranges::move(holding_, std::back_inserter(all.dropped));
    if (last_) all.dropped.push_back({*last_, nullptr});
    forget_finished(all.dropped);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): they stay on the list.
  }
}

std::optional<::sycl::event> PendingWork::last() const {
  const std::scoped_lock lock(mutex_);
  return last_;
}

void PendingWork::add(const ::sycl::event& command, std::shared_ptr<void> needed) {
  {
    const std::scoped_lock lock(mutex_);
    last_ = command;
    if (needed) holding_.push_back({command, std::move(needed)});
  }
  if (is_exiting) ::sycl::event(command).wait();
}

void PendingWork::forget_finished() {
  const std::scoped_lock lock(mutex_);
  forget_finished(holding_);
}

void PendingWork::forget_finished(std::deque<Command>& commands) {
  while (!commands.empty() && is_done(commands.front().event)) commands.pop_front();
}

bool PendingWork::exiting() { return is_exiting; }

void PendingWork::wait_at_exit() {
  Everyone& all = everyone();
  // A forked child has none of the runtime's threads, so its parent's work never ends there.
  if (all.process != getpid()) return;
  is_exiting = true;
  try {
    std::vector<::sycl::event> events;
    {
      // Not held during the wait: a host task among the dependencies may use a stream.
      const std::scoped_lock lock(all.mutex);
      for (const Command& command : all.dropped) events.push_back(command.event);
      for (const PendingWork* work : all.live) {
        if (const auto last = work->last()) events.push_back(*last);
      }
    }
    ::sycl::event::wait(events);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): nobody is left to tell.
  }
}

bool is_done(const ::sycl::event& event) {
  return event.get_info<::sycl::info::event::command_execution_status>() ==
         ::sycl::info::event_command_status::complete;
}

}  // namespace voxnear::detail
