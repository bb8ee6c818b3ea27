// A `std::int64_t` that can be brace-initialised from any integer. For a plain one that is a
// narrowing error when the value is a `size_t`, which is what containers and most programs count
// in.
#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>

namespace matloom::detail {

class AnyInteger {
 public:
  AnyInteger() = default;

  /// From 2^63 up the value turns negative, which no call takes as a size.
  template <std::convertible_to<std::int64_t> Integer>
  requires(!std::is_floating_point_v<Integer>) constexpr AnyInteger(const Integer& value)
      : value_(static_cast<std::int64_t>(value)) {}

  constexpr operator std::int64_t&() { return value_; }
  constexpr operator const std::int64_t&() const { return value_; }

 private:
  std::int64_t value_;
};

}  // namespace matloom::detail
