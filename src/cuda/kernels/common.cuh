// What the kernels share: finding a block's work, and the arithmetic. Each element of C is one
// chain of `multiply_add` from zero in rising K, then `Scaling`, so all kernels give the same bits.
#pragma once

#include "cuda/arguments.hpp"

namespace matloom::cuda {

/// Takes the lowest digit off a piece's number.
__device__ __forceinline__ Index take_digit(Index& number, Index extent) {
  const auto rest =
      static_cast<Index>(static_cast<std::uint64_t>(number) / static_cast<std::uint64_t>(extent));
  const Index digit = number - rest * extent;
  number = rest;
  return digit;
}

/// Where piece `number` of the axes from `first_axis` on starts. Calls `seen(axis, digit)` for
/// each.
template <class Seen>
__device__ __forceinline__ BatchOffset locate(const Walk& walk, int first_axis, Index number,
                                              Seen seen) {
  BatchOffset offset;
#pragma unroll 1
  for (int i = first_axis; i < walk.rank; ++i) {
    const BatchAxis& axis = walk.axes[i];
    const Index digit = i + 1 == walk.rank ? number : take_digit(number, axis.extent);
    seen(i, digit);
    offset.a += digit * axis.a;
    offset.b += digit * axis.b;
    offset.c += digit * axis.c;
  }
  return offset;
}

__device__ __forceinline__ BatchOffset locate(const Walk& walk, int first_axis, Index number) {
  return locate(walk, first_axis, number, [](int, Index) {});
}

__device__ __forceinline__ float multiply_add(float x, float y, float z) { return fmaf(x, y, z); }
__device__ __forceinline__ double multiply_add(double x, double y, double z) {
  return fma(x, y, z);
}

template <class T, int Rows, int Cols>
__device__ __forceinline__ void add_outer_product(T (&sums)[Rows][Cols], const T (&a)[Rows],
                                                  const T (&b)[Cols]) {
#pragma unroll
  for (int i = 0; i < Rows; ++i) {
#pragma unroll
    for (int j = 0; j < Cols; ++j) sums[i][j] = multiply_add(a[i], b[j], sums[i][j]);
  }
}

/// alpha and beta, and what they leave to be read.
template <class T>
class Scaling {
 public:
  __device__ Scaling(const Operands& operands, bool has_terms)
      : alpha_(has_terms ? read(operands.alpha) : T{}), beta_(read(operands.beta)) {
    // An empty sum times -0 adds nothing to beta * C, not even to the sign of a zero.
    if (!reads_inputs()) alpha_ = reads_c() ? -T{} : T{};
  }

  [[nodiscard]] __device__ bool reads_inputs() const { return alpha_ != T{}; }
  [[nodiscard]] __device__ bool reads_c() const { return beta_ != T{}; }

  [[nodiscard]] __device__ T scale(T sum) const { return alpha_ * sum; }
  /// Only if `reads_c()`.
  [[nodiscard]] __device__ T add(T c, T scaled) const { return multiply_add(beta_, c, scaled); }

 private:
  static __device__ T read(const Factor& factor) {
    return factor.pointer != nullptr ? *static_cast<const T*>(factor.pointer)
                                     : static_cast<T>(factor.value);
  }

  T alpha_;
  T beta_;
};

}  // namespace matloom::cuda
