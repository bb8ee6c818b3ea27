// The one store on GPUs. Every kernel's sums become elements of C in `Store::apply`, and then in
// `Store::round` or `Store::write`. Kernels differ only in how they move those elements to and from
// memory.
#pragma once

#include "gpu/device/elements.hpp"
#include "gpu/epilogue.hpp"

namespace matloom::gpu::MATLOOM_TARGET {

/// An element's place in its matrix of C, with rows and columns as the kernel's `Result` has them.
struct Cell {
  Index row;
  Index col;
};

/// Applies the epilogue to sums of type `T`.
template <class T>
class Store {
 public:
  /// `has_terms` is false if K is 0.
  MATLOOM_DEVICE Store(const Result& result, const Factors& factors, bool has_terms)
      : alpha_(has_terms ? read(factors.alpha, result.arithmetic) : T{}),
        beta_(read(factors.beta, result.arithmetic)),
        type_(result.type) {
    // Without terms the sum is +0. An alpha of -0 makes that -0, and adding -0 to beta * C changes
    // nothing, not even the sign of a zero.
    if constexpr (std::is_floating_point_v<T>) {
      if (!reads_inputs()) alpha_ = reads_c() ? -T{} : T{};
    }
  }

  /// For the kernels of a plain product, in which the compiler then drops the rest of the store.
  /// The epilogue must be the identity, or only scale by an alpha that the host knows.
  static MATLOOM_INLINE Store identity() {
    constexpr Factor one{1, 0, 1};
    return Store(known(one));
  }
  static MATLOOM_INLINE Store scaling(const Factors& factors) {
    return Store(known(factors.alpha));
  }

  /// Whether A and B count. If they do not, the kernel must leave the sums at zero.
  [[nodiscard]] MATLOOM_DEVICE bool reads_inputs() const { return !is_zero(alpha_); }
  [[nodiscard]] MATLOOM_DEVICE bool reads_c() const { return !is_zero(beta_); }

  /// The first step of `apply`, for a kernel that takes no beta and has read the inputs regardless.
  [[nodiscard]] MATLOOM_INLINE T times_alpha(T sum) const {
    return reads_inputs() ? alpha_ * sum : T{};
  }

  /// Turns sums into the values that C is to get, which are yet to be rounded.
  ///
  /// `cell_of(i)` says where sum `i` belongs, for any step that depends on the row or the column.
  /// That may be past an edge of C, for a sum that the kernel does not store. If C is needed,
  /// `load_c(old, first)` fills `old` with its elements for the `Batch` sums from `first` on.
  template <class Stored, int Batch = 0, int Count, class CellOf, class LoadC>
  MATLOOM_INLINE void apply(T (&sums)[Count], [[maybe_unused]] CellOf cell_of, LoadC load_c) const {
    constexpr int batch = Batch != 0 ? Batch : Count;
#pragma unroll
    for (T& sum : sums) sum = alpha_ * sum;
    if (!reads_c()) return;
    const Reader read_c(type_, false);
#pragma unroll
    for (int first = 0; first < Count; first += batch) {
      Stored old[batch] = {};
      load_c(old, first);
#pragma unroll
      for (int i = 0; i < batch; ++i) {
        sums[first + i] = multiply_add(beta_, read_c(old[i]), sums[first + i]);
      }
    }
  }

  /// Rounds or wraps a value to C's type, which is `Stored` but for its sign.
  template <class Stored>
  [[nodiscard]] MATLOOM_INLINE Stored round(T value) const {
    if constexpr (is_complex_sum<T>) {
      return {value.real, value.imag};
    } else if constexpr (std::is_class_v<Stored>) {
      return narrow<Stored>(value);
    } else if constexpr (sizeof(Stored) == 1) {
      return static_cast<Stored>(min(value, type_ == DType::boolean ? 1 : ~0U));
    } else {
      return static_cast<Stored>(value);
    }
  }

