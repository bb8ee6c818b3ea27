#include "platforms/emulated/engine_model.hpp"

#include <algorithm>
#include <cmath>
#include <type_traits>

namespace matloom::gpu::emulated {

template <class Sum>
void multiply_square(Sum (*sums)[engine_side], const Sum (*a)[engine_side],
                     const Sum (*b)[engine_side], int depth) {
  for (int i = 0; i < engine_side; ++i) {
    Sum row[engine_side];
    std::copy_n(sums[i], engine_side, row);
    for (int k = 0; k < depth; ++k) {
      for (int j = 0; j < engine_side; ++j) {
        if constexpr (std::is_integral_v<Sum>) {
          row[j] += a[k][i] * b[k][j];
        } else {
          row[j] = std::fma(a[k][i], b[k][j], row[j]);
        }
      }
    }
    std::copy_n(row, engine_side, sums[i]);
  }
}

template <class Sum>
using Rows = Sum (*)[engine_side];
template void multiply_square(Rows<float>, Rows<const float>, Rows<const float>, int);
template void multiply_square(Rows<double>, Rows<const double>, Rows<const double>, int);
template void multiply_square(Rows<std::uint32_t>, Rows<const std::uint32_t>,
                              Rows<const std::uint32_t>, int);

}  // namespace matloom::gpu::emulated
