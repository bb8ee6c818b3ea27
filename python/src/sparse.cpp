#include "sparse.hpp"

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#include <numpy/arrayobject.h>

#include <cstddef>
#include <cstdint>
#include <new>
#include <utility>
#include <vector>

#include "core/problem.hpp"
#include "cuda/backend.hpp"
#include "tuples.hpp"

namespace matloom::python {
namespace {

using Format = SparseOperand::Format;

/// The base of `matloom.SparseMatrix`. A product holds on to the matrix that it started with, and
/// `set_values` leaves a matrix that is held alone. The GIL orders the two, so nobody waits for a
/// product, and a forked child inherits no lock. On a GPU a matrix is never replaced, since a
/// captured graph may point to it; there the streams order products and new values.
class Prepared {
 public:
  Prepared(const nb::tuple& source, nb::object dtype, nb::handle stream)
      : dtype_(std::move(dtype)) {
    const SparseOperand view = to_sparse(source);
    void* const order = to_pointer(stream);
    const ReleasedGil released;
    current_ = std::make_shared<std::shared_ptr<SparseMatrix>>(prepare(view, order));
  }

  Prepared(const Prepared& other, bool transpose)
      : current_(other.current_), dtype_(other.dtype_), transpose_(other.transpose_ != transpose) {}

  [[nodiscard]] BorrowedSparse borrow() const { return {operand(), dtype_, {}, *current_}; }

  /// The fields of `Sparse` in matloom/_operands.py.
  [[nodiscard]] nb::tuple describe() const {
    using Holder = std::shared_ptr<const SparseMatrix>;
    const SparseOperand s = operand();
    const nb::capsule owner(new Holder(*current_),
                            [](void* holder) noexcept { delete static_cast<Holder*>(holder); });
    const auto address = [](const void* x) { return reinterpret_cast<std::uintptr_t>(x); };
    return nb::make_tuple(address(s.values), static_cast<int>(s.dtype), shape(),
                          address(s.row_data), from_device(s.device), address(s.col_indices),
                          static_cast<int>(s.index_dtype), s.entries, s.format == Format::csr,
                          s.transpose, owner);
  }

  /// Copies of the row data, the column indices and the values, after the work on `stream`.
  [[nodiscard]] nb::tuple arrays(nb::handle stream) const {
    const SparseOperand s = operand();
    if (on_gpu()) {
      void* const order = to_pointer(stream);
      const ReleasedGil released;
      cuda::synchronize(s.device, order);
    }
    const auto bytes = [&](const void* data, Index count, DType type) {
      const auto size = static_cast<std::size_t>(count * size_of(type));
      if (!on_gpu() || size == 0) return nb::bytes(data, size);
      nb::bytes copy(nullptr, size);
      cuda::transfer(PyBytes_AS_STRING(copy.ptr()), data, size, s.device);
      return copy;
    };
    return nb::make_tuple(bytes(s.row_data, row_data_size(s), s.index_dtype),
                          bytes(s.col_indices, s.entries, s.index_dtype),
                          bytes(s.values, s.entries, s.dtype));
  }

  void set_values(const nb::tuple& values, nb::handle stream) {
    const Output vector = to_dense(values);
    if (on_gpu()) {
      void* const order = to_pointer(stream);
      const ReleasedGil released;  // it may wait for a thread that is making a layout
      return (*current_)->set_values(vector, order);
    }
    if (current_->use_count() == 1) return (*current_)->set_values(vector);
    auto successor = prepare(**current_, nullptr);
    successor->set_values(vector);
    *current_ = std::move(successor);
  }

  [[nodiscard]] nb::tuple shape() const {
    const SparseOperand s = operand();
    return s.transpose ? nb::make_tuple(s.cols, s.rows) : nb::make_tuple(s.rows, s.cols);
  }
  [[nodiscard]] Index entries() const { return (*current_)->entries(); }
  [[nodiscard]] nb::object dtype() const { return dtype_; }
  [[nodiscard]] int device() const { return from_device((*current_)->device()); }
  [[nodiscard]] bool on_gpu() const { return (*current_)->device() != Device::cpu(); }

 private:
  static std::shared_ptr<SparseMatrix> prepare(const SparseOperand& view, void* stream) {
    return std::make_shared<SparseMatrix>(view, stream);
  }

  [[nodiscard]] SparseOperand operand() const {
    const SparseOperand& s = **current_;
    return transpose_ ? transposed(s) : s;
  }

