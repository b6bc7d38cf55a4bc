#include "core/phase.h"

#include <atomic>

namespace voxnear::detail {
namespace {

std::atomic<const Profiler*> current_profiler{nullptr};

}  // namespace

void set_profiler(const Profiler& profiler) { current_profiler = &profiler; }

Phase::Phase(const char* name) : profiler_(current_profiler) {
  if (profiler_ != nullptr) profiler_->begin(name);
}

Phase::~Phase() {
  if (profiler_ != nullptr) profiler_->end();
}

}  // namespace voxnear::detail
