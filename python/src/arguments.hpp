// The arguments of `matmul` and `explain`, as Python passes them.
#pragma once

#include "interpreter.hpp"

namespace matloom::python {

/// The references are borrowed.
struct Arguments {
  nb::handle a, b;
  nb::handle out = Py_None;
  nb::handle dtype = Py_None;
  nb::handle out_dtype = Py_None;
  nb::handle alpha, beta;  ///< null if they were not given
  nb::handle bias = Py_None;
  Activation activation = Activation::none;
  Precision precision = Precision::full;
  Options::Backend backend = Options::Backend::native;
  bool batch_invariant = false;
  bool as_scalar = true;  ///< whether NumPy's result for two vectors is a scalar

  /// Whether there is a bias or an activation.
  [[nodiscard]] bool is_layer() const { return !bias.is_none() || activation != Activation::none; }
};

/// Reads a vector call of the function with this name.
Arguments parse_arguments(const char* function, PyObject* const* args, Py_ssize_t count,
                          PyObject* keywords);

void set_keyword(const char* function, Arguments& arguments, nb::handle name, nb::handle value);

/// For `out`, which may also be `...` or a tuple of one array.
void set_out(Arguments& arguments, nb::handle out);

Precision precision_named(nb::handle name);
const char* name_of(Precision precision);

}  // namespace matloom::python
