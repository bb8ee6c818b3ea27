// The checks, other than plain products, on NVIDIA's tiles. They run on the GPU and, emulated, on
// the host. The shapes are chosen to reach every way in which a tile is spread over a warp.
#pragma once

#include "kernels.hpp"

namespace matloom::test::nvidia {

using i8 = std::int8_t;
using u8 = std::uint8_t;
using i32 = std::int32_t;

template <class T, int rows, int columns>
using A = Tile<Arch::nvidia_gpu_sm_90, T, Use::a, rows, columns>;
template <class T, int rows, int columns>
using B = Tile<Arch::nvidia_gpu_sm_90, T, Use::b, rows, columns>;
template <class T, int rows, int columns>
using Sum = Tile<Arch::nvidia_gpu_sm_90, T, Use::accumulator, rows, columns>;
template <class T, class S, int... sizes>
using P = TileParams<Arch::nvidia_gpu_sm_90, T, T, S, S, sizes...>;

template <template <class> class Runner, class... Tiles>
Checks elementwise_on() {
  return checks_of<Runner, Elementwise<Tiles>...>();
}

template <template <class> class Runner>
Checks elementwise() {
  return elementwise_on<Runner, A<f16, 16, 16>, A<bf16, 8, 16>, A<f16, 32, 16>, A<i8, 16, 16>,
                        A<u8, 8, 16>, A<i8, 32, 16>, A<tf32, 16, 8>, A<double, 8, 4>,
                        A<double, 16, 4>, A<double, 16, 8>, A<double, 16, 16>, B<bf16, 16, 16>,
                        B<f16, 16, 32>, B<f16, 16, 8>, B<u8, 16, 16>, B<i8, 16, 32>, B<i8, 16, 8>,
                        B<tf32, 8, 16>, B<double, 4, 8>, B<double, 8, 8>, B<double, 16, 8>,
                        Sum<float, 16, 16>, Sum<i32, 8, 32>, Sum<float, 32, 8>, Sum<f16, 16, 16>,
                        Sum<f16, 8, 32>, Sum<f16, 32, 8>, Sum<double, 8, 8>, Sum<double, 16, 8>,
                        TileGrid<A<i8, 8, 16>, 2, 2>>();
}

template <template <class> class Runner>
Checks conversions() {
  return checks_of<
      Runner, Conversion<A<bf16, 16, 16>, Sum<float, 16, 16>>,
      Conversion<A<f16, 16, 16>, Sum<float, 16, 16>>,
      Conversion<B<bf16, 16, 16>, Sum<float, 16, 16>>,
      Conversion<A<i8, 16, 16>, Sum<float, 16, 16>>, Conversion<B<u8, 16, 16>, Sum<f16, 16, 16>>,
      Conversion<A<i8, 16, 16>, Sum<i32, 16, 16>>, Conversion<B<bf16, 16, 16>, Sum<i32, 16, 16>>,
      Conversion<Sum<float, 16, 16>, B<u8, 16, 16>>, Conversion<Sum<i32, 8, 32>, Sum<float, 8, 32>>,
      Conversion<Sum<f16, 8, 32>, Sum<float, 8, 32>>,
      Conversion<Sum<float, 32, 8>, Sum<i32, 32, 8>>, Conversion<B<f16, 16, 8>, Sum<double, 16, 8>>,
      Conversion<B<bf16, 16, 8>, A<double, 16, 8>>, Conversion<A<tf32, 16, 8>, Sum<double, 16, 8>>,
      Conversion<Sum<i32, 16, 16>, A<double, 16, 16>>, Conversion<A<f16, 8, 16>, B<tf32, 8, 16>>,
      Conversion<B<f16, 16, 32>, B<i8, 16, 32>>, Conversion<B<i8, 16, 32>, B<bf16, 16, 32>>,
      Conversion<A<u8, 32, 16>, A<f16, 32, 16>>, Conversion<Sum<double, 8, 8>, B<double, 8, 8>>,
      Conversion<TileGrid<A<bf16, 16, 16>, 1, 2>, TileGrid<Sum<float, 16, 16>, 1, 2>>,
      Conversion<TileGrid<A<tf32, 16, 8>, 1, 2>, Sum<float, 16, 16>>,
      Conversion<A<f16, 16, 16>, TileGrid<Sum<double, 8, 8>, 2, 2>>>();
}

template <template <class> class Runner>
Checks compound_products() {
  return checks_of<Runner, ChainedProduct<P<bf16, float>>, ChainedProduct<P<f16, float>>,
                   GridProduct<P<bf16, float>, 2, 1, 2>,
                   GridProduct<P<i8, i32, 8, 32, 16>, 1, 2, 1>,
                   GridProduct<P<double, double>, 2, 3, 2>>();
}

}  // namespace matloom::test::nvidia
