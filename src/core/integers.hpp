// Index arithmetic shared by every layer.
#pragma once

#include <cstdint>

namespace matloom {

using Index = std::int64_t;

constexpr Index ceil_div(Index x, Index y) { return (x + y - 1) / y; }
constexpr Index round_up(Index x, Index step) { return ceil_div(x, step) * step; }
constexpr Index round_down(Index x, Index step) { return x / step * step; }

}  // namespace matloom
