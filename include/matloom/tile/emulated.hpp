// The back end for any row of the table on any processor: an array and plain loops. It is also the
// form in which an AMX tile rests in memory.
#pragma once

#include <cstring>
#include <type_traits>

#include "matloom/tile/common.hpp"
#include "matloom/tile/elements.hpp"

// nvcc would unroll these loops whole, and take seconds over each tile type.
#if defined(__CUDA_ARCH__)
#define MATLOOM_TILE_FOR _Pragma("unroll 1") for
#else
#define MATLOOM_TILE_FOR for
#endif

namespace matloom::detail {

/// Elements lie row by row, except that `group` steps of K lie side by side, as AMX wants them. K
/// is padded with zeros to whole groups.
template <class T, Use use, int rows, int columns, int group = 1>
class EmulatedTile {
  // NOLINTNEXTLINE(bugprone-branch-clone): alike only in a square tile
  static constexpr int depth = ((use == Use::a ? columns : rows) + group - 1) / group * group;

 public:
  using Value = TileValue<T>;
  static constexpr int lines = use == Use::b ? depth / group : rows;
  static constexpr int line_size = use == Use::a   ? depth
                                   : use == Use::b ? columns * group
                                                   : columns;
  static constexpr int packed_size = lines * line_size;
  static constexpr bool padded = packed_size != rows * columns;

  MATLOOM_TILE_INLINE EmulatedTile() {
    if constexpr (padded) std::memset(values_, 0, sizeof values_);
  }

  MATLOOM_TILE_INLINE Value* data() { return values_; }

  template <class Visit>
  MATLOOM_TILE_INLINE void visit(Visit visitor) const {
    for_each([&](int i, int j) { visitor(values_[index(i, j)], i, j); });
  }
  template <class Visit>
  MATLOOM_TILE_INLINE void update(Visit visitor) {
    for_each([&](int i, int j) { visitor(values_[index(i, j)], i, j); });
  }

  MATLOOM_TILE_INLINE void fill(Value value) {
    update([&](Value& x, int, int) { x = value; });
  }
  template <Layout layout>
  MATLOOM_TILE_INLINE void load(const Value* __restrict from, std::ptrdiff_t stride) {
    update([=](Value& x, int i, int j) { x = from[offset_of<layout>(i, j, stride)]; });
  }
  template <Layout layout>
  MATLOOM_TILE_INLINE void store(Value* __restrict to, std::ptrdiff_t stride) const {
    visit([=](const Value& x, int i, int j) { to[offset_of<layout>(i, j, stride)] = x; });
  }
  MATLOOM_TILE_INLINE void load_packed(const Value* from) {
    std::memcpy(values_, from, sizeof values_);
  }
  MATLOOM_TILE_INLINE void store_packed(Value* to) const {
    std::memcpy(to, values_, sizeof values_);
  }

  template <class From>
  MATLOOM_TILE_INLINE void copy(const From& from) {
    from.visit([&](const auto& x, int i, int j) { values_[index(i, j)] = convert<T>(x); });
  }

  /// Sums in the engines' width, in the order of K, and rounds once. `c` may be this tile.
  template <class A, class B, class C>
  MATLOOM_HOST_DEVICE void mad(const A& a, const B& b, const C& c) {
    // Unsigned, so that integer sums wrap as the engines' do.
    using Sum = std::conditional_t<std::is_integral_v<T>, std::uint32_t,
                                   std::conditional_t<OneOf<T, double>, double, float>>;
    constexpr int steps = A::line_size;
    Sum left[rows][steps] = {}, right[steps][columns] = {}, sums[rows][columns];
    a.visit([&](auto x, int i, int k) { left[i][k] = A::template factor<Sum>(x); });
    b.visit([&](auto x, int k, int j) { right[k][j] = B::template factor<Sum>(x); });
    c.visit([&](auto x, int i, int j) { sums[i][j] = static_cast<Sum>(x); });
    MATLOOM_TILE_FOR(int i = 0; i < rows; ++i) {
      MATLOOM_TILE_FOR(int k = 0; k < steps; ++k) {
        MATLOOM_TILE_FOR(int j = 0; j < columns; ++j) sums[i][j] += left[i][k] * right[k][j];
      }
    }
    update([&](Value& x, int i, int j) { x = convert<T>(sums[i][j]); });
  }

  /// What the engine multiplies by. Tensor cores ignore the bits of a float that tf32 lacks.
  template <class Sum>
  MATLOOM_TILE_INLINE static Sum factor(Value x) {
    if constexpr (OneOf<T, tf32>) {
      return bit_cast<float>(bit_cast<std::uint32_t>(x) & 0xffffe000U);
    } else {
      return static_cast<Sum>(x);
    }
  }

 private:
  // NOLINTNEXTLINE(bugprone-branch-clone): alike only without groups
  static constexpr int interleave = use == Use::b ? group : 1;

  MATLOOM_TILE_INLINE static int index(int i, int j) {
    return i / interleave * line_size + j * interleave + i % interleave;
  }

  /// In the order of the array, which lets a compiler vectorise the interleaving.
  template <class Body>
  MATLOOM_TILE_INLINE static void for_each(Body body) {
    MATLOOM_TILE_FOR(int line = 0; line < lines; ++line) {
      MATLOOM_TILE_FOR(int j = 0; j < columns; ++j) {
        unroll<interleave>([&](auto step) {
          const int i = line * interleave + decltype(step)::value;
          if (rows % interleave == 0 || i < rows) body(i, j);
        });
      }
    }
  }

  Value values_[packed_size];
};

}  // namespace matloom::detail

#undef MATLOOM_TILE_FOR
