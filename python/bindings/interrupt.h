#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include "binding.h"
#include "core/interrupt.h"

namespace voxnear::python {

struct SignalScope : detail::InterruptScope {
  SignalScope()
      : InterruptScope([] {
          // Only the main thread handles signals, and only it may take the GIL during an exit.
          if (syscall(SYS_gettid) != getpid()) return;
          const nb::gil_scoped_acquire gil;
          if (PyErr_CheckSignals() != 0) throw nb::python_error();
        }) {}
};

/// Like `WithoutGil`, and Ctrl-C stops the call's CPU work. For calls that change no object.
using Interruptible = nb::call_guard<SignalScope, ReleasedGil>;

}  // namespace voxnear::python
