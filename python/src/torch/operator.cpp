#include "torch/operator.hpp"

#include <array>

#include "arrays/torch.hpp"
#include "call.hpp"
#include "torch/abi.hpp"

namespace matloom::python {
namespace {

using torch::Tensor;

/// PyTorch's own functions, from `connect_operator`. They are kept for ever.
nb::handle has_torch_function, record;

/// `options` are `out_dtype`, `precision` and `batch_invariant`, or null for the defaults.
nb::object multiply(nb::handle a, nb::handle b, PyObject* const* options) {
  Arguments arguments;
  arguments.a = a;
  arguments.b = b;
  if (options != nullptr) {
    arguments.out_dtype = options[0];
    arguments.precision = precision_named(options[1]);
    arguments.batch_invariant = is_true(options[2]);
  }
  return Call(arguments).run();
}

bool is_plain_tensor(nb::handle x) {
  return &library_of(x) == loaded_torch && Tensor::inside(x).is_plain();
}

/// Whether the product may skip PyTorch's dispatcher, because no mode, tracer, transform, subclass
/// or profiler would see it there.
bool is_unobserved(nb::handle a, nb::handle b) {
  return is_plain_tensor(a) && is_plain_tensor(b) && !torch::is_watched() &&
         !torch::is_transformed() && !is_true(has_torch_function(a, b)) && !torch::is_profiling();
}

bool has_count(Py_ssize_t count, Py_ssize_t expected) {
  if (count != expected) PyErr_Format(PyExc_TypeError, "%zd arguments are needed", expected);
  return count == expected;
}

/// `(a, b, *options)`: the operator's kernel.
PyObject* kernel(PyObject* /*module*/, PyObject* const* args, Py_ssize_t count,
                 PyObject* /*keywords*/) {
  if (!has_count(count, 5)) return nullptr;
  return guarded([&] { return multiply(args[0], args[1], args + 2); });
}

/// `(context, a, b)`, and then a tuple of the options unless all have their defaults: the `forward`
/// of the function that `record` applies.
PyObject* forward(PyObject* /*module*/, PyObject* const* args, Py_ssize_t count,
                  PyObject* /*keywords*/) {
  if (count != 3 && !has_count(count, 4)) return nullptr;
  return guarded([&] {
    const nb::handle context = args[0], a = args[1], b = args[2];
    nb::setattr(context, interned<"to_save">(), checked(PyTuple_Pack(2, a.ptr(), b.ptr())));
    nb::setattr(context, interned<"materialize_grads">(), Py_False);
    if (count == 3) return multiply(a, b, nullptr);
    nb::setattr(context, interned<"options">(), args[3]);
    return multiply(a, b, PySequence_Fast_ITEMS(args[3]));
  });
}

/// `(a, b, *options)`: the whole call for plain dense tensors in eager mode, or else None.
PyObject* eager(PyObject* /*module*/, PyObject* const* args, Py_ssize_t count,
                PyObject* /*keywords*/) {
  if (!has_count(count, 5)) return nullptr;
  return guarded([&]() -> nb::object {
    const nb::handle a = args[0], b = args[1];
    if (!is_unobserved(a, b) || torch::is_autocasting() || in_forward_mode()) return nb::none();
    const bool records = torch::grad_is_enabled() &&
                         (Tensor::inside(a).requires_grad() || Tensor::inside(b).requires_grad());
    if (!records) return multiply(a, b, args + 2);
    if (args[2] == Py_None && precision_named(args[3]) == Precision::full && !is_true(args[4])) {
      return record(a, b);
    }
    return record(a, b, checked(PyTuple_Pack(3, args[2], args[3], args[4])));
  });
}

}  // namespace

void add_torch_operator(nb::module_& module) {
  static std::array<PyMethodDef, 4> functions{{fast_function("torch_kernel", kernel, nullptr),
                                               fast_function("torch_forward", forward, nullptr),
                                               fast_function("torch_eager", eager, nullptr)}};
  if (PyModule_AddFunctions(module.ptr(), functions.data()) != 0) throw nb::python_error();
  module.def("is_unobserved", is_unobserved);
  module.def("connect_operator", [](nb::object overridden, nb::object apply) {
    torch_library();
    has_torch_function = overridden.release();
    record = apply.release();
  });
}

}  // namespace matloom::python
