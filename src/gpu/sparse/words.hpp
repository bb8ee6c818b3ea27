// What one lane of a sparse kernel does with its word of B and of C.
#pragma once

#include "gpu/device/common.hpp"
#include "gpu/device/elements.hpp"
#include "gpu/device/store.hpp"
#include "gpu/sparse/strips.hpp"

namespace matloom::cuda {

template <class T, int Size>
struct alignas(Size * sizeof(T) < chunk_bytes ? Size * sizeof(T) : chunk_bytes) Word {
  T at[Size];
};

/// Calls `visit(Word<Element, Size>{})` for B's word.
template <class Visit>
auto with_word(const Strips& strips, Visit visit) {
  const auto sized = [&]<class Element>(Element) {
    constexpr int chunk = chunk_bytes / sizeof(Element);
    return strips.word == 1 ? visit(Word<Element, 1>{}) : visit(Word<Element, chunk>{});
  };
  if (strips.format == DType::f16) return sized(f16{});
  if (strips.format == DType::bf16) return sized(bf16{});
  return with_sum(strips.sum,
                  [&]<class Sum>(Sum) { return sized(typename WidestElement<Sum>::Type{}); });
}

/// The unsigned type that one access of so many bytes moves.
template <int Bytes>
using Raw = std::conditional_t<
    Bytes == 16, uint4,
    std::conditional_t<Bytes == 8, uint2,
                       std::conditional_t<Bytes == 4, unsigned, unsigned short>>>;

/// A word that no thread of this kernel writes. Not for what the kernel ahead wrote, unless that
/// kernel was waited for before this one's first read of it.
template <class T>
__device__ __forceinline__ T load_constant(const T* from) {
  return detail::bit_cast<T>(__ldg(reinterpret_cast<const Raw<sizeof(T)>*>(from)));
}

/// The kernels never conjugate B. They sum conj(a) * b in place of a * conj(b), and `WordStore`
/// conjugates the sum.
template <class T>
__device__ __forceinline__ T oriented(T value, const Product& p) {
  if constexpr (is_complex_sum<T>) {
    if (p.conjugate_a != p.conjugate_b) value.imag = -value.imag;
  }
  return value;
}

template <class T, class Element, int Size>
__device__ __forceinline__ void add_term(Word<T, Size>& sums, T a, const Word<Element, Size>& b) {
#pragma unroll
  for (int i = 0; i < Size; ++i) {
    T& sum = sums.at[i];
    if constexpr (is_complex_sum<T>) {
      sum = {multiply_add(-a.imag, b.at[i].imag, multiply_add(a.real, b.at[i].real, sum.real)),
             multiply_add(a.imag, b.at[i].real, multiply_add(a.real, b.at[i].imag, sum.imag))};
    } else {
      sum = multiply_add(a, widen(b.at[i]), sum);
    }
  }
}

template <class T, int Size>
__device__ __forceinline__ Word<T, Size> operator+(Word<T, Size> x, const Word<T, Size>& y) {
#pragma unroll
  for (int i = 0; i < Size; ++i) x.at[i] = x.at[i] + y.at[i];
  return x;
}

/// A sum of any number of terms, in two levels so that neither is a long chain.
template <class Sums>
class Tally {
 public:
  __device__ __forceinline__ void add(const Sums& term) {
    constexpr unsigned chain = 1024;
    recent_ = recent_ + term;
    if (++count_ % chain != 0) return;
    earlier_ = total();
    recent_ = {};
  }
  [[nodiscard]] __device__ __forceinline__ Sums total() const { return earlier_ + recent_; }

 private:
  Sums earlier_{};
  Sums recent_{};
  unsigned count_ = 0;
};

/// Applies a shuffle such as `[](unsigned x) { return __shfl_xor_sync(~0U, x, 4); }` to all of `x`.
template <class T, class Shuffle>
__device__ __forceinline__ T shuffled(const T& x, Shuffle shuffle) {
  auto parts = detail::bit_cast<Word<unsigned, sizeof(T) / 4>>(x);
#pragma unroll
  for (unsigned& part : parts.at) part = shuffle(part);
  return detail::bit_cast<T>(parts);
}

template <class T, int Size>
__device__ __noinline__ void store_elements(const Product& p, Scaling<T> scaling, void* c, Index at,
                                            Index col, Word<T, Size> sums) {
  // Shifted down, since an index that is not a constant would put the sums in memory.
#pragma unroll 1
  for (const Index end = min(col + Size, p.n); col < end; ++col, at += p.c.strides.col) {
    T value = scaling.scale(sums.at[0]);
    if (scaling.reads_c()) value = scaling.add(load_as<T>(p.c.type, c, at), value);
    store_as(p.c.type, c, at, value);
#pragma unroll
    for (int i = 1; i < Size; ++i) sums.at[i - 1] = sums.at[i];
  }
}

/// Scales and stores words of one matrix of C. `strips` must be a `__grid_constant__`.
template <class Element, int Size, class T = SumOf<Element>>
class WordStore : public Scaling<T> {
 public:
  using Sums = Word<T, Size>;

  __device__ WordStore(const Strips& strips, const Operands& operands, Index item)
      : Scaling<T>(operands, strips.product.c.arithmetic, strips.product.k != 0),
        strips_(strips),
        c_(operands.c),
        item_(item) {}

  /// `word` is below `Strips::words`.
  __device__ __forceinline__ void put(Index row, Index word, Sums sums) const {
    const Product& p = strips_.product;
    if constexpr (is_complex_sum<T>) {
#pragma unroll
      for (T& sum : sums.at) sum.imag = p.conjugate_b ? 0 - sum.imag : sum.imag;
    }
    const Index at = item_ + row * p.c.strides.row + word * Size * p.c.strides.col;
    if (!strips_.plain_c) return store_elements(p, *this, c_, at, word * Size, sums);
    if (sizeof(Element) < sizeof(T) && p.c.type == DType::f32) return put_as<T>(at, sums);
    put_as<Element>(at, sums);
  }

 private:
  template <class Stored>
  __device__ __forceinline__ void put_as(Index at, const Sums& sums) const {
    auto* const to = reinterpret_cast<Word<Stored, Size>*>(static_cast<Stored*>(c_) + at);
    const DType type = strips_.product.c.type;
    Word<Stored, Size> word;
    if (this->reads_c()) {
      word = *to;
#pragma unroll
      for (int i = 0; i < Size; ++i) {
        const T old = Reader(type, false)(word.at[i]);
        word.at[i] = element_of<Stored>(type, this->add(old, this->scale(sums.at[i])));
      }
    } else {
#pragma unroll
      for (int i = 0; i < Size; ++i) word.at[i] = element_of<Stored>(type, this->scale(sums.at[i]));
    }
    *to = word;
  }

  const Strips& strips_;
  void* c_;
  Index item_;
};

}  // namespace matloom::cuda
