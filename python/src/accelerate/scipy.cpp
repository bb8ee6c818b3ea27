// SciPy's sparse products. Its Python code settles classes, shapes and types, makes a result of
// zeros, and then calls a compiled routine with plain arrays. These stand for those routines.
#include <cstring>

#include "accelerate/hooks.hpp"
#include "accelerate/model.hpp"
#include "accelerate/report.hpp"
#include "arrays/numpy.hpp"
#include "arrays/sparse.hpp"
#include "matloom/matloom.hpp"
#include "types.hpp"

namespace matloom::python::accelerate {
namespace {

/// A routine takes its sizes, and then two arrays of indices, the values, B and C.
struct Routine {
  const char* name;
  const char* call;
  Storage storage;
  bool many;  ///< its last size is the number of B's columns
};

constexpr std::array<Routine, 6> routines{{
    {"csr_matvec", "scipy.csr @", Storage::by_row, false},
    {"csr_matvecs", "scipy.csr @", Storage::by_row, true},
    {"csc_matvec", "scipy.csc @", Storage::by_column, false},
    {"csc_matvecs", "scipy.csc @", Storage::by_column, true},
    {"coo_matvec", "scipy.coo @", Storage::listed, false},
    {"coo_matmat_dense", "scipy.coo @", Storage::listed, true},
}};

/// An array whose elements are consecutive.
struct Flat {
  void* data = nullptr;
  DType type = DType::f64;
  Index size = 0;

  bool read(nb::handle x) {
    if (!PyArray_Check(x.ptr()) || !PyArray_ISCARRAY_RO(as_array(x))) return false;
    const std::optional<DType> known = numpy_type(PyArray_DESCR(as_array(x)));
    *this = {PyArray_DATA(as_array(x)), known.value_or(type), PyArray_SIZE(as_array(x))};
    return known.has_value();
  }
};

struct Operands {
  SparseOperand a;
  Flat b, c;
};

/// Whether a sample of COO's row indices never falls. The product itself checks them all.
template <class Row>
bool seems_sorted(const SparseOperand& a) {
  constexpr Index windows = 16, window = 32;
  const auto* const rows = static_cast<const Row*>(a.row_data);
  const Index step = std::max(a.entries / windows, window);
  for (Index first = 0; first < a.entries; first += step) {
    if (!std::is_sorted(rows + first, rows + std::min(first + window, a.entries)) ||
        (first > 0 && rows[first] < rows[first - step])) {
      return false;
    }
  }
  return true;
}

bool read(const Routine& routine, PyObject* const* args, Py_ssize_t count, Operands& x,
          Request& request) {
  const bool listed = routine.storage == Storage::listed;
  const int sizes = (listed ? 1 : 2) + (routine.many ? 1 : 0);
  if (count != sizes + 5) return false;
  std::array<Index, 3> size{};
  for (int i = 0; i < sizes; ++i) {
    if (!nb::try_cast(nb::handle(args[i]), size[i]) || size[i] <= 0) return false;
  }
  PyObject* const* const arrays = args + sizes;
  Flat major, minor, values;
  if (!major.read(arrays[0]) || !minor.read(arrays[1]) || !values.read(arrays[2]) ||
      !x.b.read(arrays[3]) || !x.c.read(arrays[4]) || !PyArray_ISWRITEABLE(as_array(arrays[4])) ||
      major.type != minor.type || (major.type != DType::i32 && major.type != DType::i64)) {
    return false;
  }
  const Index n = routine.many ? size[sizes - 1] : 1;
  const Index m = listed ? x.c.size / n : size[0], k = listed ? x.b.size / n : size[1];
  if (x.c.size / n != m || x.b.size / n != k) return false;

  SparseOperand& a = x.a;
  a.format = listed ? SparseOperand::Format::coo : SparseOperand::Format::csr;
  a.transpose = routine.storage == Storage::by_column;
  a.rows = a.transpose ? k : m;
  a.cols = a.transpose ? m : k;
  a.dtype = values.type;
  a.index_dtype = major.type;
  a.row_data = major.data;
  a.col_indices = minor.data;
  a.values = values.data;
  if (!listed && major.size - 1 != a.rows) return false;
  a.entries = listed ? size[0] : last_row_start(a);
  if (a.entries > std::min({minor.size, values.size, listed ? major.size : minor.size}))
    return false;

  request.type = x.c.type;
  request.m = m, request.n = n, request.k = k;
  request.entries = a.entries;
  if (listed &&
      (major.type == DType::i32 ? seems_sorted<std::int32_t>(a) : seems_sorted<Index>(a))) {
    request.storage = Storage::by_row;
  }
  if (is_complex(x.c.type) && a.dtype != x.c.type) request.converted = a.dtype;
  return true;
}

bool multiply(const Operands& x, const Request& p, int threads) try {
  const ReleasedGil released;
  const cpu::UsingTeam limit(nullptr, threads);
  matmul(x.a, Operand{x.b.data, x.b.type, {p.k, p.n}, {p.n, 1}},
         Output{x.c.data, x.c.type, {p.m, p.n}, {p.n, 1}}, {.dtype = x.c.type});
  return true;
} catch (const std::exception&) {
  // SciPy's routine runs next and adds to C, so whatever we wrote must go.
  std::memset(x.c.data, 0, x.c.size * size_of(x.c.type));
  return false;
}

/// `self` is the routine's number and SciPy's own function.
PyObject* call(PyObject* self, PyObject* const* args, Py_ssize_t count, PyObject* keywords) {
  return guarded([&] {
    const Routine& routine = routines[PyLong_AsSize_t(PyTuple_GET_ITEM(self, 0))];
    Request request{Host::scipy, routine.call};
    request.storage = routine.storage;
    note_blas_threads(request);
    Operands operands;
    const bool known = keywords == nullptr && read(routine, args, count, operands, request);
    Verdict verdict = known ? judge(request) : unsupported;
    const Record record(request, verdict);
    if (verdict.ours && multiply(operands, request, verdict.threads_for(request)))
      return nb::object(nb::none());
    if (verdict.ours) verdict = refused;
    return nb::steal(PyObject_Vectorcall(PyTuple_GET_ITEM(self, 1), args, count, keywords));
  });
}

/// Two sparse matrices. `ours` gives None if it leaves them to `host` after all.
nb::object multiply_pair(const nb::callable& ours, const nb::callable& host, DType type, Index m,
                         Index n, Index k, Index entries) {
  Request request{Host::scipy, "scipy.sparse @ sparse", type, {},     1, m, n,
                  k,           Storage::by_row,         true, entries};
  note_blas_threads(request);
  Verdict verdict = judge(request);
  const Record record(request, verdict);
  if (verdict.ours) {
    const cpu::UsingTeam limit(nullptr, request.threads);
    if (nb::object result = ours(); !result.is_none()) return result;
    verdict = refused;
  }
  return host();
}

nb::object stand_in(const char* name, nb::handle original) {
  need_numpy();
  static PyMethodDef definition = fast_function("sparse_product", call, nullptr);
  const auto* const routine = std::ranges::find(routines, std::string_view(name), &Routine::name);
  if (routine == routines.end()) throw nb::key_error(name);
  const nb::tuple self = nb::make_tuple(routine - routines.begin(), original);
  return checked(PyCFunction_New(&definition, self.ptr()));
}

}  // namespace

void add_scipy_hooks(nb::module_& module) {
  module.def("sparse_routine", stand_in);
  module.def("sparse_pair", multiply_pair);
}

}  // namespace matloom::python::accelerate
