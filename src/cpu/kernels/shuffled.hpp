// The kernel for products that fit in one vector each, or several to a vector. Every lane computes
// one element of C, and shuffles bring it its factors, so no lane idles and any dense layout of A,
// B and C costs the same. Terms are added in the same order as in the tile kernel, so the bits are
// the same.
#pragma once

#include "cpu/kernels/arithmetic.hpp"

namespace matloom::cpu {
namespace {

template <class Math, int K>
void shuffled_kernel(const Shuffled& s) {
  using Simd = typename Math::Simd;
  using V = typename Math::V;
  using Lanes = Bits<Simd::bytes>;
  Lanes a_lanes[K];
  Lanes b_lanes[K];
  MATLOOM_UNROLL
  for (int k = 0; k < K; ++k) {
    a_lanes[k] = load<Lanes>(reinterpret_cast<const std::byte*>(s.a_lanes)) + k * s.a_step;
    b_lanes[k] = load<Lanes>(reinterpret_cast<const std::byte*>(s.b_lanes)) + k * s.b_step;
  }
  const auto a_mask = Simd::mask(s.a_bytes);
  const auto b_mask = Simd::mask(s.b_bytes);
  const auto c_mask = Simd::mask(s.c_bytes);
  const Repeat repeat = s.repeat;

  const auto run = [&](bool whole, bool plain) MATLOOM_LAMBDA {
    const std::byte* a = s.a;
    const std::byte* b = s.b;
    std::byte* c = s.c;
    for (Index left = repeat.count; left > 0; --left, a += repeat.a, b += repeat.b, c += repeat.c) {
      const Lanes all_a = Simd::load(a, a_mask);
      const Lanes all_b = Simd::load(b, b_mask);
      V sum[1] = {};
      MATLOOM_UNROLL
      for (int k = 0; k < K; ++k) {
        sum[0] = Math::mad(as<V>(Simd::pick_lanes(all_a, a_lanes[k])),
                           as<V>(Simd::pick_lanes(all_b, b_lanes[k])), sum[0], 0);
      }
      if (!plain)
        apply<Math>(sum, s.scaling,
                    [&](int) MATLOOM_LAMBDA { return as<V>(Simd::load(c, c_mask)); });
      whole ? store(c, sum[0]) : Simd::store(c, as<Lanes>(sum[0]), c_mask);
    }
  };
  if (!is_plain(s.scaling)) return run(false, false);
  s.c_bytes == Simd::bytes ? run(true, true) : run(false, true);
}

}  // namespace
}  // namespace matloom::cpu
