// What a multiply-add means in each format. Every kernel is a template over one of these policies.
//
// `Simd` is an instruction set's traits at one vector width (see isa/simd_generic.hpp). A running
// sum is kept as `components` vectors of type `V`: one for real numbers, and two where that saves
// shuffles in the inner loop. In a policy, `broadcast` and `left` give a component's form of one
// word of A or of a vector of them, `mad` does one step of a component, `Finish` joins the
// components, and `scale` multiplies by alpha or beta.
#pragma once

#include <type_traits>

#include "cpu/kernels/scaling.hpp"
#include "cpu/kernels/vector.hpp"

namespace matloom::cpu {
namespace {

/// Floats, and integers as unsigned so that they wrap.
template <class SimdTraits, class T>
struct Plain {
  using Simd = SimdTraits;
  using V = Vector<T, Simd::bytes>;
  template <class Other>
  using On = Plain<Other, T>;

  static constexpr int word_bytes = sizeof(T);
  static constexpr int group = 1;
  static constexpr int components = 1;

  MATLOOM_INLINE static V broadcast(const std::byte* a, int /*component*/) {
    return splat<V>(load<T>(a));
  }
  MATLOOM_INLINE static V left(V a, int /*component*/) { return a; }
  MATLOOM_INLINE static V mad(V a, V b, V sum, int /*component*/) {
    if constexpr (std::is_floating_point_v<T>) {
      return Simd::fma(a, b, sum);
    } else {
      return a * b + sum;
    }
  }
  MATLOOM_INLINE static V scale(V x, const std::byte* by) { return x * broadcast(by, 0); }

  struct Finish {
    Finish(bool /*conjugate_a*/, bool /*conjugate_b*/) {}
    MATLOOM_INLINE V operator()(const V (&sum)[1]) const { return sum[0]; }
  };
};

/// B times A's real component and B times its imaginary component are summed apart, so the loop has
/// no shuffles, and conjugation is a choice of signs at the end.
template <class Simd, class T>
struct Complex : Plain<Simd, T> {
  using V = Vector<T, Simd::bytes>;
  template <class Other>
  using On = Complex<Other, T>;

  static constexpr int word_bytes = 2 * sizeof(T);
  static constexpr int components = 2;

  MATLOOM_INLINE static V broadcast(const std::byte* a, int component) {
    return splat<V>(load<T>(a + component * sizeof(T)));
  }
  MATLOOM_INLINE static V left(V a, int component) {
    return component == 0 ? shuffle<lane_count<V>>(a, a, [](int i) { return i & ~1; })
                          : shuffle<lane_count<V>>(a, a, [](int i) { return i | 1; });
  }
  /// A real factor scales each component alone, so that an infinity in one does not spoil the
  /// other.
  MATLOOM_INLINE static V scale(V x, const std::byte* by) {
    const V by_real = x * broadcast(by, 0);
    const T imag = load<T>(by + sizeof(T));
    return imag == 0 ? by_real : by_real + swap_neighbours(x) * alternate<V>(-imag, imag);
  }

  struct Finish {
    V real_signs;
    V imag_signs;
    MATLOOM_INLINE Finish(bool conjugate_a, bool conjugate_b)
        : real_signs(alternate<V, T>(1, conjugate_b ? -1 : 1)),
          imag_signs(alternate<V, T>(conjugate_a == conjugate_b ? -1 : 1, conjugate_a ? -1 : 1)) {}
    MATLOOM_INLINE V operator()(const V (&sum)[2]) const {
      return Simd::fma(swap_neighbours(sum[1]), imag_signs, sum[0] * real_signs);
    }
  };
};

/// 64-bit integers on x86, whose own multiply is slow or absent. The low halves' full product and
/// the two cross products, of which 32 bits matter, are summed apart and joined at the end.
template <class Simd>
struct SplitWide : Plain<Simd, std::uint64_t> {
  using V = Vector<std::uint64_t, Simd::bytes>;
  using Halves = Bits<Simd::bytes>;
  template <class Other>
  using On = SplitWide<Other>;

  static constexpr int components = 2;

