// Emulated tiles, for any row of the table on any processor: an array and plain loops. An AMX tile
// is also kept in this form while it is not in its register.
#pragma once

#include <bit>
#include <type_traits>

#include "matloom/tile/common.hpp"
#include "matloom/tile/elements.hpp"

// A device's compiler would unroll these loops whole, and take seconds over each tile type.
#if defined(__CUDA_ARCH__) || defined(__SYCL_DEVICE_ONLY__) || defined(__HIP_DEVICE_COMPILE__)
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
  static constexpr bool in_lanes = false;
  static constexpr bool padded = packed_size != rows * columns;

  MATLOOM_TILE_INLINE EmulatedTile() {
    if constexpr (padded) __builtin_memset(values_, 0, sizeof values_);
  }

  MATLOOM_TILE_INLINE Value* data() { return values_; }
  MATLOOM_TILE_INLINE static int index(int i, int j) {
    return i / interleave * line_size + j * interleave + i % interleave;
  }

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
  /// A pass is one line, so that a grid goes through memory in order.
  template <Layout layout, class Body>
  MATLOOM_TILE_INLINE static void for_each_pass(const Value* /*data*/, std::ptrdiff_t /*stride*/,
                                                Body body) {
    MATLOOM_TILE_FOR(int line = 0; line < (layout == Layout::row_major ? lines : columns); ++line)
    body(line);
  }
  template <Layout layout>
  MATLOOM_TILE_INLINE void load(const Value* from, std::ptrdiff_t stride, int line) {
    if constexpr (layout == Layout::column_major) {
      for (int i = 0; i < rows; ++i) values_[index(i, line)] = from[line * stride + i];
    } else if constexpr (interleave == 1) {
      __builtin_memcpy(values_ + line * line_size, from + line * stride, row_bytes);
    } else {
      load_interleaved(from, stride, line);
    }
  }
  template <Layout layout>
  MATLOOM_TILE_INLINE void store(Value* to, std::ptrdiff_t stride, int line) const {
    if constexpr (layout == Layout::column_major) {
      for (int i = 0; i < rows; ++i) to[line * stride + i] = values_[index(i, line)];
    } else if constexpr (interleave == 1) {
      __builtin_memcpy(to + line * stride, values_ + line * line_size, row_bytes);
    } else {
      for (int i = line * interleave; i < (line + 1) * interleave && i < rows; ++i) {
        for (int j = 0; j < columns; ++j) to[i * stride + j] = values_[index(i, j)];
      }
    }
  }
  MATLOOM_TILE_INLINE void load_packed(const Value* from) {
    __builtin_memcpy(values_, from, sizeof values_);
  }
  MATLOOM_TILE_INLINE void store_packed(Value* to) const {
    // One `memcpy` of the whole tile would become a call or a string instruction, which is slow on
    // memory that is not in the cache.
    MATLOOM_TILE_FOR(int at = 0; at < packed_size; at += line_size) {
      __builtin_memcpy(to + at, values_ + at, line_size * sizeof(Value));
    }
  }

  template <int row, int column, class From>
  MATLOOM_TILE_INLINE void copy(const From& from) {
    from.visit([&](const auto& x, int i, int j) {
      const bool inside = i >= row && i < row + rows && j >= column && j < column + columns;
      if (inside) values_[index(i - row, j - column)] = convert<T>(x);
    });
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
  static constexpr std::size_t row_bytes = columns * sizeof(Value);

  template <class Body>
  MATLOOM_TILE_INLINE static void for_each(Body body) {
    MATLOOM_TILE_FOR(int i = 0; i < rows; ++i) {
      MATLOOM_TILE_FOR(int j = 0; j < columns; ++j) body(i, j);
    }
  }

  /// Through integers in local arrays, which is the form that compilers vectorise.
  MATLOOM_TILE_INLINE void load_interleaved(const Value* from, std::ptrdiff_t stride, int line) {
    std::uint32_t words[columns] = {};
    unroll<interleave>([&](auto each) MATLOOM_TILE_LAMBDA {
      constexpr int step = decltype(each)::value;
      constexpr int place =
          std::endian::native == std::endian::little ? step : interleave - 1 - step;
      if (rows % interleave != 0 && line * interleave + step >= rows) return;
      BitsOf<Value> row[columns];
      __builtin_memcpy(row, from + (line * interleave + step) * stride, row_bytes);
      for (int j = 0; j < columns; ++j)
        words[j] |= std::uint32_t{row[j]} << place * 32 / interleave;
    });
    __builtin_memcpy(static_cast<void*>(values_ + line * line_size), words, sizeof words);
  }

  Value values_[packed_size];
};

}  // namespace matloom::detail

#undef MATLOOM_TILE_FOR
