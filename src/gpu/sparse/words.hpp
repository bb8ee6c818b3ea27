// What one lane of a sparse kernel does with its word of B and of C.
#pragma once

#include "gpu/device/common.hpp"
#include "gpu/device/elements.hpp"
#include "gpu/device/store.hpp"
#include "gpu/sparse/strips.hpp"

namespace matloom::gpu::MATLOOM_TARGET {

/// Calls `visit(Pack<Element, Size>{})` for B's word.
template <class Visit>
auto with_word(const Strips& strips, Visit visit) {
  const auto sized = [&]<class Element>(Element) {
    constexpr int chunk = chunk_bytes / sizeof(Element);
    return strips.word == 1 ? visit(Pack<Element, 1>{}) : visit(Pack<Element, chunk>{});
  };
  if (strips.format == DType::f16) return sized(f16{});
  if (strips.format == DType::bf16) return sized(bf16{});
  return with_sum(strips.sum,
                  [&]<class Sum>(Sum) { return sized(typename WidestElement<Sum>::Type{}); });
}

/// The kernels never conjugate B. They sum conj(a) * b in place of a * conj(b), and `WordStore`
/// conjugates the sum.
template <class T>
MATLOOM_INLINE T oriented(T value, const DeviceProblem& p) {
  if constexpr (is_complex_sum<T>) {
    if (p.conjugate_a != p.conjugate_b) value.imag = -value.imag;
  }
  return value;
}

template <class T, class Element, int Size>
MATLOOM_INLINE void add_terms(Pack<T, Size>& sums, T a, const Pack<Element, Size>& b) {
#pragma unroll
  for (int i = 0; i < Size; ++i) sums.at[i] = add_term(a, Reader({}, false)(b.at[i]), sums.at[i]);
}

template <class T, int Size>
MATLOOM_INLINE Pack<T, Size> operator+(Pack<T, Size> x, const Pack<T, Size>& y) {
#pragma unroll
  for (int i = 0; i < Size; ++i) x.at[i] = x.at[i] + y.at[i];
  return x;
}

/// A sum of any number of terms, in two levels so that neither is a long chain.
template <class Sums>
class Tally {
 public:
  MATLOOM_INLINE void add(const Sums& term) {
    constexpr unsigned chain = 1024;
    recent_ = recent_ + term;
    if (++count_ % chain != 0) return;
    earlier_ = total();
    recent_ = {};
  }
  [[nodiscard]] MATLOOM_INLINE Sums total() const { return earlier_ + recent_; }

 private:
  Sums earlier_{};
  Sums recent_{};
  unsigned count_ = 0;
};

/// What to store for a word that is an aligned run of `Stored` at `c`, and starts at cell `first`.
template <class Stored, class T, int Size>
MATLOOM_INLINE Pack<Stored, Size> finish_word(const Store<T>& store, Cell first, Pack<T, Size> sums,
                                              const Stored* c) {
  store.template apply<Stored>(
      sums.at,
      [&](int i) {
        return Cell{first.row, first.col + i};
      },
      [&](auto& old, int) { unpack(*reinterpret_cast<const Pack<Stored, Size>*>(c), old); });
  // If halves were rounded in pairs here, the compiler would store the word in several pieces.
  Pack<Stored, Size> word;
#pragma unroll
  for (int i = 0; i < Size; ++i) word.at[i] = store.template round<Stored>(sums.at[i]);
  return word;
}

/// Stores a word in any C, an element at a time.
template <class T, int Size>
MATLOOM_OUTLINE void store_elements(const DeviceProblem& p, Store<T> store, void* c, Index at,
                                    Cell cell, Pack<T, Size> sums) {
#pragma unroll 1
  for (const Index end = min(cell.col + Size, p.n); cell.col < end;
       ++cell.col, at += p.c.strides.col) {
    store.write(c, at, cell, sums.at[0]);
    // Registers cannot be indexed by a variable, so the sums move down instead.
#pragma unroll
    for (int i = 1; i < Size; ++i) sums.at[i - 1] = sums.at[i];
  }
}

/// Stores words of one matrix of C. `strips` must be a parameter marked `MATLOOM_IN_PLACE`.
template <class Element, int Size, class T = SumOf<Element>>
class WordStore : public Store<T> {
 public:
  using Sums = Pack<T, Size>;

  MATLOOM_DEVICE WordStore(const Strips& strips, const Operands& operands, Index item)
      : Store<T>(strips.problem.c, operands.factors, strips.problem.k != 0),
        strips_(strips),
        c_(operands.c),
        item_(item) {}

  /// `word` is below `Strips::words`.
  MATLOOM_INLINE void put(Index row, Index word, Sums sums) const {
    const DeviceProblem& p = strips_.problem;
    if constexpr (is_complex_sum<T>) {
#pragma unroll
      for (T& sum : sums.at) sum.imag = p.conjugate_b ? 0 - sum.imag : sum.imag;
    }
    const Cell first{row, word * Size};
    const Index at = item_ + row * p.c.strides.row + first.col * p.c.strides.col;
    if (!strips_.plain_c) return store_elements<T>(p, *this, c_, at, first, sums);
    if (sizeof(Element) < sizeof(T) && p.c.type == DType::f32) return put_as<T>(at, first, sums);
    put_as<Element>(at, first, sums);
  }

 private:
  template <class Stored>
  MATLOOM_INLINE void put_as(Index at, Cell first, const Sums& sums) const {
    Stored* const to = static_cast<Stored*>(c_) + at;
    *reinterpret_cast<Pack<Stored, Size>*>(to) = finish_word(*this, first, sums, to);
  }

  const Strips& strips_;
  void* c_;
  Index item_;
};

}  // namespace matloom::gpu::MATLOOM_TARGET
