#pragma once

// How device-neutral checks call device code. A structure declares an `Op` in its header and
// defines it beside its checks. A kernel file, which is compiled once for each back end, fills in
// that back end's entry with an `Implements` (backend/executor.h) when its library loads.

#include <array>
#include <cstddef>
#include <utility>

#include "core/context.h"
#include "core/text.h"
#include "voxnear/error.h"

namespace voxnear::detail {

template <class Signature>
class VOXNEAR_API Op;

template <class Result, class... Args>
class VOXNEAR_API Op<Result(Context&, Args...)> {
 public:
  using Function = Result (*)(Context&, Args...);

  Result operator()(Context& context, Args... args) const {
    const Function function = functions_[static_cast<std::size_t>(context.device().kind)];
    if (function == nullptr) {
      throw DeviceError(text("the back end of ", context.device(),
                             " is from another build of voxnear; reinstall voxnear"));
    }
    return function(context, std::forward<Args>(args)...);
  }

  /// Whether the device has this operation. Only optional fast paths need to ask.
  [[nodiscard]] bool exists_on(Device device) const {
    return functions_[static_cast<std::size_t>(device.kind)] != nullptr;
  }

  void set(DeviceKind kind, Function function) noexcept {
    functions_[static_cast<std::size_t>(kind)] = function;
  }

 private:
  std::array<Function, 3> functions_{};
};

}  // namespace voxnear::detail
