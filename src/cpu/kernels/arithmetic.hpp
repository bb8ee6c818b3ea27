// What a multiply-add means in each compute format. Every kernel is a template over one of these.
//
// `Simd` is an instruction set's traits at one vector width (see isa/simd_generic.hpp). A policy
// gives the vector `V`, the `Left` form of A's words, the running `Sum`, and:
//   broadcast(a)   one word of A for every lane      left(v)      a vector of A's words
//   mad(l, v, s)   one step of the sum               Finish       turns a `Sum` into a `V`
//   scale(v, x)    times alpha or beta               add(v, w)
#pragma once

#include <type_traits>

#include "cpu/kernels/vector.hpp"

namespace matloom::cpu {
namespace {

/// Floats, and integers as unsigned so that they wrap.
template <class SimdTraits, class T>
struct Plain {
  using Simd = SimdTraits;
  using V = Vector<T, Simd::bytes>;
  using Left = V;
  using Sum = V;
  template <class Other>
  using On = Plain<Other, T>;

  static constexpr int word_bytes = sizeof(T);
  static constexpr int group = 1;
  static constexpr int registers_per_sum = 1;

  MATLOOM_INLINE static Left broadcast(const std::byte* a) { return splat<V>(load<T>(a)); }
  MATLOOM_INLINE static Left left(V a) { return a; }
  MATLOOM_INLINE static Sum mad(Left a, V b, Sum sum) {
    if constexpr (std::is_floating_point_v<T>) {
      return Simd::fma(a, b, sum);
    } else {
      return a * b + sum;
    }
  }
  MATLOOM_INLINE static V scale(V x, const std::byte* by) { return x * broadcast(by); }
  MATLOOM_INLINE static V add(V x, V y) { return x + y; }

  struct Finish {
    Finish(bool /*conjugate_a*/, bool /*conjugate_b*/) {}
    MATLOOM_INLINE V operator()(Sum sum) const { return sum; }
  };
};

/// B times A's real part and B times its imaginary part are summed apart, so the loop has no
/// shuffles, and conjugation is a choice of signs at the end.
template <class SimdTraits, class T>
struct Complex {
  using Simd = SimdTraits;
  using V = Vector<T, Simd::bytes>;
  struct Sum {
    V real;
    V imag;
  };
  using Left = Sum;
  template <class Other>
  using On = Complex<Other, T>;

  static constexpr int word_bytes = 2 * sizeof(T);
  static constexpr int group = 1;
  static constexpr int registers_per_sum = 2;

  MATLOOM_INLINE static Left broadcast(const std::byte* a) {
    return {splat<V>(load<T>(a)), splat<V>(load<T>(a + sizeof(T)))};
  }
  MATLOOM_INLINE static Left left(V a) {
    return {shuffle<lane_count<V>>(a, a, [](int i) { return i & ~1; }),
            shuffle<lane_count<V>>(a, a, [](int i) { return i | 1; })};
  }
  MATLOOM_INLINE static Sum mad(Left a, V b, Sum sum) {
    return {Simd::fma(a.real, b, sum.real), Simd::fma(a.imag, b, sum.imag)};
  }
  /// A real factor scales each part alone, so that an infinity in one does not spoil the other.
  MATLOOM_INLINE static V scale(V x, const std::byte* by) {
    const V by_real = x * splat<V>(load<T>(by));
    const T imag = load<T>(by + sizeof(T));
    return imag == 0 ? by_real : by_real + swap_neighbours(x) * alternate<V>(-imag, imag);
  }
  MATLOOM_INLINE static V add(V x, V y) { return x + y; }

  struct Finish {
    V real_signs;
    V imag_signs;
    MATLOOM_INLINE Finish(bool conjugate_a, bool conjugate_b)
        : real_signs(alternate<V, T>(1, conjugate_b ? -1 : 1)),
          imag_signs(alternate<V, T>(conjugate_a == conjugate_b ? -1 : 1, conjugate_a ? -1 : 1)) {}
    MATLOOM_INLINE V operator()(Sum sum) const {
      return Simd::fma(swap_neighbours(sum.imag), imag_signs, sum.real * real_signs);
    }
  };
};

/// 64-bit integers on x86, whose own multiply is slow or absent. The low halves' full product and
/// the two cross products, of which 32 bits matter, are summed apart and joined at the end.
template <class SimdTraits>
struct SplitWide : Plain<SimdTraits, std::uint64_t> {
  using Simd = SimdTraits;
  using V = Vector<std::uint64_t, Simd::bytes>;
  using Halves = Bits<Simd::bytes>;
  struct Left {
    V whole;
    Halves swapped;
  };
  struct Sum {
    V low;
    Halves cross;
  };
  template <class Other>
  using On = SplitWide<Other>;

