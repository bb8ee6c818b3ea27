// From sums to C. Every kernel scales in the same way, so routes differ only in how they sum.
#pragma once

#include "gpu/arguments.hpp"
#include "gpu/device/numbers.hpp"

namespace matloom::cuda {

/// alpha and beta, and what they leave to be read.
template <class T>
class Scaling {
 public:
  __device__ Scaling(const Operands& operands, DType arithmetic, bool has_terms)
      : alpha_(has_terms ? read(operands.alpha, arithmetic) : T{}),
        beta_(read(operands.beta, arithmetic)) {
    // An empty sum times -0 adds nothing to beta * C, not even to the sign of a zero.
    if constexpr (std::is_floating_point_v<T>) {
      if (!reads_inputs()) alpha_ = reads_c() ? -T{} : T{};
    }
  }

  /// If not, the sums must be left at zero.
  [[nodiscard]] __device__ bool reads_inputs() const { return !is_zero(alpha_); }
  [[nodiscard]] __device__ bool reads_c() const { return !is_zero(beta_); }

  [[nodiscard]] __device__ T scale(T sum) const { return alpha_ * sum; }
  /// Only if `reads_c()`.
  [[nodiscard]] __device__ T add(T c, T scaled) const { return multiply_add(beta_, c, scaled); }

 private:
  static __device__ T read(const Factor& factor, DType arithmetic) {
    if (factor.pointer != nullptr) return load_as<T>(arithmetic, factor.pointer, 0);
    if constexpr (is_complex_sum<T>) {
      using Part = decltype(T::real);
      return {static_cast<Part>(factor.real), static_cast<Part>(factor.imag)};
    } else if constexpr (std::is_integral_v<T>) {
      return static_cast<T>(factor.whole);
    } else {
      return static_cast<T>(factor.real);
    }
  }

  T alpha_;
  T beta_;
};

/// Stores single sums in any `Result`. It branches on C's type, so it belongs in a loop that is not
/// unrolled, or where a thread has few sums.
template <class T>
class Store : public Scaling<T> {
 public:
  __device__ Store(const Product& product, const Operands& operands)
      : Scaling<T>(operands, product.c.arithmetic, product.k != 0),
        result_(product.c),
        c_(operands.c) {}

  /// For element (i, j) of the matrix that starts at element `item`. Skips it if it is on the wrong
  /// side of the diagonal.
  __device__ void put(Index item, Index i, Index j, T sum) const {
    if (result_.side * (j - i) < 0) return;
    const auto [row, col] = result_.strides;
    const int places = result_.mirror != Symmetry::none && i != j ? 2 : 1;
#pragma unroll 1
    for (int place = 0; place < places; ++place) {
      if constexpr (is_complex_sum<T>) {
        if (result_.mirror == Symmetry::hermitian && i == j) sum.imag = 0;
        // Unlike a negation, this leaves the +0 that summing the other triangle would give.
        if (result_.mirror == Symmetry::hermitian && place == 1) sum.imag = 0 - sum.imag;
      }
      write(item + (place == 0 ? i * row + j * col : j * row + i * col), sum);
    }
  }

  /// For the element at `at`, without regard to the diagonal.
  __device__ void write(Index at, T sum) const {
    T value = this->scale(sum);
    if (this->reads_c()) value = this->add(load_as<T>(result_.type, c_, at), value);
    store_as(result_.type, c_, at, value);
  }

 private:
  const Result& result_;
  void* c_;
};

}  // namespace matloom::cuda
