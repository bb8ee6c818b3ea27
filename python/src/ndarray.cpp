// `matloom.matmul` itself. Plain NumPy arrays, and a sparse matrix with one, go straight to the
// library, since adapting them in Python costs many times a small product. Any other call goes to
// `_general.matmul`.
#include "ndarray.hpp"

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#include <numpy/arrayobject.h>

#include <algorithm>
#include <array>
#include <bit>
#include <memory>
#include <new>
#include <optional>
#include <utility>

#include "core/problem.hpp"
#include "interpreter.hpp"
#include "matloom/matloom.hpp"
#include "signals.hpp"
#include "sparse.hpp"

namespace matloom::python {
namespace {

/// Multiply-adds from which the GIL is released. A smaller product takes microseconds, and getting
/// the GIL back from a busy thread takes milliseconds.
constexpr double gil_release_work = 1 << 16;

struct Release {
  void operator()(PyObject* object) const { Py_DECREF(object); }
};
using Reference = std::unique_ptr<PyObject, Release>;

PyArrayObject* as_array(PyObject* object) { return reinterpret_cast<PyArrayObject*>(object); }

/// A function of `matloom._general`, found on first use because that module imports this one.
PyObject* general_function(PyObject*& function, const char* name) {
  if (function != nullptr) return function;
  const Reference module(PyImport_ImportModule("matloom._general"));
  if (module) function = PyObject_GetAttrString(module.get(), name);
  return function;
}

/// Whether `object` is an ndarray that the library can address in whole elements.
bool is_plain(PyObject* object) {
  if (!PyArray_CheckExact(object)) return false;
  PyArrayObject* array = as_array(object);
  npy_intp stride_bits = 0;
  for (int axis = 0; axis < PyArray_NDIM(array); ++axis) stride_bits |= PyArray_STRIDE(array, axis);
  return PyArray_ISBEHAVED_RO(array) && (stride_bits & (PyArray_ITEMSIZE(array) - 1)) == 0;
}

/// Whether `object` is None or names a type in a way that is safe as the key of a cache.
bool is_type_name(PyObject* object) {
  return object == Py_None || PyType_Check(object) || PyArray_DescrCheck(object) ||
         PyUnicode_CheckExact(object);
}

/// The arguments of a call that needs no adapting. The references are borrowed.
struct Call {
  PyObject* a = nullptr;
  PyObject* b = nullptr;
  PyObject* out = Py_None;
  PyObject* dtype = Py_None;
  PyObject* out_dtype = Py_None;
  Options options;
  std::optional<BorrowedSparse> sparse;
  bool sparse_a = false;  ///< whether `sparse` is A
  bool sparse_b = false;
};

bool read_keyword(Call& call, PyObject* keyword, PyObject* value, Py_ssize_t positional) {
  const auto is = [&](const char* name) {
    return PyUnicode_CompareWithASCIIString(keyword, name) == 0;
  };
  const auto read_scalar = [&](Scalar& scalar) {
    const auto exact = exact_scalar(value);
    if (exact) scalar = *exact;
    return exact.has_value();
  };
  if (is("out")) {
    call.out = value;
    return positional == 2;
  }
  if (is("dtype")) return is_type_name(call.dtype = value);
  if (is("out_dtype")) return is_type_name(call.out_dtype = value);
  if (is("alpha")) return read_scalar(call.options.alpha);
  if (is("beta")) return read_scalar(call.options.beta);
  const auto says = [&](const char* word) {
    return PyUnicode_Check(value) && PyUnicode_CompareWithASCIIString(value, word) == 0;
  };
  if (is("precision")) return says("full");
  if (is("backend")) return says("native");
  if (is("batch_invariant")) {
    call.options.batch_invariant = value == Py_True;
    return PyBool_Check(value);
  }
  return false;
}

/// Fills `call`. False if an argument needs adapting, or a message from Python.
bool read_call(Call& call, PyObject* const* args, Py_ssize_t count, PyObject* keywords) {
  if (count != 2 && count != 3) return false;
  call.a = args[0];
  call.b = args[1];
  if (count == 3) call.out = args[2];
  call.sparse_a = !is_plain(call.a);
  call.sparse_b = !is_plain(call.b);
  if (call.sparse_a && call.sparse_b) return false;
  if (call.sparse_a || call.sparse_b) {
    call.sparse = borrow_sparse(call.sparse_a ? call.a : call.b);
    if (!call.sparse) return false;
  }
  for (Py_ssize_t i = 0; keywords != nullptr && i < PyTuple_GET_SIZE(keywords); ++i) {
    if (!read_keyword(call, PyTuple_GET_ITEM(keywords, i), args[count + i], count)) return false;
  }
  const auto [low, high] = std::minmax({call.sparse_a ? 2 : PyArray_NDIM(as_array(call.a)),
                                        call.sparse_b ? 2 : PyArray_NDIM(as_array(call.b))});
  if (low == 0) return false;
  if (call.out == Py_None) return call.options.beta.value() == 0.0;
  // An `out` with fewer axes than the result may have to be given leading ones.
  return is_plain(call.out) && PyArray_ISWRITEABLE(as_array(call.out)) &&
         PyArray_NDIM(as_array(call.out)) >= high - (low == 1 ? 1 : 0);
}

/// What `_general.plain_types` says of a call.
struct Types {
  DType a{}, b{}, inputs{}, result{};
  PyArray_Descr* descriptor = nullptr;  ///< of the result; NumPy keeps it for ever
};

/// Nothing, with an exception set, if the types are refused. The last answer is kept, since even a
/// cached Python function costs a good part of a small product.
std::optional<Types> types_of(const Call& call) {
  static PyObject* function = nullptr;
  static PyObject* last_question = nullptr;
  static Types last_answer;
  const auto descriptor = [&](PyObject* x, bool is_sparse) {
    return is_sparse ? call.sparse->dtype.ptr()
                     : reinterpret_cast<PyObject*>(PyArray_DESCR(as_array(x)));
  };
  const std::array key{descriptor(call.a, call.sparse_a), descriptor(call.b, call.sparse_b),
                       call.dtype, call.out_dtype};
  if (last_question != nullptr &&
      std::equal(key.begin(), key.end(), PySequence_Fast_ITEMS(last_question))) {
    return last_answer;
  }
  if (general_function(function, "plain_types") == nullptr) return std::nullopt;
  Reference question(PyTuple_Pack(4, key[0], key[1], key[2], key[3]));
  const Reference answer(question ? PyObject_CallObject(function, question.get()) : nullptr);
  if (!answer) return std::nullopt;
  PyObject* const* items = PySequence_Fast_ITEMS(answer.get());
  const auto type = [&](int i) { return static_cast<DType>(PyLong_AsLong(items[i])); };
  const Types types{type(0), type(1), type(2), type(3), reinterpret_cast<PyArray_Descr*>(items[4])};
  last_answer = types;
  question.reset(std::exchange(last_question, question.release()));
  return types;
}

Output view_of(PyObject* object, DType type) {
  PyArrayObject* array = as_array(object);
  const int shift = std::countr_zero(static_cast<unsigned>(size_of(type)));
  const Dims none;
  Output view(PyArray_DATA(array), type, none, none);
  for (int axis = 0; axis < PyArray_NDIM(array); ++axis) {
    view.shape.push_back(PyArray_DIM(array, axis));
    view.strides.push_back(PyArray_STRIDE(array, axis) >> shift);
  }
  return view;
}

SparseOperand view_of(const BorrowedSparse& sparse, DType type) {
  SparseOperand view = sparse.operand;
  view.dtype = type;
  return view;
}

const Dims& shape_of(const Operand& x) { return x.shape; }
Dims shape_of(const SparseOperand& x) {
  return x.transpose ? Dims{x.cols, x.rows} : Dims{x.rows, x.cols};
}

double elements_of(const Dims& shape) {
  double count = 1;
  for (const Index extent : shape) count *= static_cast<double>(extent);
  return count;
}

double work_of(const Operand& a, const Operand& /*b*/, const Output& c) {
  return static_cast<double>(std::max<Index>(a.shape.back(), 1)) * elements_of(c.shape);
}

double work_of(const SparseOperand& a, const Operand& b, const Output& c) {
  const double vectors = elements_of(c.shape) / std::max(static_cast<double>(shape_of(a)[0]), 1.0);
  return static_cast<double>(a.entries) * vectors + elements_of(b.shape) + elements_of(c.shape);
}

double work_of(const Operand& a, const SparseOperand& b, const Output& c) {
  return work_of(transposed(b), a, c);
}

template <class A, class B>
void multiply(const A& a, const B& b, const Output& c, const Options& options) {
  if (work_of(a, b, c) < gil_release_work) return matmul(a, b, c, options);
  multiply_released(a, b, c, options);
}

template <class A, class B>
PyObject* multiply_views(const A& a, const B& b, const Call& call, const Types& types) {
  if (call.out != Py_None) {
    multiply(a, b, view_of(call.out, types.result), call.options);
    return Py_NewRef(call.out);
  }
  const Dims shape = result_shape(shape_of(a), shape_of(b));
  std::array<npy_intp, max_rank> extents;
  std::ranges::copy(shape, extents.begin());
  Py_INCREF(types.descriptor);  // the new array takes a reference
  Reference result(PyArray_SimpleNewFromDescr(shape.size(), extents.data(), types.descriptor));
  if (!result) return nullptr;
  multiply(a, b, view_of(result.get(), types.result), call.options);
  return shape.empty() ? PyArray_Return(as_array(result.release())) : result.release();
}

PyObject* multiply_plain(const Call& call, const Types& types) {
  const auto with = [&](const auto& a, const auto& b) { return multiply_views(a, b, call, types); };
  if (call.sparse_a) return with(view_of(*call.sparse, types.a), view_of(call.b, types.b));
  if (call.sparse_b) return with(view_of(call.a, types.a), view_of(*call.sparse, types.b));
  return with(view_of(call.a, types.a), view_of(call.b, types.b));
}

PyObject* call_general(PyObject* const* args, Py_ssize_t count, PyObject* keywords) {
  static PyObject* function = nullptr;
  if (general_function(function, "matmul") == nullptr) return nullptr;
  return PyObject_Vectorcall(function, args, count, keywords);
}

PyObject* call_matmul(PyObject* /*module*/, PyObject* const* args, Py_ssize_t count,
                      PyObject* keywords) {
  try {
    Call call;
    if (!read_call(call, args, count, keywords)) return call_general(args, count, keywords);
    const auto types = types_of(call);
    if (!types) return nullptr;
    if (call.out != Py_None &&
        PyArray_EquivTypes(PyArray_DESCR(as_array(call.out)), types->descriptor) == 0) {
      return call_general(args, count, keywords);
    }
    call.options.dtype = types->inputs;
    return multiply_plain(call, *types);
  } catch (const Error& error) {
    set_exception(error);
  } catch (const cpu::Interrupted&) {
    return nullptr;
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
  return nullptr;
}

PyObject* call_address(PyObject* /*module*/, PyObject* object) {
  if (!PyArray_Check(object)) return PyErr_Format(PyExc_TypeError, "not a NumPy array");
  return PyLong_FromVoidPtr(PyArray_DATA(as_array(object)));
}

constexpr const char* matmul_doc =
    R"(matmul($module, a, b, /, out=None, *, dtype=None, out_dtype=None, alpha=1, beta=0, )"
    R"(precision='full', batch_invariant=False, backend='native')
--

Return alpha * a @ b + beta * out, with the rules of numpy.matmul.

Parameters
----------
a, b
    NumPy arrays or nested lists, or arrays of PyTorch, CuPy or JAX, with any
    strides. One of the two may be sparse: a SparseMatrix, a SciPy or CuPy
    sparse matrix, or a PyTorch sparse tensor.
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
precision
    'full', 'tf32' or 'split': what a float32 product on a GPU may trade for
    speed. Where a mode does not apply, the full path runs.
batch_invariant
    Gives a row of the result the same bits whatever other rows are computed.
backend
    'native', matloom's own kernels, or 'vendor', the system's BLAS.

Returns
-------
An array of the operands' library, on their device. On a GPU the product is
ordered on that library's current stream and is not waited for.)";

}  // namespace

bool add_ndarray_functions(PyObject* module) {
  // Python calls `call_matmul` by the signature that its flags name.
  static std::array<PyMethodDef, 3> functions{{
      {"matmul", reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(call_matmul)),
       METH_FASTCALL | METH_KEYWORDS, matmul_doc},
      {"address", call_address, METH_O, "The address of a NumPy array's first element."},
      {},
  }};
  return PyArray_ImportNumPyAPI() == 0 && PyModule_AddFunctions(module, functions.data()) == 0;
}

}  // namespace matloom::python
