// Index arithmetic shared by every layer.
#pragma once

#include <bit>
#include <cstdint>

namespace matloom {

using Index = std::int64_t;

/// For `x >= 0` and `y > 0`. Divisions take most of the time of planning a small product, so the
/// common cases avoid the division instruction.
constexpr Index ceil_div(Index x, Index y) {
  const auto divisor = static_cast<std::uint64_t>(y);
  if ((divisor & (divisor - 1)) == 0) return (x + y - 1) >> std::countr_zero(divisor);
  return x <= y ? Index{x > 0} : (x + y - 1) / y;
}
constexpr Index round_up(Index x, Index step) { return ceil_div(x, step) * step; }
constexpr Index round_down(Index x, Index step) { return x / step * step; }

}  // namespace matloom
