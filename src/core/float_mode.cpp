#include "core/float_mode.h"

#include <cfenv>
#include <cstring>

namespace voxnear::detail {

static_assert(sizeof(femode_t) <= sizeof(std::uint64_t));

StandardFloats::StandardFloats() {
  femode_t mode{};
  fegetmode(&mode);
  std::memcpy(&saved_, &mode, sizeof(mode));
  fesetmode(FE_DFL_MODE);
}

StandardFloats::~StandardFloats() {
  femode_t mode{};
  std::memcpy(&mode, &saved_, sizeof(mode));
  fesetmode(&mode);
}

}  // namespace voxnear::detail
