// Crossing between the interpreter and the library: the GIL, attributes, numbers and errors.
#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>

#include <algorithm>
#include <complex>
#include <optional>
#include <string>
#include <utility>

#include "matloom/error.hpp"
#include "matloom/options.hpp"
#include "matloom/view.hpp"

namespace matloom::python {

namespace nb = nanobind;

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

/// A string literal as a template argument.
template <std::size_t size>
struct Literal {
  constexpr Literal(const char (&literal)[size]) { std::copy_n(literal, size, text); }
  char text[size]{};
};

/// The name as a Python string, which is made once.
template <Literal name>
nb::handle interned() {
  static PyObject* const string = PyUnicode_InternFromString(name.text);
  return string;
}

template <Literal name>
nb::object attribute(nb::handle object) {
  return nb::getattr(object, interned<name>());
}

inline bool is_true(nb::handle object) {
  const int truth = PyObject_IsTrue(object.ptr());
  if (truth < 0) throw nb::python_error();
  return truth != 0;
}

/// Owns what a function of Python's C API has returned, or throws the error that it has set.
inline nb::object checked(void* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(static_cast<PyObject*>(result));
}

/// Whether `value` is of a class in a module, which is not imported to find out.
inline bool is_a(nb::handle value, const char* module, const char* name) {
  const nb::handle found = PyDict_GetItemString(PyImport_GetModuleDict(), module);
  if (!found) return false;
  const nb::object type = nb::getattr(found, name, nb::none());
  return !type.is_none() && nb::isinstance(value, type);
}

inline std::string str_of(nb::handle value) { return nb::str(value).c_str(); }
inline std::string repr_of(nb::handle value) { return nb::repr(value).c_str(); }
inline std::string class_of(nb::handle value) { return str_of(value.type().attr("__name__")); }

/// Python's `with` statement, for a context manager that does not look at exceptions.
class With {
 public:
  explicit With(nb::object manager) : manager_(std::move(manager)) { manager_.attr("__enter__")(); }
  With(const With&) = delete;
  With& operator=(const With&) = delete;
  ~With() {
    const nb::error_scope pending;
    Py_XDECREF(PyObject_CallMethod(manager_.ptr(), "__exit__", "OOO", Py_None, Py_None, Py_None));
  }

 private:
  nb::object manager_;
};

inline void* to_pointer(nb::handle address) {
  void* pointer = PyLong_AsVoidPtr(address.ptr());
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
  return pointer;
}

inline nb::object from_pointer(void* pointer) { return checked(PyLong_FromVoidPtr(pointer)); }

inline Dims to_dims(nb::handle items) {
  Dims dims;
  for (const nb::handle item : items) {
    dims.push_back(PyLong_AsLongLong(item.ptr()));
    if (dims.back() == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  }
  return dims;
}

inline nb::tuple to_tuple(const Dims& dims) {
  auto tuple = nb::borrow<nb::tuple>(checked(PyTuple_New(dims.size())));
  for (int i = 0; i < dims.size(); ++i) {
    PyTuple_SET_ITEM(tuple.ptr(), i, checked(PyLong_FromLongLong(dims[i])).release().ptr());
  }
  return tuple;
}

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

/// Sets Python's error to the `std::exception` that is being handled.
void set_current_exception();

/// Runs the body of a function that Python calls directly, without nanobind between them.
template <class Body>
PyObject* guarded(Body body) {
  try {
    return nb::object(body()).release().ptr();
  } catch (const std::exception&) {
    set_current_exception();
    return nullptr;
  }
}

using FastFunction = PyObject*(PyObject*, PyObject* const*, Py_ssize_t, PyObject*);

/// Python calls such a function by the signature that its flags name.
inline PyMethodDef fast_function(const char* name, FastFunction* function, const char* doc) {
  return {name, reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(function)),
          METH_FASTCALL | METH_KEYWORDS, doc};
}

}  // namespace matloom::python
