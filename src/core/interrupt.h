#pragma once

#include "voxnear/export.h"

namespace voxnear::detail {

/// While it lives, this thread's CPU loops call `poll` on this thread about ten times a second, and
/// stop if it throws. It is only for calls that change no object: they may stop half way.
class VOXNEAR_API InterruptScope {
 public:
  using Poll = void (*)();

  explicit InterruptScope(Poll poll);
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;
  ~InterruptScope();

  /// Whether this thread is inside a scope.
  static bool active();

  /// Polls if this thread is inside a scope and it is time to.
  static void check();

 private:
  Poll outer_;
};

}  // namespace voxnear::detail
