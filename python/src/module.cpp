// The extension module `matloom._core`.
#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>

#include <array>

#include "accelerate/hooks.hpp"
#include "arrays/raw.hpp"
#include "call.hpp"
#include "core/problem.hpp"
#include "cpu/machine.hpp"
#include "devices.hpp"
#include "einsum.hpp"
#include "matloom/matloom.hpp"
#include "packed.hpp"
#include "prepared.hpp"
#include "queue.hpp"
#include "selftest.hpp"
#include "signals.hpp"
#include "sparse_results.hpp"
#include "tiles.hpp"
#include "torch/operator.hpp"
#include "torch/tracing.hpp"
#include "types.hpp"

namespace matloom::python {
namespace {

nb::object call_sparse(const char* name, PyObject* const* args, Py_ssize_t count,
                       PyObject* keywords) {
  const nb::object function = nb::module_::import_("matloom._sparse_results").attr(name);
  return checked(PyObject_Vectorcall(function.ptr(), args, count, keywords));
}

template <bool Grouped>
PyObject* call_matmul(PyObject* /*module*/, PyObject* const* args, Py_ssize_t count,
                      PyObject* keywords) {
  return guarded([&] {
    const Arguments arguments = parse_arguments(Grouped ? "grouped_matmul" : "matmul", args, count,
                                                keywords, Grouped ? 3 : 2);
    if (!Grouped && needs_sparse_shapes(arguments))
      return call_sparse("matmul", args, count, keywords);
    if (is_watched(arguments)) {
      if (nb::object result = multiply_in_view(arguments)) return result;
    }
    return Call(arguments).run();
  });
}

PyObject* call_explain(PyObject* /*module*/, PyObject* const* args, Py_ssize_t count,
                       PyObject* keywords) {
  return guarded([&]() -> nb::object {
    if (count > 0 && PyUnicode_Check(args[0])) return explain_einsum(args, count, keywords);
    const Arguments arguments = parse_arguments("explain", args, count, keywords);
    if (has_sparse_batch(arguments)) return call_sparse("explain", args, count, keywords);
    return nb::str(Call(arguments).explain().c_str());
  });
}

constexpr const char* matmul_doc =
    R"(matmul($module, a, b, /, out=None, *, dtype=None, out_dtype=None, alpha=1, beta=0, )"
    R"(scale_a=None, scale_b=None, bias=None, activation=None, )"
    R"(precision='full', batch_invariant=False, backend='native')
--

Return activation(alpha * (scale_a * a) @ (scale_b * b) + beta * out + bias),
with the rules of numpy.matmul.

Parameters
----------
a, b
    NumPy arrays or nested lists, or arrays of PyTorch, CuPy, JAX, dpnp or
    dpctl, with any strides. Either may be sparse: a SparseMatrix, or a sparse
    array of SciPy, CuPy, PyTorch or pydata/sparse. If both are, so is the
    result, unless there is an out. Beside a dense a, b may be a PackedMatrix.
out
    Receives the result and is returned. It may overlap a or b. Its type does
    not widen the arithmetic.
dtype
    The type that a and b are cast to as they are read.
out_dtype
    The type of the result, for a wide sum of narrow inputs: int8 to int32,
    float16 to float32.
alpha, beta
    Numbers, or 0-d arrays on the operands' GPU. A beta other than 0 needs out.
scale_a, scale_b
    A number, or a real array with no axes or at least two. Along each of the
    last two it has one scale, one for each of the operand's lines, or one for
    each block of 128. With fp8, or with bytes and a scale, the result is float32.
bias
    A dense array on the operands' device that broadcasts to the product's
    shape. It does not change the result's type.
activation
    'relu', 'gelu', 'gelu_tanh', 'silu' or 'swiglu', for a real floating-point
    result. 'swiglu' gives silu(first half of the columns) * second half.
precision
    'full', 'tf32' or 'split': what a float32 product on a GPU may trade for
    speed. 'int8' lets a CPU round `a` to bytes, if `b` is a quantised
    `PackedMatrix`. Where a mode does not apply, the full path runs.
batch_invariant
    Gives a row of the result the same bits whatever other rows are computed.
backend
    'native', matloom's own kernels, or 'vendor', the system's BLAS.

Returns
-------
An array of the operands' library, on their device. On a GPU the product is
ordered on that library's current stream, or in the order of the arrays' SYCL
queue, and is not waited for.)";

constexpr const char* grouped_doc =
    R"(grouped_matmul($module, x, w, offsets, /, out=None, *, dtype=None, out_dtype=None, alpha=1, )"
    R"(scale_a=None, scale_b=None, bias=None, activation=None, batch_invariant=False)
--

Multiply each group of the rows of x by its own matrix of w.

Parameters
----------
x
    An array of the shape (T, K).
w
    An array or a PackedMatrix of the shape (G, K, N).
offsets
    The G ends of the groups, as int32 or int64 on the operands' device. Rows
    after the last end are zero in the result. Ends that fall or pass T are
    refused on a CPU, and on a GPU make the whole result NaN.
bias
    Broadcasts to (T, N), or has the shape (G, 1, N), with a row for each group.

The other arguments and the result are those of matmul.)";

constexpr const char* explain_doc =
    R"(explain($module, a, b, /, out=None, *, dtype=None, out_dtype=None, alpha=1, beta=0, )"
    R"(scale_a=None, scale_b=None, bias=None, activation=None, )"
    R"(precision='full', batch_invariant=False, backend='native')
--

Say what matmul would do with these arguments: the problem, the route and the
workspace. Nothing is multiplied and no result is allocated. The wording is for
people. If the first argument is a string of subscripts, it says the same of einsum.)";

void translate(const std::exception_ptr& failure, void* /*payload*/) {
  try {
    std::rethrow_exception(failure);
  } catch (const Error&) {
    set_current_exception();
  }
}

void define(nb::module_& module) {
  // A daemon thread in the middle of a product holds references for ever; that is not worth a
  // report.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  // nanobind's own handling of arguments would cost a good part of a small product.
  static std::array<PyMethodDef, 4> functions{
      {fast_function("matmul", call_matmul<false>, matmul_doc),
       fast_function("grouped_matmul", call_matmul<true>, grouped_doc),
       fast_function("explain", call_explain, explain_doc)}};
  if (PyModule_AddFunctions(module.ptr(), functions.data()) != 0) throw nb::python_error();
  module.attr("__version__") = MATLOOM_VERSION;
  module.def("result_shape", [](nb::handle a, nb::handle b) {
    return to_tuple(result_shape(to_dims(a), to_dims(b)));
  });
  module.def("describe_machine", describe_machine);
  module.def("set_num_threads", set_num_threads, nb::arg("n"),
             "Cap the CPU threads of later products, the caller included. Results do not change.");
  module.def("get_num_threads", get_num_threads, "The most CPU threads that a product uses.");
  module.def("_limit_this_thread", cpu::limit_this_thread);
  module.def("progress", [] { return progress; });
  add_devices(module);
  add_types(module);
  add_raw_arrays(module);
  add_einsum(module);
  add_packed(module);
  add_prepared(module);
  add_queues(module);
  add_selftest(module);
  add_sparse_results(module);
  add_tile_queries(module);
  add_torch_operator(module);
  add_hooks(module);
}

}  // namespace
}  // namespace matloom::python

NB_MODULE(_core, module) { matloom::python::define(module); }
