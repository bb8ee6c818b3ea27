// The arithmetic of the kernels that use no tensor cores. Each element of C is one `Chain` from
// zero in rising K, so they all give the same bits.
#pragma once

#include "cuda/kernels/numbers.cuh"

namespace matloom::cuda {

template <class T>
struct Chain {
  T sum;

  __device__ void add(T a, T b) { sum = multiply_add(a, b, sum); }
  [[nodiscard]] __device__ T total() const { return sum; }
};

/// The two kinds of imaginary terms are summed apart. Exchanging A and B then changes no bit, and
/// conjugating both only changes a sign.
template <class T>
struct Chain<Complex<T>> {
  T real;
  T imag[2];

  __device__ void add(Complex<T> a, Complex<T> b) {
    real = multiply_add(-a.imag, b.imag, multiply_add(a.real, b.real, real));
    imag[0] = multiply_add(a.real, b.imag, imag[0]);
    imag[1] = multiply_add(a.imag, b.real, imag[1]);
  }
  [[nodiscard]] __device__ Complex<T> total() const { return {real, imag[0] + imag[1]}; }
};

template <class T, int Rows, int Cols>
__device__ __forceinline__ void add_outer_product(Chain<T> (&chains)[Rows][Cols],
                                                  const T (&a)[Rows], const T (&b)[Cols]) {
#pragma unroll
  for (int i = 0; i < Rows; ++i) {
#pragma unroll
    for (int j = 0; j < Cols; ++j) chains[i][j].add(a[i], b[j]);
  }
}

}  // namespace matloom::cuda
