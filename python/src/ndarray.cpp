// `matloom.matmul` itself. Plain NumPy arrays of one type go straight to the library, since
// adapting them in Python costs many times a small product. Any other call goes to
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

#include "core/problem.hpp"
#include "interpreter.hpp"
#include "matloom/matloom.hpp"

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

std::optional<DType> element_type(int type_number) {
  switch (type_number) {
    case NPY_BOOL: return DType::boolean;
    case NPY_INT8: return DType::i8;
    case NPY_UINT8: return DType::u8;
    case NPY_INT16: return DType::i16;
    case NPY_UINT16: return DType::u16;
    case NPY_INT32: return DType::i32;
    case NPY_UINT32: return DType::u32;
    case NPY_INT64: return DType::i64;
    case NPY_UINT64: return DType::u64;
    case NPY_FLOAT16: return DType::f16;
    case NPY_FLOAT32: return DType::f32;
    case NPY_FLOAT64: return DType::f64;
    case NPY_COMPLEX64: return DType::c64;
    case NPY_COMPLEX128: return DType::c128;
    default: return std::nullopt;
  }
}

/// Whether `object` is an ndarray of this type that the library can address in whole elements.
bool is_plain(PyObject* object, int type_number) {
  if (!PyArray_CheckExact(object)) return false;
  PyArrayObject* array = as_array(object);
  npy_intp stride_bits = 0;
  for (int axis = 0; axis < PyArray_NDIM(array); ++axis) stride_bits |= PyArray_STRIDE(array, axis);
  return PyArray_TYPE(array) == type_number && PyArray_ISBEHAVED_RO(array) &&
         (stride_bits & (PyArray_ITEMSIZE(array) - 1)) == 0;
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

void multiply(const Operand& a, const Operand& b, const Output& c) {
  auto work = static_cast<double>(a.shape.empty() ? 1 : std::max<Index>(a.shape.back(), 1));
  for (const Index extent : c.shape) work *= static_cast<double>(extent);
  if (work < gil_release_work) return matmul(a, b, c);
  const ReleasedGil released;
  matmul(a, b, c);
}

PyObject* multiply_plain(PyObject* first, PyObject* second, PyObject* out, DType type) {
  const Output a = view_of(first, type);
  const Output b = view_of(second, type);
  if (out != Py_None) {
    multiply(a, b, view_of(out, type));
    return Py_NewRef(out);
  }
  const Dims shape = result_shape(a.shape, b.shape);
  std::array<npy_intp, max_rank> extents;
  std::ranges::copy(shape, extents.begin());
  Reference result(PyArray_SimpleNew(shape.size(), extents.data(), PyArray_TYPE(as_array(first))));
  if (!result) return nullptr;
  multiply(a, b, view_of(result.get(), type));
  return shape.empty() ? PyArray_Return(as_array(result.release())) : result.release();
}

/// The `out` of a call that has no other optional argument, else null.
PyObject* only_out(PyObject* const* args, Py_ssize_t count, PyObject* keywords) {
  if (keywords == nullptr) return count == 2 ? Py_None : count == 3 ? args[2] : nullptr;
  const bool named = count == 2 && PyTuple_GET_SIZE(keywords) == 1 &&
                     PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(keywords, 0), "out") == 0;
  return named ? args[2] : nullptr;
}

/// The element type of a call that needs no adapting.
std::optional<DType> plain_type(PyObject* a, PyObject* b, PyObject* out) {
  if (!PyArray_CheckExact(a)) return std::nullopt;
  const int number = PyArray_TYPE(as_array(a));
  if (!is_plain(a, number) || !is_plain(b, number)) return std::nullopt;
  if (out != Py_None) {
    if (!is_plain(out, number) || !PyArray_ISWRITEABLE(as_array(out))) return std::nullopt;
    // An `out` with fewer axes than the result may have to be given leading ones.
    const int rank_a = PyArray_NDIM(as_array(a));
    const int rank_b = PyArray_NDIM(as_array(b));
    const int rank = std::max(rank_a, rank_b) - (std::min(rank_a, rank_b) == 1 ? 1 : 0);
    if (PyArray_NDIM(as_array(out)) < rank) return std::nullopt;
  }
  return element_type(number);
}

PyObject* call_general(PyObject* const* args, Py_ssize_t count, PyObject* keywords) {
  static PyObject* general = nullptr;
  if (general == nullptr) {
    const Reference module(PyImport_ImportModule("matloom._general"));
    if (!module) return nullptr;
    general = PyObject_GetAttrString(module.get(), "matmul");
    if (general == nullptr) return nullptr;
  }
  return PyObject_Vectorcall(general, args, count, keywords);
}

PyObject* call_matmul(PyObject* /*module*/, PyObject* const* args, Py_ssize_t count,
                      PyObject* keywords) {
  PyObject* out = only_out(args, count, keywords);
  const auto type = out != nullptr ? plain_type(args[0], args[1], out) : std::nullopt;
  if (!type) return call_general(args, count, keywords);
  try {
    return multiply_plain(args[0], args[1], out, *type);
  } catch (const Error& error) {
    set_exception(error);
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
    NumPy arrays or nested lists, PyTorch tensors or CuPy arrays, with any
    strides. One of the two may be a SciPy sparse matrix.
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
    'native', matloom's own kernels.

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
