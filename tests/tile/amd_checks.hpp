// The checks on AMD's tiles. Every chip takes all of them, since it also runs the others' rows.
#pragma once

#include "rows.hpp"

namespace matloom::test::amd {

using i8 = std::int8_t;
using i32 = std::int32_t;

template <class T, int rows, int columns>
using A = Tile<Arch::amd_gpu_gfx942, T, Use::a, rows, columns>;
template <class T, int rows, int columns>
using B = Tile<Arch::amd_gpu_gfx942, T, Use::b, rows, columns>;
template <class T, int rows, int columns>
using Sum = Tile<Arch::amd_gpu_gfx942, T, Use::accumulator, rows, columns>;
template <class T, class S>
using P = TileParams<Arch::amd_gpu_gfx942, T, T, S>;

template <template <class> class Runner, int... index>
Checks products_at(std::integer_sequence<int, index...> /*indices*/) {
  return checks_of<Runner, typename Row<Family::amd, index>::First...>();
}

/// One for each row of the table.
template <template <class> class Runner>
Checks products() {
  return products_at<Runner>(std::make_integer_sequence<int, cases_of<Family::amd>.size>{});
}

template <template <class> class Runner>
Checks other_operations() {
  return checks_of<Runner, ChainedProduct<P<bf16, float>>, GridProduct<P<i8, i32>, 2, 1, 2>,
                   Conversion<Sum<i32, 16, 16>, Sum<float, 16, 16>>,
                   Conversion<Sum<float, 16, 16>, Sum<double, 16, 16>>,
                   Conversion<TileGrid<A<i8, 16, 32>, 2, 1>, Sum<float, 32, 32>>,
                   Conversion<Sum<double, 16, 16>, TileGrid<B<tf32, 8, 16>, 2, 1>>,
                   Elementwise<ColumnMajor<A<f16, 16, 16>>>, Elementwise<B<i8, 32, 16>>,
                   Elementwise<Sum<double, 16, 16>>>();
}

/// Rows of other makers, of which every lane holds all.
template <template <class> class Runner>
Checks foreign_rows() {
  using Arm = TileParams<Arch::arm_cpu_bf16, bf16, bf16, float>;
  return checks_of<Runner, GridProduct<Arm, 1, 1, 1>, Elementwise<Arm::A>>();
}

}  // namespace matloom::test::amd
