#pragma once

#include "binding.h"
#include "core/interrupt.h"

namespace voxnear::python {

struct SignalScope : detail::InterruptScope {
  SignalScope()
      : InterruptScope([] {
          const nb::gil_scoped_acquire gil;
          if (PyErr_CheckSignals() != 0) throw nb::python_error();
        }) {}
};

/// Like `WithoutGil`, and Ctrl-C stops the call's CPU work. For calls that change no object.
using Interruptible = nb::call_guard<SignalScope, nb::gil_scoped_release>;

}  // namespace voxnear::python
