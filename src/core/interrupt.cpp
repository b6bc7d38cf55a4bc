#include "core/interrupt.h"

#include <chrono>
#include <optional>
#include <utility>

namespace voxnear::detail {
namespace {

using Clock = std::chrono::steady_clock;

// A poll may have to wait for Python's GIL, so it must be rare.
constexpr std::chrono::milliseconds kPollInterval(100);

thread_local InterruptScope::Poll current_poll = nullptr;
thread_local std::optional<Clock::time_point> next_poll;

}  // namespace

InterruptScope::InterruptScope(Poll poll) : outer_(std::exchange(current_poll, poll)) {
  next_poll.reset();
}

InterruptScope::~InterruptScope() { current_poll = outer_; }

bool InterruptScope::active() { return current_poll != nullptr; }

void InterruptScope::check() {
  if (!active()) return;
  const Clock::time_point now = Clock::now();
  if (next_poll && now < *next_poll) return;
  if (next_poll) {
    const Poll poll = current_poll;
    const InterruptScope none(nullptr);  // a poll runs signal handlers, which may change objects
    poll();
  }
  next_poll = now + kPollInterval;
}

}  // namespace voxnear::detail
