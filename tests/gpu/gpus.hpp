// Real cards, as the planners see them.
#pragma once

#include "platforms/cuda/hopper/plan_route.hpp"

namespace matloom::gpu {

inline constexpr Gpu turing{.multiprocessors = 40, .lanes = 32};
inline constexpr Gpu a100{108, 32, 163 * 1024, true, true};
/// Ampere or Ada, with slow f64.
inline constexpr Gpu desktop{84, 32, 99 * 1024, true};
inline const Gpu h100{132, 32, 227 * 1024, true, true, &cuda::hopper_route()};

}  // namespace matloom::gpu
