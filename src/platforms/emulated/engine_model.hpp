// The arithmetic of the emulated matrix engine. Like a real one it multiplies exactly. It adds in
// rising K, and rounds after each term.
#pragma once

#include <cstdint>

#include "gpu/gpu.hpp"

namespace matloom::gpu::emulated {

/// `sums[i][j] += a[k][i] * b[k][j]` for each `k` below `depth`. `Sum` is float, double or
/// `std::uint32_t`.
template <class Sum>
void multiply_square(Sum (*sums)[engine_side], const Sum (*a)[engine_side],
                     const Sum (*b)[engine_side], int depth);

}  // namespace matloom::gpu::emulated
