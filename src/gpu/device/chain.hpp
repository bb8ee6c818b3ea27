// The arithmetic of the kernels that use no matrix engine. Each element of C is one `Chain` from
// zero in rising K, so they all give the same bits. In f32 and c64 a new chain starts after every
// `longest_chain` steps, and `Carry` adds them up.
#pragma once

#include "gpu/device/numbers.hpp"

namespace matloom::gpu::MATLOOM_TARGET {

template <class T>
struct Chain {
  T sum;

  MATLOOM_DEVICE void add(T a, T b) { sum = multiply_add(a, b, sum); }
  [[nodiscard]] MATLOOM_DEVICE T total() const { return sum; }
};

/// The two kinds of imaginary terms are summed apart. Exchanging A and B then changes no bit, and
/// conjugating both only changes a sign.
template <class T>
struct Chain<Complex<T>> {
  T real;
  T imag[2];

  MATLOOM_DEVICE void add(Complex<T> a, Complex<T> b) {
    real = multiply_add(-a.imag, b.imag, multiply_add(a.real, b.real, real));
    imag[0] = multiply_add(a.real, b.imag, imag[0]);
    imag[1] = multiply_add(a.imag, b.real, imag[1]);
  }
  [[nodiscard]] MATLOOM_DEVICE Complex<T> total() const { return {real, imag[0] + imag[1]}; }
};

template <class T>
inline constexpr bool has_short_chains =
    std::is_same_v<T, float> || std::is_same_v<T, Complex<float>>;

/// The sum of a thread's finished chains, in f64 if there is that. It is seldom used, and so is
/// kept in memory, where it costs no registers.
template <class T, int Rows, int Cols>
class Carry {
  static constexpr int floats = Rows * Cols * sizeof(Chain<T>) / sizeof(float);

 public:
  /// Adds the chains to it and starts them anew.
  MATLOOM_INLINE void take(Chain<T> (&chains)[Rows][Cols], bool first) {
    if (first) {
#pragma unroll 1
      for (Widest& sum : sums_) sum = -Widest{};
    }
    each(chains, [](float& chain, volatile Widest& sum) {
      sum = sum + chain;
      chain = 0;
    });
  }

  /// Adds it to the last chains, which then hold the whole sums. `take` must have been called.
  MATLOOM_INLINE void finish(Chain<T> (&chains)[Rows][Cols]) {
    each(chains,
         [](float& chain, volatile Widest& sum) { chain = static_cast<float>(sum + chain); });
  }

 private:
  template <class Visit>
  MATLOOM_INLINE void each(Chain<T> (&chains)[Rows][Cols], Visit visit) {
#pragma unroll
    for (int i = 0; i < Rows * Cols; ++i) {
      Chain<T>& chain = chains[i / Cols][i % Cols];
      if constexpr (std::is_same_v<T, float>) {
        visit(chain.sum, sums_[i]);
      } else {
        visit(chain.real, sums_[3 * i]);
        visit(chain.imag[0], sums_[3 * i + 1]);
        visit(chain.imag[1], sums_[3 * i + 2]);
      }
    }
  }

  Widest sums_[floats];
};

template <class T, int Rows, int Cols>
MATLOOM_INLINE void add_outer_product(Chain<T> (&chains)[Rows][Cols], const T (&a)[Rows],
                                      const T (&b)[Cols]) {
#pragma unroll
  for (int i = 0; i < Rows; ++i) {
#pragma unroll
    for (int j = 0; j < Cols; ++j) chains[i][j].add(a[i], b[j]);
  }
}

}  // namespace matloom::gpu::MATLOOM_TARGET