  /// The same for `Count` neighbours.
  template <class Stored, int Count>
  [[nodiscard]] MATLOOM_INLINE Pack<Stored, Count> round(const T* values) const {
    if constexpr (std::is_class_v<Stored> && sizeof(Stored) == 2 && Count > 1) {
      Pack<std::uint32_t, Count / 2> pairs;
#pragma unroll
      for (int i = 0; i < Count / 2; ++i) {
        pairs.at[i] = narrow_pair<Stored>(values[2 * i], values[2 * i + 1]);
      }
      return detail::bit_cast<Pack<Stored, Count>>(pairs);
    } else {
      Pack<Stored, Count> elements;
#pragma unroll
      for (int i = 0; i < Count; ++i) elements.at[i] = round<Stored>(values[i]);
      return elements;
    }
  }

  /// Applies the epilogue to one sum, rounds it and stores it at element `at` of a `c` of any type.
  /// That takes a branch on the type, so it is for a loop that is not unrolled, or where a thread
  /// has few sums.
  MATLOOM_DEVICE void write(void* c, Index at, Cell cell, T sum) const {
    T value[] = {sum};
    apply<T>(
        value, [&](int) { return cell; },
        [&](T(&old)[1], int) { old[0] = load_as<T>(type_, c, at); });
    store_as(type_, c, at, value[0]);
  }

  /// The same for a cell of the matrix that starts at element `matrix`, with regard to the
  /// diagonal: a cell on its wrong side is skipped, and a mirror image is written too.
  MATLOOM_DEVICE void put(const Result& result, void* c, Index matrix, Cell cell, T sum) const {
    const auto [i, j] = cell;
    if (result.side * (j - i) < 0) return;
    const int images = result.mirror != Symmetry::none && i != j ? 2 : 1;
#pragma unroll 1
    for (int image = 0; image < images; ++image, cell = {j, i}) {
      if constexpr (is_complex_sum<T>) {
        if (result.mirror == Symmetry::hermitian && i == j) sum.imag = 0;
        // Unlike a negation, this leaves the +0 that summing the other triangle would give.
        if (result.mirror == Symmetry::hermitian && image == 1) sum.imag = 0 - sum.imag;
      }
      write(c, matrix + cell.row * result.strides.row + cell.col * result.strides.col, cell, sum);
    }
  }

 private:
  MATLOOM_DEVICE explicit Store(T alpha) requires(!std::is_integral_v<T>)
      : alpha_(alpha), beta_{}, type_(DType::f32) {}

  static MATLOOM_INLINE T known(const Factor& factor) {
    if constexpr (is_complex_sum<T>) {
      using Part = decltype(T::real);
      return {factor.real.as<Part>(), factor.imag.as<Part>()};
    } else if constexpr (std::is_integral_v<T>) {
      return static_cast<T>(factor.whole);
    } else {
      return factor.real.as<T>();
    }
  }

  static MATLOOM_DEVICE T read(const Factor& factor, DType arithmetic) {
    return factor.pointer != nullptr ? load_as<T>(arithmetic, factor.pointer, 0) : known(factor);
  }

  T alpha_;
  T beta_;
  DType type_;
};

/// The store of a kernel that is given a `DeviceProblem`, together with its C.
template <class T>
class ProblemStore : public Store<T> {
 public:
  MATLOOM_DEVICE ProblemStore(const DeviceProblem& problem, const Operands& operands)
      : Store<T>(problem.c, operands.factors, problem.k != 0), result_(problem.c), c_(operands.c) {}

  MATLOOM_DEVICE void write(Index at, Cell cell, T sum) const {
    Store<T>::write(c_, at, cell, sum);
  }
  MATLOOM_DEVICE void put(Index matrix, Cell cell, T sum) const {
    Store<T>::put(result_, c_, matrix, cell, sum);
  }

 private:
  const Result& result_;
  void* c_;
};

}  // namespace matloom::gpu::MATLOOM_TARGET
