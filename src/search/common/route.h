#pragma once

// Which method and walk answered a search. Thresholds choose among them, so a test that is meant
// for one of them asserts that it got there.

#include <set>
#include <string>

#include "voxnear/export.h"

namespace voxnear::detail::search {

/// Adds a name to this thread's log, if it has one.
VOXNEAR_API void note_route(const char* name);

/// Collects the names that this thread notes while it lives.
class VOXNEAR_API RouteLog {
 public:
  RouteLog();
  RouteLog(const RouteLog&) = delete;
  RouteLog& operator=(const RouteLog&) = delete;
  ~RouteLog();

  [[nodiscard]] const std::set<std::string>& names() const { return names_; }

 private:
  friend void note_route(const char* name);

  std::set<std::string> names_;
  RouteLog* outer_;
};

}  // namespace voxnear::detail::search
