// NumPy's products. `matmul` keeps its ufunc and gets other inner loops, so broadcasting, casting,
// `out=` and subclasses all stay NumPy's work.
#include <nanobind/stl/string.h>

#include <cfenv>
#include <cmath>

#include "accelerate/hooks.hpp"
#include "accelerate/model.hpp"
#include "accelerate/report.hpp"
#include "arrays/numpy.hpp"
#include "core/problem.hpp"
#include "matloom/matloom.hpp"
#include "types.hpp"
#include "work.hpp"

#include <numpy/ufuncobject.h>  // after the array API

namespace matloom::python::accelerate {
namespace {

constexpr Verdict watches_underflow{false, "errstate does not ignore underflow"};

/// NumPy's own objects. `connect_numpy` sets them, and they are never released.
struct {
  nb::handle dot, dispatch_dot, einsum, contract, error_state, ignores_underflow;
  bool dot_reports_errors = false;
} host;

/// Asks Python only when `errstate` has changed. It needs the GIL.
bool underflow_is_ignored() {
  static nb::handle last_state;
  static bool last_answer = false;
  PyObject* state = nullptr;
  if (PyContextVar_Get(host.error_state.ptr(), Py_None, &state) != 0) throw nb::python_error();
  nb::object owned = nb::steal(state);
  if (!owned.is(last_state)) {
    const bool answer = is_true(host.ignores_underflow());
    last_answer = answer;
    std::exchange(last_state, owned.release()).dec_ref();
    return answer;
  }
  return last_answer;
}

/// The floating-point flags that C's values can account for: overflow if one is not finite, and
/// invalid if one is NaN.
template <class T>
int flags_in(const T* data, const Output& c, int axis) {
  if (axis < c.shape.size()) {
    int flags = 0;
    for (Index i = 0; i < c.shape[axis] && (flags & FE_INVALID) == 0; ++i)
      flags |= flags_in(data + i * c.strides[axis], c, axis + 1);
    return flags;
  }
  const auto of_real = [](double x) {
    return std::isnan(x) ? FE_OVERFLOW | FE_INVALID : std::isinf(x) ? FE_OVERFLOW : 0;
  };
  if constexpr (is_complex(dtype_of<T>)) {
    return of_real(data->real()) | of_real(data->imag());
  } else if constexpr (std::is_same_v<T, f16> || std::is_same_v<T, bf16>) {
    return of_real(static_cast<float>(*data));
  } else {
    return of_real(static_cast<double>(*data));
  }
}

/// Multiplies, and returns the floating-point flags that NumPy is to report, or nothing if the host
/// must do it after all. Kernels also compute lanes that are not stored, which may raise flags of
/// their own. The thread's flags stay as they were.
std::optional<int> multiply(int threads, const Operand& a, const Operand& b, const Output& c,
                            const char* subscripts = nullptr) {
  std::fexcept_t before;
  std::fegetexceptflag(&before, FE_ALL_EXCEPT);
  constexpr int reported = FE_OVERFLOW | FE_INVALID,
                watched = reported | FE_UNDERFLOW | FE_DIVBYZERO;
  const int inherited = std::fetestexcept(watched);
  if (inherited != 0) std::feclearexcept(watched);
  std::optional<int> flags;
  try {
    const cpu::UsingTeam limit(nullptr, threads);
    subscripts != nullptr ? contract(subscripts, a, b, c) : matmul(a, b, c);
    flags = std::fetestexcept(reported);
  } catch (const std::exception&) {
    flags.reset();
  }
  // Rounding to f16 in software raises no flag, and the host gives a real operand imaginary parts,
  // which turn an infinity into NaN. So if such a result is not finite, the host repeats the
  // product and reports what it would.
  const bool differs = c.dtype == DType::f16 || is_complex(a.dtype) != is_complex(b.dtype);
  if (flags && (*flags != 0 || differs)) {
    const int shown = visit_dtype(c.dtype, [&]<class T>(std::type_identity<T>) {
      return flags_in(static_cast<const T*>(c.data), c, 0);
    });
    flags = differs && shown != 0 ? std::nullopt : std::optional(*flags & shown);
  }
  if (std::fetestexcept(watched) != inherited) std::fesetexceptflag(&before, FE_ALL_EXCEPT);
  return flags;
}

std::array<PyUFuncGenericFunction, NPY_NTYPES_LEGACY> host_loops{};
vectorcallfunc host_matmul = nullptr;
bool is_hooked = false;

/// Reading `errstate` needs the GIL. The loops run without it, and taking it in each could mean
/// long waits. So the state is read when the ufunc is entered, and kept here.
thread_local bool may_ignore_underflow = false;

nb::object mixed_matmul(PyObject* const* args);

PyObject* enter_matmul(PyObject* ufunc, PyObject* const* args, std::size_t count,
                       PyObject* keywords) {
  return guarded([&] {
    if (PyVectorcall_NARGS(count) == 2 && keywords == nullptr) {
      if (nb::object result = mixed_matmul(args)) return result;
    }
    const bool outer = std::exchange(may_ignore_underflow, underflow_is_ignored());
    PyObject* const result = host_matmul(ufunc, args, count, keywords);
    may_ignore_underflow = outer;
    return nb::steal(result);
  });
}

/// The sizes are those of the batch, M, K and N. The steps count bytes: for the batch, and then for
/// the rows and the columns of A, B and C.
void loop(int number, DType type, char** data, const npy_intp* sizes, const npy_intp* steps,
          void* context) {
  Request request{Host::numpy, "numpy.matmul", type};
  request.batch = sizes[0], request.m = sizes[1], request.k = sizes[2], request.n = sizes[3];
  std::array<Index, 9> s{};
  const int shift = std::countr_zero(static_cast<unsigned>(size_of(type)));
  bool whole = true;
  for (int i = 0; i < 9; ++i) {
    s[i] = steps[i] >> shift;
    whole &= (steps[i] & (size_of(type) - 1)) == 0;
  }
  note_blas_threads(request);
  Verdict verdict = whole ? judge(request) : unsupported;
  const Record record(request, verdict);
  if (verdict.ours && !may_ignore_underflow) verdict = watches_underflow;
  if (verdict.ours) {
    const Index batch = request.batch, m = request.m, n = request.n, k = request.k;
    const auto flags =
        multiply(verdict.threads_for(request), {data[0], type, {batch, m, k}, {s[0], s[3], s[4]}},
                 {data[1], type, {batch, k, n}, {s[1], s[5], s[6]}},
                 {data[2], type, {batch, m, n}, {s[2], s[7], s[8]}});
    if (flags && *flags != 0) std::feraiseexcept(*flags);
    if (flags) return;
    verdict = refused;
  }
  host_loops[number](data, sizes, steps, context);
}

template <int number, class T>
constexpr std::pair<int, PyUFuncGenericFunction> loop_for{
    number, [](char** data, const npy_intp* sizes, const npy_intp* steps, void* context) {
      loop(number, dtype_of<T>, data, sizes, steps, context);
    }};

constexpr std::array loops{loop_for<NPY_BOOL, bool>,
                           loop_for<NPY_INT8, std::int8_t>,
                           loop_for<NPY_UINT8, std::uint8_t>,
                           loop_for<NPY_INT16, std::int16_t>,
                           loop_for<NPY_UINT16, std::uint16_t>,
                           loop_for<NPY_INT32, std::int32_t>,
                           loop_for<NPY_UINT32, std::uint32_t>,
                           loop_for<NPY_INT64, std::int64_t>,
                           loop_for<NPY_UINT64, std::uint64_t>,
                           loop_for<NPY_LONGLONG, std::int64_t>,
                           loop_for<NPY_ULONGLONG, std::uint64_t>,
                           loop_for<NPY_HALF, f16>,
                           loop_for<NPY_FLOAT, float>,
                           loop_for<NPY_DOUBLE, double>,
                           loop_for<NPY_CFLOAT, std::complex<float>>,
                           loop_for<NPY_CDOUBLE, std::complex<double>>};

/// Other threads may be multiplying, so the host's loop is saved before ours replaces it.
void replace_loops(nb::handle matmul, bool with_ours) {
  auto* const ufunc = reinterpret_cast<PyUFuncObject*>(matmul.ptr());
  if (host_matmul == nullptr) host_matmul = ufunc->vectorcall;
  ufunc->vectorcall = with_ours ? enter_matmul : host_matmul;
  is_hooked = with_ours;
  for (const auto& [number, ours] : loops) {
    for (int i = 0; with_ours && i < ufunc->ntypes; ++i) {
      if (ufunc->types[3 * i] == number && ufunc->functions[i] != ours) {
        host_loops[number] = ufunc->functions[i];
      }
    }
    const std::array signature{number, number, number};
    if (host_loops[number] == nullptr) continue;
    PyUFunc_ReplaceLoopBySignature(ufunc, with_ours ? ours : host_loops[number], signature.data(),
                                   nullptr);
  }
}

/// Whether an argument takes NumPy's functions over through `__array_function__`.
bool overrides(nb::handle x) {
  if (PyArray_CheckExact(x.ptr()) || PyList_CheckExact(x.ptr()) || PyFloat_Check(x.ptr()))
    return false;
  const nb::object usual =
      attribute<"__array_function__">(reinterpret_cast<PyObject*>(&PyArray_Type));
  return !nb::getattr(x.type(), interned<"__array_function__">(), usual).is(usual);
}

/// The type of the product of two of BLAS's types, if they differ and one is complex.
std::optional<DType> mixed_result(DType x, DType y) {
  const auto in_blas = [](DType type) { return kind_of(type) >= Kind::real && size_of(type) >= 4; };
  if (x == y || !in_blas(x) || !in_blas(y) || !(is_complex(x) || is_complex(y))) return {};
  return holds(DType::c64, x) && holds(DType::c64, y) ? DType::c64 : DType::c128;
}

/// Reads two arrays for which `dot` is `matmul`. False if they are any others.
bool read_dot(PyObject* const* args, Output& a, Output& b, Request& request) {
  if (!PyArray_CheckExact(args[0]) || !PyArray_CheckExact(args[1])) return false;
  PyArrayObject *x = as_array(args[0]), *y = as_array(args[1]);
  const int x_rank = PyArray_NDIM(x), y_rank = PyArray_NDIM(y);
  if (x_rank == 0 || y_rank == 0 || y_rank > 2 || x_rank + y_rank == 2 ||
      PyArray_DIM(x, x_rank - 1) != PyArray_DIM(y, 0) ||
      std::max(PyArray_TYPE(x), PyArray_TYPE(y)) >= NPY_NTYPES_LEGACY) {
    return false;
  }
  const std::optional<DType> x_type = numpy_type(PyArray_DESCR(x)),
                             y_type = numpy_type(PyArray_DESCR(y));
  if (!x_type || !y_type) return false;
  const auto type = PyArray_TYPE(x) == PyArray_TYPE(y) ? x_type : mixed_result(*x_type, *y_type);
  if (!type || !describe_in_place(x, *x_type, a) || !describe_in_place(y, *y_type, b)) return false;
  request.type = *type;
  request.m = 1;
  for (int axis = 0; axis + 1 < x_rank; ++axis) request.m *= a.shape[axis];
  request.k = b.shape[0];
  request.n = y_rank == 2 ? b.shape[1] : 1;
  if (request.m > 1 && a.dtype != *type) request.converted = a.dtype;
  if (request.n > 1 && b.dtype != *type) request.converted = b.dtype;
  note_blas_threads(request);
  return true;
}

/// For what `read_dot` has read. Null if the host must do it after all. `reporter` is the name
/// under which floating-point errors are reported, or null for none.
nb::object our_dot(int threads, nb::handle like, const Output& a, const Output& b, DType type,
                   const char* reporter) {
  const Dims shape = result_shape(a.shape, b.shape);
  const int number = type == DType::c64    ? NPY_CFLOAT
                     : type == DType::c128 ? NPY_CDOUBLE
                                           : PyArray_TYPE(as_array(like));
  nb::object result = checked(PyArray_SimpleNew(shape.size(), shape.begin(), number));
  Output c = a;
  describe_in_place(as_array(result), type, c);
  std::optional<int> flags;
  {
    const ReleasedGil released;
    flags = multiply(threads, a, b, c);
  }
  if (!flags) return {};
  const int errors = ((*flags & FE_OVERFLOW) != 0 ? NPY_FPE_OVERFLOW : 0) |
                     ((*flags & FE_INVALID) != 0 ? NPY_FPE_INVALID : 0);
  if (errors != 0 && reporter != nullptr && PyUFunc_GiveFloatingpointErrors(reporter, errors) < 0) {
    throw nb::python_error();
  }
  return result;
}

/// The ufunc converts operands of two types before its loops see them, so such a product is taken
/// at its entry. Null if it is left to the ufunc.
nb::object mixed_matmul(PyObject* const* args) {
  const auto is_matrix = [](PyObject* x) {
    return PyArray_CheckExact(x) && PyArray_NDIM(as_array(x)) <= 2;
  };
  if (!is_matrix(args[0]) || !is_matrix(args[1]) ||
      PyArray_TYPE(as_array(args[0])) == PyArray_TYPE(as_array(args[1])))
    return {};
  Request request{Host::numpy, "numpy.matmul"};
  Output a{nullptr, DType::f64, {}, {}}, b = a;
  if (!read_dot(args, a, b, request) || !request.converted) return {};
  Verdict verdict = judge(request);
  if (!verdict.ours || !underflow_is_ignored()) return {};
  const Record record(request, verdict);
  nb::object result = our_dot(verdict.threads_for(request), args[0], a, b, request.type, "matmul");
  if (!result) verdict = refused;
  return result;
}

PyObject* dot(PyObject* /*module*/, PyObject* const* args, Py_ssize_t count, PyObject* keywords) {
  return guarded([&] {
    const auto pass_to = [&](nb::handle function) {
      return nb::steal(PyObject_Vectorcall(function.ptr(), args, count, keywords));
    };
    // The program may still hold our function after `undo()`.
    if (!is_hooked) return pass_to(host.dot);
    const Py_ssize_t all = count + (keywords == nullptr ? 0 : PyTuple_GET_SIZE(keywords));
    if (std::any_of(args, args + all, overrides)) return pass_to(host.dispatch_dot);
    Request request{Host::numpy, "numpy.dot"};
    Output a{nullptr, DType::f64, {}, {}}, b = a;
    const bool known = count >= 2 && read_dot(args, a, b, request);
    Verdict verdict = known && all == 2 ? judge(request) : unsupported;
    const Record record(request, verdict);
    if (verdict.ours && !underflow_is_ignored()) verdict = watches_underflow;
    if (verdict.ours) {
      if (nb::object result = our_dot(verdict.threads_for(request), args[0], a, b, request.type,
                                      host.dot_reports_errors ? "dot" : nullptr))
        return result;
      verdict = refused;
    }
    return pass_to(host.dot);
  });
}

/// Replaces the loops of an `einsum` without `optimize`. If its two arrays are large enough to
/// repay running some Python, they go to `contract`, which may call `our_einsum`.
PyObject* einsum(PyObject* /*module*/, PyObject* const* args, Py_ssize_t count,
                 PyObject* keywords) {
  constexpr npy_intp least_elements = 1 << 12;
  const bool large =
      count == 3 && (keywords == nullptr || PyTuple_GET_SIZE(keywords) == 0) &&
      PyUnicode_CheckExact(args[0]) && PyArray_CheckExact(args[1]) && PyArray_CheckExact(args[2]) &&
      (claims_all ||
       PyArray_SIZE(as_array(args[1])) + PyArray_SIZE(as_array(args[2])) >= least_elements);
  return PyObject_Vectorcall((large ? host.contract : host.einsum).ptr(), args, count, keywords);
}

/// For three arrays of one type. False if the host must do it after all. `by_blas` says that the
/// host would call `matmul`, which reports floating-point errors.
bool our_einsum(const std::string& subscripts, nb::handle left, nb::handle right, nb::handle out,
                bool by_blas, Index batch, Index m, Index n, Index k) {
  Request request{Host::numpy, "numpy.einsum", *numpy_type(PyArray_DESCR(as_array(out)))};
  request.batch = batch, request.m = m, request.n = n, request.k = k;
  Output a{nullptr, request.type, {}, {}}, b = a, c = a;
  if (!describe_in_place(as_array(left), request.type, a) ||
      !describe_in_place(as_array(right), request.type, b) ||
      !describe_in_place(as_array(out), request.type, c)) {
    return false;
  }
  note_blas_threads(request);
  if (by_blas && !underflow_is_ignored()) return false;
  // The host's copy takes longer than our product on one thread, beside which its own may spin.
  Verdict verdict =
      by_blas ? Verdict{true, "the host copies an operand first", request.host_spins ? 1 : 0}
              : Verdict{true, "the host runs plain loops"};
  const Record record(request, verdict);
  const ReleasedGil released;
  const auto flags = multiply(verdict.threads_for(request), a, b, c, subscripts.c_str());
  if (!flags || (by_blas && *flags != 0)) verdict = refused;
  return verdict.ours;
}

}  // namespace

void add_numpy_hooks(nb::module_& module) {
  static std::array<PyMethodDef, 3> functions{
      {fast_function("dot", dot, nullptr), fast_function("einsum", einsum, nullptr)}};
  if (PyModule_AddFunctions(module.ptr(), functions.data()) != 0) throw nb::python_error();
  module.def("replace_loops", replace_loops);
  module.def("contract", our_einsum);
  module.def("claims_all", [] { return claims_all.load(); });
  module.def("connect_numpy",
             [](nb::object dot, nb::object dispatch_dot, nb::object einsum, nb::object contract,
                nb::object error_state, nb::object ignores_underflow, bool dot_reports_errors) {
               need_numpy();
               if (PyUFunc_ImportUFuncAPI() != 0) throw nb::python_error();
               host = {dot.release(),      dispatch_dot.release(), einsum.release(),
                       contract.release(), error_state.release(),  ignores_underflow.release(),
                       dot_reports_errors};
             });
}

}  // namespace matloom::python::accelerate
