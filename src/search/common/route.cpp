#include "search/common/route.h"

#include <utility>

namespace voxnear::detail::search {
namespace {

thread_local RouteLog* current_log = nullptr;

}  // namespace

void note_route(const char* name) {
  for (RouteLog* log = current_log; log != nullptr; log = log->outer_) log->names_.emplace(name);
}

RouteLog::RouteLog() : outer_(std::exchange(current_log, this)) {}

RouteLog::~RouteLog() { current_log = outer_; }

}  // namespace voxnear::detail::search
