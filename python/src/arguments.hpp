// The arguments of `matmul` and `explain`, as Python passes them.
#pragma once

#include <optional>
#include <string_view>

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
  nb::handle scale_a = Py_None, scale_b = Py_None;
  nb::handle offsets;                          ///< null but in `grouped_matmul`
  std::optional<std::string_view> subscripts;  ///< of a step of `einsum`
  Activation activation = Activation::none;
  Precision precision = Precision::full;
  Options::Backend backend = Options::Backend::native;
  bool batch_invariant = false;
  bool as_scalar = true;  ///< whether NumPy's result for two vectors is a scalar

  /// Whether there is a bias, an activation or groups.
  [[nodiscard]] bool is_layer() const {
    return !bias.is_none() || activation != Activation::none || offsets;
  }
  [[nodiscard]] bool is_scaled() const { return !scale_a.is_none() || !scale_b.is_none(); }
};

/// Reads a vector call of the function with this name. It has two operands, or three with offsets.
Arguments parse_arguments(const char* function, PyObject* const* args, Py_ssize_t count,
                          PyObject* keywords, int operands = 2);

void set_keyword(const char* function, Arguments& arguments, nb::handle name, nb::handle value);

/// For `out`, which may also be `...` or a tuple of one array.
void set_out(Arguments& arguments, nb::handle out);

Precision precision_named(nb::handle name);

}  // namespace matloom::python
