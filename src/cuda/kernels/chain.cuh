// The arithmetic of the kernels that use no tensor cores. Each element of C is one chain of
// `multiply_add` from zero in rising K, so they all give the same bits.
#pragma once

#include "cuda/kernels/numbers.cuh"

namespace matloom::cuda {

template <class T, int Rows, int Cols>
__device__ __forceinline__ void add_outer_product(T (&sums)[Rows][Cols], const T (&a)[Rows],
                                                  const T (&b)[Cols]) {
#pragma unroll
  for (int i = 0; i < Rows; ++i) {
#pragma unroll
    for (int j = 0; j < Cols; ++j) sums[i][j] = multiply_add(a[i], b[j], sums[i][j]);
  }
}

}  // namespace matloom::cuda
