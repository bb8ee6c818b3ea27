#include "selftest/number.hpp"

#include <array>
#include <cstring>

namespace matloom::test {

Number load(DType type, const std::byte* from) {
  if (type == DType::boolean) return std::to_integer<int>(*from);
  return visit_dtype(type, [&]<class T>(std::type_identity<T>) -> Number {
    T x;
    std::memcpy(&x, from, sizeof x);
    if constexpr (std::is_integral_v<T>) {
      return std::conditional_t<std::is_signed_v<T>, std::int64_t, std::uint64_t>{x};
    } else if constexpr (is_complex(dtype_of<T>)) {
      return std::complex<double>(x);
    } else {
      return static_cast<double>(x);
    }
  });
}

// Inlined into `convert`, GCC 12 drops the rounding of a complex number to single precision.
[[gnu::noinline]] void store(DType type, std::byte* to, const Number& number) {
  visit_dtype(type, [&]<class T>(std::type_identity<T>) {
    T x;
    if constexpr (std::is_integral_v<T>) {
      x = static_cast<T>(number.whole);
    } else if constexpr (is_complex(dtype_of<T>)) {
      x = T(number.value);
    } else if constexpr (std::is_same_v<T, double>) {
      x = number.value.real();
    } else {
      x = T(static_cast<float>(number.value.real()));
    }
    std::memcpy(to, &x, sizeof x);
  });
}

Number convert(DType type, const Number& number) {
  std::array<std::byte, size_of(DType::c128)> element{};
  store(type, element.data(), number);
  return load(type, element.data());
}

}  // namespace matloom::test
