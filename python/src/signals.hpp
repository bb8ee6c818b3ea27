// Python's signal handlers run during a long product on the CPU, and Ctrl-C stops it.
#pragma once

#include <Python.h>
#include <unistd.h>

#include "cpu/watch.hpp"
#include "interpreter.hpp"
#include "matloom/matloom.hpp"

namespace matloom::python {

/// The share of the main thread's product that was done when it last looked. The GIL guards it.
inline double progress = 0;

inline bool handler_raises(double done) {
  if (gettid() != getpid()) return false;  // handlers run on the main thread only
  const PyGILState_STATE state = PyGILState_Ensure();
  progress = done;
  const bool raised = PyErr_CheckSignals() != 0;
  PyGILState_Release(state);
  return raised;
}

/// Runs without the GIL. If it throws `cpu::Interrupted`, the handler's exception is set.
template <class A, class B>
void multiply_released(const A& a, const B& b, const Output& c, const Options& options) {
  const ReleasedGil released;
  const cpu::Watch watch(handler_raises);
  matmul(a, b, c, options);
}

}  // namespace matloom::python