  MATLOOM_INLINE static V left(V a, int component) {
    return component == 0 ? a : as<V>(swap_neighbours(as<Halves>(a)));
  }
  MATLOOM_INLINE static V broadcast(const std::byte* a, int component) {
    return left(splat<V>(load<std::uint64_t>(a)), component);
  }
  MATLOOM_INLINE static V mad(V a, V b, V sum, int component) {
    return component == 0 ? sum + Simd::multiply_low_halves(a, b)
                          : as<V>(as<Halves>(sum) + as<Halves>(a) * as<Halves>(b));
  }

  struct Finish {
    Finish(bool /*conjugate_a*/, bool /*conjugate_b*/) {}
    MATLOOM_INLINE V operator()(const V (&sum)[2]) const {
      return sum[0] + ((sum[1] + left(sum[1], 1)) << 32);
    }
  };
};

/// `Group` narrow integers to a 32-bit word. `Step::mad` adds their products to the word's lane.
template <class Simd, int Group, class Step>
struct Grouped : Plain<Simd, std::uint32_t> {
  using V = Bits<Simd::bytes>;
  static constexpr int group = Group;
  MATLOOM_INLINE static V mad(V a, V b, V sum, int /*component*/) { return Step::mad(a, b, sum); }
};

/// bool, as bytes that are 0 or 1. The sum is not zero if any product is not.
struct AnyOfBoth {
  template <class V>
  MATLOOM_INLINE static V mad(V a, V b, V sum) {
    return sum | (a & b);
  }
};

/// `Finish` reduces each block of K's sum to 0 or 1 before it is added to the earlier ones.
/// Otherwise a sum with only its top byte set would wrap to zero after 256 blocks.
template <class Simd>
struct Boolean : Grouped<Simd, 4, AnyOfBoth> {
  using V = Bits<Simd::bytes>;
  struct Finish {
    Finish(bool /*conjugate_a*/, bool /*conjugate_b*/) {}
    MATLOOM_INLINE V operator()(const V (&sum)[1]) const { return as<V>(sum[0] != 0) & 1U; }
  };
};

template <class Math>
inline constexpr int lanes_of = Math::Simd::bytes / Math::word_bytes;

/// `Rows` x `Cols` running sums, each a vector wide.
template <class Math, int Rows, int Cols>
class Sums {
 public:
  using V = typename Math::V;

  MATLOOM_INLINE Sums() {
    MATLOOM_UNROLL
    for (int i = 0; i < Rows * Cols * Math::components; ++i)
      sums_[i / Math::components][i % Math::components] = V{};
  }

  /// One step for one row. `left(component)` gives A's side.
  template <class Left>
  MATLOOM_INLINE void mad(int row, Left left, const V (&right)[Cols]) {
    MATLOOM_UNROLL
    for (int component = 0; component < Math::components; ++component) {
      const V a = left(component);
      MATLOOM_UNROLL
      for (int j = 0; j < Cols; ++j) {
        V& sum = sums_[row * Cols + j][component];
        sum = Math::mad(a, right[j], sum, component);
      }
    }
  }

  /// The same, for the word of A at `a` in every lane.
  MATLOOM_INLINE void mad_word(int row, const std::byte* a, const V (&right)[Cols]) {
    mad(
        row, [a](int component) MATLOOM_LAMBDA { return Math::broadcast(a, component); }, right);
  }

  MATLOOM_INLINE void finish(const typename Math::Finish& join, V (&results)[Rows * Cols]) const {
    MATLOOM_UNROLL
    for (int i = 0; i < Rows * Cols; ++i) results[i] = join(sums_[i]);
  }

