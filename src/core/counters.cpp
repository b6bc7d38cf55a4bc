#include "core/counters.h"

namespace voxnear::detail {

Counters& counters() {
  thread_local Counters mine;
  return mine;
}

}  // namespace voxnear::detail
