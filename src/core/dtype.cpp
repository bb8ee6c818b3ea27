#include "core/dtype.hpp"

#include "core/fail.hpp"

namespace matloom {

void check_kind(const char* what, DType from, DType to) {
  if (kind_of(from) > kind_of(to)) {
    fail(Error::Kind::type, "cannot cast ", what, " from ", from, " to ", to);
  }
}

DType arithmetic_type(DType a, DType b, DType c, std::optional<DType> cast) {
  if (cast) {
    if (is_fp8(*cast)) fail(Error::Kind::type, "dtype cannot be ", *cast, ": fp8 is only read");
    if (static_cast<int>(*cast) >= dtype_count) fail(Error::Kind::type, "dtype is not a DType");
    check_kind("A", a, *cast);
    check_kind("B", b, *cast);
    a = b = *cast;
  }
  check_kind("the product to C's type,", kind_of(a) >= kind_of(b) ? a : b, c);
  if (kind_of(c) <= Kind::integer) return c;
  const bool single = holds(DType::c64, a) && holds(DType::c64, b) && holds(DType::c64, c);
  if (is_complex(c)) return single ? DType::c64 : DType::c128;
  return single ? DType::f32 : DType::f64;
}

}  // namespace matloom
