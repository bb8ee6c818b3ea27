#include "arrays/numpy.hpp"

#include <bit>

#include "core/fail.hpp"
#include "types.hpp"

namespace matloom::python {
namespace {

bool hides_values(nb::handle value, nb::handle masks, int depth) {
  if (PyArray_Check(value.ptr())) {
    return !PyArray_CheckExact(value.ptr()) && is_true(masks.attr("is_masked")(value));
  }
  PyObject* const x = value.ptr();
  if (depth > max_rank || PyFloat_Check(x) || PyLong_Check(x)) return false;
  if (!PyList_Check(x) && !PyTuple_Check(x)) {
    // At the top, the caller converts the value once and checks what comes of it.
    if (nb::hasattr(value.type(), "__array__")) {
      return depth > 0 && !PyArray_IsScalar(x, Generic) &&
             hides_values(checked(PyArray_FROM_O(x)), masks, depth);
    }
    if (PySequence_Check(x) == 0 || PyUnicode_Check(x) || PyObject_CheckBuffer(x) != 0 ||
        !nb::hasattr(value.type(), "__len__")) {
      return false;
    }
  }
  for (const nb::handle item : value) {
    if (hides_values(item, masks, depth + 1)) return true;
  }
  return false;
}

/// Refuses a class that overrides ufuncs, such as one with units or labels. Reading its values
/// would silently drop those.
void check_overrides(const char* what, nb::handle value) {
  const nb::object usual = attribute<"__array_ufunc__">(reinterpret_cast<PyObject*>(&PyArray_Type));
  if (!nb::getattr(value.type(), "__array_ufunc__", usual).is(usual)) {
    fail(Error::Kind::type, what, " is a ", class_of(value),
         ", which has its own rules for matmul: pass its values, as from numpy.asarray");
  }
}

/// The values of anything that is not exactly an `ndarray`, as one that is.
nb::object plain_array(const char* what, nb::handle value) {
  check_overrides(what, value);
  check_unmasked(what, value);
  const nb::object array = checked(PyArray_FROM_O(value.ptr()));
  if (!array.is(value)) check_unmasked(what, array);
  return checked(PyArray_FROM_OF(array.ptr(), NPY_ARRAY_ENSUREARRAY));
}

/// Aligned and in this machine's byte order. An input's broadcast axes stay broadcast.
nb::object native_copy(nb::handle array, DType type, Use use) {
  const nb::object native = numpy_descriptor(type);
  if (use == Use::output) return array.attr("astype")(native);
  nb::list distinct;
  for (int axis = 0; axis < PyArray_NDIM(as_array(array)); ++axis) {
    const bool repeats = PyArray_STRIDE(as_array(array), axis) == 0;
    distinct.append(
        nb::slice(nb::none(), repeats ? nb::object(nb::int_(1)) : nb::none(), nb::none()));
  }
  distinct.append(nb::ellipsis());
  const nb::object copy = array[nb::tuple(distinct)].attr("astype")(native);
  return nb::module_::import_("numpy").attr("broadcast_to")(copy, array.attr("shape"));
}

class NumPy final : public Library {
 public:
  NumPy() : Library("NumPy", false) {}

  void read(const char* what, nb::handle value, Use use, Array& x) const override {
    if (PyArray_CheckExact(value.ptr())) {
      x.owner = nb::borrow(value);
    } else {
      x.copied = !PyArray_Check(value.ptr());
      if (x.copied && use == Use::output) refuse_as_dense(what, value);
      x.owner = plain_array(what, value);
    }
    PyArrayObject* const array = as_array(x.owner);
    if (use == Use::output && !PyArray_ISWRITEABLE(array)) refuse(what, " is read-only");
    if (use == Use::input && PyArray_NDIM(array) == 0) {
      refuse(what, " has no axes: an operand must be at least a vector");
    }
    const auto known = numpy_type(PyArray_DESCR(array));
    const DType type = known ? *known : element_type(what, attribute<"dtype">(x.owner));
    if (describe_in_place(array, type, x.view)) return;
    x.original = std::exchange(x.owner, native_copy(x.owner, type, use));
    x.copied = true;
    describe_in_place(as_array(x.owner), type, x.view);
  }

  void allocate(const Dims& shape, DType type, const Array& /*like*/, Array& x) const override {
    auto* const descriptor = numpy_descriptor(type).release().ptr();  // the new array takes it
    x.library = this;
    x.owner = checked(PyArray_SimpleNewFromDescr(shape.size(), shape.begin(),
                                                 reinterpret_cast<PyArray_Descr*>(descriptor)));
    describe_in_place(as_array(x.owner), type, x.view);
  }
};

const NumPy instance;

}  // namespace

const Library& numpy_library() { return instance; }

bool describe_in_place(PyArrayObject* array, DType type, Output& view) {
  const int size = size_of(type);
  const int shift = std::countr_zero(static_cast<unsigned>(size));
  view.data = PyArray_DATA(array);
  view.dtype = type;
  view.shape = view.strides = {};
  bool whole = PyArray_ISBEHAVED_RO(array);
  for (int axis = 0; axis < PyArray_NDIM(array); ++axis) {
    const npy_intp extent = PyArray_DIM(array, axis), stride = PyArray_STRIDE(array, axis);
    whole &= (stride & (size - 1)) == 0 || extent <= 1;
    view.shape.push_back(extent);
    view.strides.push_back(stride >> shift);
  }
  return whole;
}

void check_unmasked(const char* what, nb::handle value) {
  const nb::handle masks = PyDict_GetItemString(PyImport_GetModuleDict(), "numpy.ma");
  if (masks && nb::hasattr(masks, "is_masked") && hides_values(value, masks, 0)) {
    fail(Error::Kind::type, what,
         " has masked values, which a product cannot leave out: give them a value with filled()");
  }
}

}  // namespace matloom::python