 private:
  V sums_[Rows * Cols][Math::components];
};

/// Calls `body(a, b, c)` with the addresses of each of the repeats. With `Crowded` the loops'
/// variables are volatile, which keeps them in memory and leaves the registers to `body`.
template <bool Crowded = true, class Body>
MATLOOM_INLINE void for_each_tile(const Tile& t, Body body) {
  std::conditional_t<Crowded, const std::byte*volatile, const std::byte*> a = t.a, b = t.b;
  std::conditional_t<Crowded, std::byte* volatile, std::byte*> c = t.c;
  std::conditional_t<Crowded, volatile Index, Index> outer = t.outer.count, inner = t.inner.count;
  for (;;) {
    body(a, b, c);
    inner = inner - 1;
    if (inner > 0) {
      a = a + t.inner.a;
      b = b + t.inner.b;
      c = c + t.inner.c;
      continue;
    }
    outer = outer - 1;
    if (outer == 0) return;
    inner = t.inner.count;
    const Index done = t.outer.count - outer;
    a = t.a + done * t.outer.a;
    b = t.b + done * t.outer.b;
    c = t.c + done * t.outer.c;
  }
}

/// Reads and writes a row of `Vectors` vectors, of which the last may be `Partial`. Where masks are
/// slow, that one is moved back to end with the row instead. It then computes some columns of the
/// vector before it again, with the same bits.
template <class Math, int Vectors, bool Partial>
class RowAccess {
 public:
  using Simd = typename Math::Simd;
  using V = typename Math::V;

  MATLOOM_INLINE explicit RowAccess(Index cols)
      : used_(static_cast<int>(cols * Math::word_bytes) - (Vectors - 1) * Simd::bytes),
        mask_(Simd::mask(used_)) {}

  /// For a row that is padded to whole vectors.
  MATLOOM_INLINE V read_padded(const std::byte* row, int v) const {
    return load<V>(row + offset(v));
  }
  MATLOOM_INLINE V read(const std::byte* row, int v) const {
    return is_short(v) ? as<V>(Simd::load(row + offset(v), mask_)) : read_padded(row, v);
  }
  MATLOOM_INLINE void write(std::byte* row, int v, V value) const {
    if (!is_short(v)) return store(row + offset(v), value);
    const auto bits = as<Bits<Simd::bytes>>(value);
    Simd::cheap_masks ? Simd::store(row + offset(v), bits, mask_)
                      : store_some<Math::word_bytes>(row, bits, used_);
  }

  /// Applies alpha and beta to a tile's finished sums, and writes them to C. All of the old C is
  /// read before any is written, because the last two vectors of a row may overlap.
  template <int Count>
  MATLOOM_INLINE void update(V (&sums)[Count], const Scaling& scaling, std::byte* c,
                             Index c_row) const {
    const std::byte* old = c;
    apply<Math>(sums, scaling, [&](int i) MATLOOM_LAMBDA {
      return read(i % Vectors == Vectors - 1 ? step_on(old, c_row) : old, i % Vectors);
    });
    MATLOOM_UNROLL
    for (int i = 0; i < Count; ++i) {
      write(i % Vectors == Vectors - 1 ? step_on(c, c_row) : c, i % Vectors, sums[i]);
    }
  }

 private:
  static constexpr bool overlaps = Partial && Vectors > 1 && !Simd::cheap_masks;
  static constexpr bool is_short(int v) { return Partial && !overlaps && v == Vectors - 1; }
  [[nodiscard]] MATLOOM_INLINE Index offset(int v) const {
    return v * Index{Simd::bytes} + (overlaps && v == Vectors - 1 ? used_ - Simd::bytes : 0);
  }

  int used_;  ///< bytes of the last vector
  typename Simd::Mask mask_;
};

/// The same for sums of 4 bytes in memory, whose rows are padded to whole vectors.
template <class Math>
MATLOOM_INLINE void update_block(const Scaling& scaling, const std::byte* block, Index block_row,
                                 std::byte* c, Index c_row, int rows, int cols) {
  using V = typename Math::V;
  for (int j = 0; j < cols; j += lanes_of<Math>) {
    const RowAccess<Math, 1, true> access(least(lanes_of<Math>, cols - j));
    for (int i = 0; i < rows; ++i) {
      V sums[1] = {load<V>(block + i * block_row + j * Index{4})};
      access.update(sums, scaling, c + i * c_row + j * Index{4}, 0);
    }
  }
}

}  // namespace
}  // namespace matloom::cpu
