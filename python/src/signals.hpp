// Python's signal handlers run during a long product on the CPU, and Ctrl-C stops it.
#pragma once

#include <Python.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace matloom::python {

/// The share of the main thread's product that was done when it last looked. The GIL guards it.
inline double progress = 0;

/// For a `cpu::Watch`. If it stops the product, the handler's exception is set.
inline bool handler_raises(double done) {
  if (syscall(SYS_gettid) != getpid()) return false;  // handlers run on the main thread only
  const PyGILState_STATE state = PyGILState_Ensure();
  progress = done;
  const bool raised = PyErr_CheckSignals() != 0;
  PyGILState_Release(state);
  return raised;
}

}  // namespace matloom::python
