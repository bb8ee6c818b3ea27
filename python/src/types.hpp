// Element types as Python names them, and NumPy's rules for promoting and casting them.
#pragma once

#include <optional>
#include <string_view>

#include "core/dtype.hpp"
#include "numpy_api.hpp"

namespace matloom::python {

/// The name that NumPy and PyTorch share, such as "float32".
const char* long_name(DType type);
std::optional<DType> type_named(std::string_view name);

/// Nothing if matloom does not multiply the type.
std::optional<DType> numpy_type(PyArray_Descr* descriptor);
nb::object numpy_descriptor(DType type);

/// The type behind a NumPy or PyTorch dtype object. `what` names the argument in a refusal.
DType element_type(const char* what, nb::handle dtype);

/// The type that a `dtype=` or `out_dtype=` argument names. Nothing for None.
std::optional<DType> requested_type(const char* what, nb::handle dtype);

/// Refuses a cast that NumPy's `same_kind` rule does not allow.
void check_cast(const char* what, DType from, DType to);

struct ResolvedTypes {
  DType inputs;  ///< in which A and B are read
  DType result;
};
struct Weighting {
  bool quantised = false;  ///< B is, and then follows a floating-point A
  bool scaled = false;     ///< either operand is
};
ResolvedTypes resolve(DType a, DType b, std::optional<DType> dtype, std::optional<DType> out_dtype,
                      Weighting weighting = {});

void add_types(nb::module_& module);

}  // namespace matloom::python
