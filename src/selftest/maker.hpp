// Seeded random operands and calls.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <random>
#include <vector>

#include "selftest/call.hpp"

namespace matloom::test {

enum class Fill : std::uint8_t {
  small,  ///< integers whose sums every type of arithmetic holds exactly
  wide,   ///< every bit in use: reals in (-1, 1), and integers of the whole range, ends included
};

struct Sizes {
  Index m;
  Index n;
  Index k;
};

/// How `Maker::call` lays out each operand.
enum class Strides : std::uint8_t {
  row_major,
  blas,  ///< either order, perhaps padded
  any,   ///< also sliced, reversed, repeated, and with batch axes inside
};

/// Tensor cores' loads want lines that start on 16 bytes, which this many elements of any type
/// fill.
inline constexpr Index line_alignment = 16;

class Maker {
 public:
  Maker() = default;
  explicit Maker(std::uint64_t seed) : random_(seed) {}

  /// From now on dense arrays have a guard band at each end. A copy on a GPU needs them, since it
  /// has no inaccessible page beside it.
  void keep_between_guard_bands() { bands_ = true; }

  /// From now on about half of the layouts have aligned lines.
  void favour_aligned_lines() { aligns_ = true; }

  /// Both ends included.
  Index between(Index least, Index most) {
    return least + static_cast<Index>(random_() % static_cast<std::uint64_t>(most - least + 1));
  }
  bool one_in(Index odds) { return between(1, odds) == 1; }
  template <class Range>
  auto pick(const Range& choices) {
    return std::data(choices)[between(0, std::ssize(choices) - 1)];
  }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return pick<std::initializer_list<T>>(choices);
  }

  Number number(DType type, Fill fill);
  Layout layout(Strides strides, bool input);

  /// alpha and beta from 0, 1 and other values that `c` takes and that keep small integers exact.
  Options scalars(DType c);

  Array array(DType type, const Dims& shape, const Layout& layout, Fill fill = Fill::small);

  /// A C for `options`: poisoned where beta is 0.
  Array result(DType type, const Dims& shape, const Layout& layout, const Options& options,
               Fill fill = Fill::small);

  /// Random scalars, layouts and conjugations around the given shapes.
  Call call(Types types, const Dims& a, const Dims& b, const Dims& c, Strides strides,
            Fill fill = Fill::small);
  Call call(Types types, Sizes sizes, Strides strides, Fill fill = Fill::small,
            const Dims& batch = {});

  /// Gives a call a random bias, an activation that suits its C, or both. For `swiglu`, B is kept
  /// and C is replaced.
  void make_layer(Call& call, Strides strides, Fill fill = Fill::small);

 private:
  Place place(const Layout& layout);

  bool aligns_ = false;
  bool bands_ = false;
  std::mt19937_64 random_{2024};
  Index true_odds_ = 2;  ///< rises with K, or every element of a bool product would be true
};

/// `batch` followed by `matrix`.
Dims join(Dims batch, const Dims& matrix);

}  // namespace matloom::test
