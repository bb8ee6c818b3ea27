#include "interpreter.hpp"

#include <new>

#include "cpu/watch.hpp"

namespace matloom::python {

void set_current_exception() {
  try {
    throw;
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const Error& error) {
    if (PyErr_Occurred() != nullptr) return;  // a signal handler's, which ended the product
    PyObject* type = PyExc_RuntimeError;
    if (error.kind() == Error::Kind::value) type = PyExc_ValueError;
    if (error.kind() == Error::Kind::type) type = PyExc_TypeError;
    if (error.kind() == Error::Kind::memory) type = PyExc_MemoryError;
    PyErr_SetString(type, error.what());
  } catch (const cpu::Interrupted&) {
    return;  // the signal handler has set its error
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
}

}  // namespace matloom::python
