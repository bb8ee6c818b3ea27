#include "arguments.hpp"

#include "core/epilogue.hpp"
#include "core/fail.hpp"
#include "core/problem.hpp"

namespace matloom::python {
namespace {

bool says(nb::handle value, const char* word) {
  return PyUnicode_Check(value.ptr()) && PyUnicode_CompareWithASCIIString(value.ptr(), word) == 0;
}

Activation activation_named(nb::handle name) {
  if (name.is_none()) return Activation::none;
  for (std::size_t i = 1; i < std::size(activation_names); ++i) {
    if (says(name, activation_names[i])) return static_cast<Activation>(i);
  }
  refuse("activation must be 'relu', 'gelu', 'gelu_tanh', 'silu', 'swiglu' or None, not ",
         repr_of(name));
}

}  // namespace

Precision precision_named(nb::handle name) {
  for (std::size_t i = 0; i < std::size(precision_names); ++i) {
    if (says(name, precision_names[i])) return static_cast<Precision>(i);
  }
  refuse("precision must be 'full', 'tf32', 'split' or 'int8', not ", repr_of(name));
}

void set_out(Arguments& arguments, nb::handle out) {
  if (PyTuple_Check(out.ptr())) {
    const Py_ssize_t size = PyTuple_GET_SIZE(out.ptr());
    if (size != 1) refuse("a tuple for out must hold exactly one array, not ", size);
    arguments.out = PyTuple_GET_ITEM(out.ptr(), 0);
  } else if (out.is(Py_Ellipsis)) {
    arguments.as_scalar = false;
  } else {
    arguments.out = out;
  }
}

void set_keyword(const char* function, Arguments& arguments, nb::handle name, nb::handle value) {
  if (says(name, "out")) {
    set_out(arguments, value);
  } else if (says(name, "dtype")) {
    arguments.dtype = value;
  } else if (says(name, "out_dtype")) {
    arguments.out_dtype = value;
  } else if (says(name, "alpha")) {
    arguments.alpha = value;
  } else if (says(name, "beta")) {
    arguments.beta = value;
  } else if (says(name, "bias")) {
    arguments.bias = value;
  } else if (says(name, "activation")) {
    arguments.activation = activation_named(value);
  } else if (says(name, "scale_a")) {
    arguments.scale_a = value;
  } else if (says(name, "scale_b")) {
    arguments.scale_b = value;
  } else if (says(name, "precision")) {
    arguments.precision = precision_named(value);
  } else if (says(name, "batch_invariant")) {
    arguments.batch_invariant = is_true(value);
  } else if (says(name, "backend")) {
    const bool vendor = says(value, "vendor");
    if (!vendor && !says(value, "native")) {
      refuse("backend must be 'native' or 'vendor', not ", repr_of(value));
    }
    arguments.backend = vendor ? Options::Backend::vendor : Options::Backend::native;
  } else {
    fail(Error::Kind::type, function, "() got an unexpected keyword argument ", repr_of(name));
  }
}

Arguments parse_arguments(const char* function, PyObject* const* args, Py_ssize_t count,
                          PyObject* keywords, int operands) {
  const bool has_out = count == operands + 1;
  if (count != operands && !has_out) {
    fail(Error::Kind::type, function, "() takes ", operands, " or ", operands + 1,
         " positional arguments, not ", count);
  }
  Arguments arguments;
  arguments.a = args[0];
  arguments.b = args[1];
  if (operands == 3) arguments.offsets = args[2];
  if (has_out) set_out(arguments, args[operands]);
  for (Py_ssize_t i = 0; keywords != nullptr && i < PyTuple_GET_SIZE(keywords); ++i) {
    const nb::handle name = PyTuple_GET_ITEM(keywords, i);
    if (has_out && says(name, "out")) {
      fail(Error::Kind::type, function, "() got multiple values for argument 'out'");
    }
    set_keyword(function, arguments, name, args[count + i]);
  }
  return arguments;
}

}  // namespace matloom::python