  std::shared_ptr<std::shared_ptr<SparseMatrix>> current_;  ///< shared with transposes and copies
  nb::object dtype_;
  bool transpose_ = false;
};

/// A class of SciPy's, which matloom/_scipy.py reports when it first meets it.
struct SciPyClass {
  nb::handle type;
  Format format;
  bool transpose;
};

// These references are never released, since they would outlive the interpreter.
std::vector<SciPyClass> scipy_classes;
nb::handle prepared_class;

void add_scipy_class(nb::handle type, bool compressed, bool transpose) {
  scipy_classes.push_back({type.inc_ref(), compressed ? Format::csr : Format::coo, transpose});
}

/// None if there is no such attribute.
template <const char* const& name>
nb::object attribute(nb::handle object) {
  static PyObject* const key = PyUnicode_InternFromString(name);
  return nb::getattr(object, key, nb::none());
}
constexpr const char* shape_name = "shape";
constexpr const char* data_name = "data";
constexpr const char* indptr_name = "indptr";
constexpr const char* indices_name = "indices";
constexpr const char* coords_name = "coords";

bool is_pair(nb::handle x) { return PyTuple_CheckExact(x.ptr()) && PyTuple_GET_SIZE(x.ptr()) == 2; }
nb::handle item(nb::handle pair, int i) { return PyTuple_GET_ITEM(pair.ptr(), i); }

/// Null unless `x` is a vector that the library can read as a C array.
PyArrayObject* as_vector(nb::handle x) {
  if (!PyArray_CheckExact(x.ptr())) return nullptr;
  auto* array = reinterpret_cast<PyArrayObject*>(x.ptr());
  return PyArray_NDIM(array) == 1 && PyArray_ISCARRAY_RO(array) ? array : nullptr;
}

/// Points the operand, whose format and shape are set, at the arrays.
bool read_arrays(BorrowedSparse& x) {
  PyArrayObject* rows = as_vector(x.arrays[0]);
  PyArrayObject* cols = as_vector(x.arrays[1]);
  PyArrayObject* values = as_vector(x.arrays[2]);
  if (rows == nullptr || cols == nullptr || values == nullptr) return false;
  const Index index_bytes = PyArray_ITEMSIZE(rows);
  if (!PyArray_ISSIGNED(rows) || PyArray_TYPE(cols) != PyArray_TYPE(rows) || index_bytes < 4) {
    return false;
  }
  SparseOperand& s = x.operand;
  s.index_dtype = index_bytes == 4 ? DType::i32 : DType::i64;
  s.entries = PyArray_DIM(values, 0);
  s.row_data = PyArray_DATA(rows);
  s.col_indices = PyArray_DATA(cols);
  s.values = PyArray_DATA(values);
  x.dtype = nb::borrow(reinterpret_cast<PyObject*>(PyArray_DESCR(values)));
  if (PyArray_DIM(cols, 0) != s.entries) return false;
  if (s.format == Format::coo) return PyArray_DIM(rows, 0) == s.entries;
  if (s.rows < 0 || PyArray_DIM(rows, 0) - 1 != s.rows) return false;
  return s.entries == (index_bytes == 4 ? static_cast<const std::int32_t*>(s.row_data)[s.rows]
                                        : static_cast<const std::int64_t*>(s.row_data)[s.rows]);
}

std::optional<BorrowedSparse> borrow_scipy(nb::handle matrix, SciPyClass kind) {
  BorrowedSparse x;
  SparseOperand& s = x.operand;
  s.format = kind.format;
  s.transpose = kind.transpose;
  const nb::object shape = attribute<shape_name>(matrix);
  if (!is_pair(shape) || !nb::try_cast(item(shape, 0), s.transpose ? s.cols : s.rows) ||
      !nb::try_cast(item(shape, 1), s.transpose ? s.rows : s.cols)) {
    return std::nullopt;
  }
  if (s.format == Format::csr) {
    x.arrays[0] = attribute<indptr_name>(matrix);
    x.arrays[1] = attribute<indices_name>(matrix);
  } else {
    const nb::object coords = attribute<coords_name>(matrix);
    if (!is_pair(coords)) return std::nullopt;
    x.arrays[0] = nb::borrow(item(coords, 0));
    x.arrays[1] = nb::borrow(item(coords, 1));
  }
  x.arrays[2] = attribute<data_name>(matrix);
  if (!read_arrays(x)) return std::nullopt;
  return x;
}

}  // namespace

std::optional<BorrowedSparse> borrow_sparse(nb::handle object) {
  for (const SciPyClass& kind : scipy_classes) {
    if (object.type().is(kind.type)) return borrow_scipy(object, kind);
  }
  if (PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(prepared_class.ptr())) &&
      nb::inst_ready(object) && !nb::inst_ptr<Prepared>(object)->on_gpu()) {
    return nb::inst_ptr<Prepared>(object)->borrow();
  }
  return std::nullopt;
}

void add_sparse(nb::module_& module) {
  if (PyArray_ImportNumPyAPI() != 0) throw nb::python_error();
  module.def("add_scipy_class", add_scipy_class);
  prepared_class =
      nb::class_<Prepared>(module, "Prepared")
          .def(nb::init<const nb::tuple&, nb::object, nb::handle>())
          .def(nb::init<const Prepared&, bool>())
          .def("_describe", &Prepared::describe)
          .def("_arrays", &Prepared::arrays)
          .def("_set_values", &Prepared::set_values)
          .def_prop_ro("_device", &Prepared::device)
          .def_prop_ro("shape", &Prepared::shape, "The numbers of rows and columns.")
          .def_prop_ro("nnz", &Prepared::entries, "The stored entries, duplicates included.")
          .def_prop_ro("dtype", &Prepared::dtype,
                       "The values' type, as the source's library has it.")
          .inc_ref();
}

}  // namespace matloom::python