  static constexpr int registers_per_sum = 2;

  MATLOOM_INLINE static Left left(V a) { return {a, swap_neighbours(as<Halves>(a))}; }
  MATLOOM_INLINE static Left broadcast(const std::byte* a) {
    return left(splat<V>(load<std::uint64_t>(a)));
  }
  MATLOOM_INLINE static Sum mad(Left a, V b, Sum sum) {
    return {sum.low + Simd::multiply_low_halves(a.whole, b), sum.cross + a.swapped * as<Halves>(b)};
  }

  struct Finish {
    Finish(bool /*conjugate_a*/, bool /*conjugate_b*/) {}
    MATLOOM_INLINE V operator()(Sum sum) const {
      return sum.low + (as<V>(sum.cross + swap_neighbours(sum.cross)) << 32);
    }
  };
};

/// `Group` narrow integers to a 32-bit word. `Step::mad` adds their products to the word's lane.
template <class Simd, int Group, class Step>
struct Grouped : Plain<Simd, std::uint32_t> {
  using V = Bits<Simd::bytes>;
  static constexpr int group = Group;
  MATLOOM_INLINE static V mad(V a, V b, V sum) { return Step::mad(a, b, sum); }
};

/// bool, as bytes that are 0 or 1. The sum is not zero if any product is not.
struct AnyOfBoth {
  template <class V>
  MATLOOM_INLINE static V mad(V a, V b, V sum) {
    return sum | (a & b);
  }
};

template <class Math>
inline constexpr int lanes_of = Math::Simd::bytes / Math::word_bytes;

/// Applies `scaling` to a block of finished sums and writes it. `read(i)` and `write(i, v)` reach
/// the part of C that belongs to `sums[i]`. Multiplies and adds round separately, in every kernel.
template <class Math, int Count, class Read, class Write>
MATLOOM_INLINE void update(typename Math::V (&sums)[Count], const Scaling& scaling, Read read,
                           Write write) {
  if (!scaling.unit_alpha) {
    MATLOOM_UNROLL for (auto& sum : sums) sum = Math::scale(sum, scaling.alpha);
  }
  if (scaling.update == Scaling::Update::add) {
    MATLOOM_UNROLL for (int i = 0; i < Count; ++i) sums[i] = Math::add(sums[i], read(i));
  } else if (scaling.update == Scaling::Update::scale_and_add) {
    MATLOOM_UNROLL for (int i = 0; i < Count; ++i) {
      sums[i] = Math::add(sums[i], Math::scale(read(i), scaling.beta));
    }
  }
  MATLOOM_UNROLL for (int i = 0; i < Count; ++i) write(i, sums[i]);
}

/// The vectors of a row, of which the last may be `Partial`.
template <class Math, int Vectors, bool Partial>
class RowAccess {
 public:
  using Simd = typename Math::Simd;
  using V = typename Math::V;

  MATLOOM_INLINE explicit RowAccess(Index cols)
      : mask_(Simd::mask(static_cast<int>(cols * Math::word_bytes) - (Vectors - 1) * Simd::bytes)) {}

  MATLOOM_INLINE V read(const std::byte* row, int v) const {
    const std::byte* at = row + v * Index{Simd::bytes};
    return Partial && v == Vectors - 1 ? as<V>(Simd::load(at, mask_)) : load<V>(at);
  }
  MATLOOM_INLINE void write(std::byte* row, int v, V value) const {
    std::byte* at = row + v * Index{Simd::bytes};
    if (Partial && v == Vectors - 1) return Simd::store(at, as<Bits<Simd::bytes>>(value), mask_);
    store(at, value);
  }

 private:
  typename Simd::Mask mask_;
};

}  // namespace
}  // namespace matloom::cpu
