#define MATLOOM_DEFINE_NUMPY_API
#include "types.hpp"

#include <nanobind/stl/optional.h>

#include <array>

#include "core/fail.hpp"

namespace matloom::python {
namespace {

struct Spelling {
  const char* name;
  int numpy_number;
};

/// In the order of `DType`. Those without a number get one when ml_dtypes is imported.
constexpr std::array<Spelling, input_dtype_count> spellings{{
    {"bool", NPY_BOOL},
    {"int8", NPY_INT8},
    {"uint8", NPY_UINT8},
    {"int16", NPY_INT16},
    {"uint16", NPY_UINT16},
    {"int32", NPY_INT32},
    {"uint32", NPY_UINT32},
    {"int64", NPY_INT64},
    {"uint64", NPY_UINT64},
    {"float16", NPY_FLOAT16},
    {"bfloat16", NPY_NOTYPE},
    {"float32", NPY_FLOAT32},
    {"float64", NPY_FLOAT64},
    {"complex64", NPY_COMPLEX64},
    {"complex128", NPY_COMPLEX128},
    {"float8_e4m3fn", NPY_NOTYPE},
    {"float8_e5m2", NPY_NOTYPE},
}};

constexpr auto numpy_types = [] {
  std::array<std::optional<DType>, NPY_NTYPES_LEGACY> types{};
  for (int i = 0; i < dtype_count; ++i) {
    if (const int number = spellings[i].numpy_number; number != NPY_NOTYPE) {
      types[number] = static_cast<DType>(i);
    }
  }
  types[NPY_LONGLONG] = DType::i64;
  types[NPY_ULONGLONG] = DType::u64;
  return types;
}();

/// A type of ml_dtypes, whose number is noted when it is first met.
struct AddedType {
  DType type;
  int number = NPY_NOTYPE;
};
std::array<AddedType, 3> added_types{{{DType::bf16}, {DType::f8e4m3}, {DType::f8e5m2}}};

bool is_torch_type(nb::handle dtype) {
  return std::string_view(Py_TYPE(dtype.ptr())->tp_name) == "torch.dtype";
}

/// The first type that holds both or, for a 64-bit integer, the widest. bfloat16, for which NumPy
/// has no rules, thereby follows those of float16.
DType promote(DType a, DType b) {
  if (a == b) return a;
  for (int i = 0; i < dtype_count; ++i) {
    const auto type = static_cast<DType>(i);
    if (holds(type, a) && holds(type, b)) return type;
  }
  return is_complex(a) || is_complex(b) ? DType::c128 : DType::f64;
}

}  // namespace

void load_numpy() {
  if (PyArray_ImportNumPyAPI() != 0) throw nb::python_error();
}

const char* long_name(DType type) { return spellings[static_cast<int>(type)].name; }

std::optional<DType> type_named(std::string_view name) {
  for (int i = 0; i < input_dtype_count; ++i) {
    if (spellings[i].name == name) return static_cast<DType>(i);
  }
  return std::nullopt;
}

std::optional<DType> numpy_type(PyArray_Descr* descriptor) {
  const int number = descriptor->type_num;
  if (number >= 0 && number < NPY_NTYPES_LEGACY) return numpy_types[number];
  if (number < NPY_USERDEF) return std::nullopt;
  auto* found = std::ranges::find(added_types, number, &AddedType::number);
  if (found != added_types.end()) return found->type;
  const nb::handle scalar(reinterpret_cast<PyObject*>(descriptor->typeobj));
  found =
      std::ranges::find(added_types, type_named(str_of(scalar.attr("__name__"))), &AddedType::type);
  if (found == added_types.end()) return std::nullopt;
  found->number = number;
  return found->type;
}

nb::object numpy_descriptor(DType type) {
  const Spelling& spelling = spellings[static_cast<int>(type)];
  if (spelling.numpy_number != NPY_NOTYPE)
    return checked(PyArray_DescrFromType(spelling.numpy_number));
  const AddedType& added = *std::ranges::find(added_types, type, &AddedType::type);
  if (added.number == NPY_NOTYPE) {
    const nb::object module = nb::steal(PyImport_ImportModule("ml_dtypes"));
    if (!module) {
      PyErr_Clear();
      fail(Error::Kind::type, "a NumPy array of ", spelling.name, " needs: pip install ml_dtypes");
    }
    requested_type(spelling.name, module.attr(spelling.name));  // notes its number
  }
  return checked(PyArray_DescrFromType(added.number));
}

DType element_type(const char* what, nb::handle dtype) {
  need_numpy();
  std::string name;
  if (PyArray_DescrCheck(dtype.ptr())) {
    auto* const descriptor = reinterpret_cast<PyArray_Descr*>(dtype.ptr());
    if (const auto type = numpy_type(descriptor)) return *type;
    name = descriptor->type_num == NPY_LONGDOUBLE    ? "longdouble"
           : descriptor->type_num == NPY_CLONGDOUBLE ? "clongdouble"
                                                     : str_of(dtype);
  } else {
    name = str_of(dtype);
    if (is_torch_type(dtype)) name.erase(0, name.find('.') + 1);
    if (const auto type = type_named(name)) return *type;
  }
  fail(Error::Kind::type, what, " has the type ", name, ", which matloom does not multiply");
}

std::optional<DType> requested_type(const char* what, nb::handle dtype) {
  if (dtype.is_none()) return std::nullopt;
  if (is_torch_type(dtype)) return element_type(what, dtype);
  if (PyLong_Check(dtype.ptr()) && nb::isinstance<DType>(dtype)) return nb::cast<DType>(dtype);
  need_numpy();
  const bool is_class =
      PyType_Check(dtype.ptr()) &&
      PyType_IsSubtype(reinterpret_cast<PyTypeObject*>(dtype.ptr()), &PyArrayDescr_Type) != 0;
  const nb::object spelled = is_class ? attribute<"type">(dtype) : nb::borrow(dtype);
  PyArray_Descr* descriptor = nullptr;
  if (PyArray_DescrConverter(spelled.ptr(), &descriptor) == 0) throw nb::python_error();
  const nb::object owned = checked(descriptor);
  if (!PyArray_ISNBO(descriptor->byteorder)) {
    fail(Error::Kind::type, what, " selects a type and not a byte order, but it is ",
         str_of(owned));
  }
  return element_type(what, owned);
}

void check_cast(const char* what, DType from, DType to) {
  // NumPy counts unsigned integers as an earlier kind than signed ones.
  const auto rank = [](DType x) { return std::pair(kind_of(x), facts_of(x).is_signed); };
  if (rank(from) > rank(to)) {
    fail(Error::Kind::type, "cannot cast ", what, " from ", long_name(from), " to ", long_name(to),
         " with casting rule 'same_kind'");
  }
}

ResolvedTypes resolve(DType a, DType b, std::optional<DType> dtype, std::optional<DType> out_dtype,
                      Weighting weighting) {
  if (weighting.quantised && kind_of(a) == Kind::real) b = a;
  const auto widened = [](DType x, DType other) {
    return !is_fp8(x) ? x : other == DType::f16 ? other : DType::bf16;
  };
  const DType inputs = dtype ? *dtype : promote(widened(a, b), widened(b, a));
  if (dtype) {
    check_cast("A", a, inputs);
    check_cast("B", b, inputs);
    a = b = inputs;
  }
  if (out_dtype) check_cast("the product", inputs, *out_dtype);
  const auto needs_range = [&](DType x) {
    return is_fp8(x) || (weighting.scaled && size_of(x) == 1);
  };
  return {inputs, out_dtype.value_or(needs_range(a) || needs_range(b) ? promote(inputs, DType::f32)
                                                                      : inputs)};
}

void add_types(nb::module_& module) {
  nb::enum_<DType> types(module, "DType", nb::is_arithmetic());
  for (int i = 0; i < input_dtype_count; ++i) types.value(spellings[i].name, static_cast<DType>(i));
  module.def("short_name", [](DType type) { return name_of(type); });
  module.def("size_of", [](DType type) { return size_of(type); });
  module.def("is_exact", [](DType type) { return kind_of(type) <= Kind::integer; });
  module.def("is_complex", [](DType type) { return is_complex(type); });
  module.def("arithmetic_type", [](DType inputs, DType result) {
    return arithmetic_type(inputs, inputs, result, std::nullopt);
  });
  module.def("element_type", element_type);
  module.def("requested_type", requested_type, nb::arg(), nb::arg().none());
  module.def(
      "resolve",
      [](DType a, DType b, std::optional<DType> dtype, std::optional<DType> out_dtype,
         bool quantised) {
        const ResolvedTypes types = resolve(a, b, dtype, out_dtype, {.quantised = quantised});
        return nb::make_tuple(types.inputs, types.result);
      },
      nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg() = false);
}

}  // namespace matloom::python
