// Crossing between the interpreter and the library: the GIL, and errors.
#pragma once

#include <Python.h>
#include <unistd.h>

#include "matloom/error.hpp"

namespace matloom::python {

/// Lets other Python threads run for as long as it lives.
class ReleasedGil {
 public:
  ReleasedGil() = default;
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;

  ~ReleasedGil() {
    // Before 3.14, Python unwinds a daemon thread that asks for the GIL during shutdown, and
    // unwinding out of a destructor aborts the process. Later versions park the thread, as here.
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      for (;;) pause();
    }
  }

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

inline void set_exception(const Error& error) {
  PyObject* type = PyExc_RuntimeError;
  if (error.kind() == Error::Kind::value) type = PyExc_ValueError;
  if (error.kind() == Error::Kind::type) type = PyExc_TypeError;
  if (error.kind() == Error::Kind::memory) type = PyExc_MemoryError;
  PyErr_SetString(type, error.what());
}

}  // namespace matloom::python
