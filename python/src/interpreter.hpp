// Crossing between the interpreter and the library: the GIL, numbers and errors.
#pragma once

#include <Python.h>
#include <unistd.h>

#include <complex>
#include <optional>

#include "matloom/error.hpp"
#include "matloom/options.hpp"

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

/// A float, a complex or an int of 64 bits, signed or not. Nothing for any other object.
inline std::optional<Scalar> exact_scalar(PyObject* x) {
  if (PyFloat_CheckExact(x)) return PyFloat_AS_DOUBLE(x);
  if (PyComplex_CheckExact(x)) {
    return std::complex(PyComplex_RealAsDouble(x), PyComplex_ImagAsDouble(x));
  }
  if (!PyLong_CheckExact(x)) return std::nullopt;
  int overflow = 0;
  if (const auto value = PyLong_AsLongLongAndOverflow(x, &overflow); overflow == 0) return value;
  if (const auto value = PyLong_AsUnsignedLongLong(x); PyErr_Occurred() == nullptr) return value;
  PyErr_Clear();
  return std::nullopt;
}

inline void set_exception(const Error& error) {
  if (PyErr_Occurred() != nullptr) return;  // a signal handler's, which ended the product
  PyObject* type = PyExc_RuntimeError;
  if (error.kind() == Error::Kind::value) type = PyExc_ValueError;
  if (error.kind() == Error::Kind::type) type = PyExc_TypeError;
  if (error.kind() == Error::Kind::memory) type = PyExc_MemoryError;
  PyErr_SetString(type, error.what());
}

}  // namespace matloom::python
