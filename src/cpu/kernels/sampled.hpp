// Dot products of chosen rows of A with chosen columns of B, with vectors along K.
#pragma once

#include "cpu/kernels/dots.hpp"
#include "cpu/sparse/tables.hpp"

namespace matloom::cpu {
namespace {

/// `Count` entries from `first` on, side by side. Each gets the same bits for any `Count`.
template <class Math, int Count>
MATLOOM_INLINE void sample_some(const SampledRun& run, Index first) {
  using Simd = typename Math::Simd;
  using V = typename Math::V;
  constexpr Index chain_bytes = 1024 * Simd::bytes;
  const std::byte *a[Count], *b[Count];
  MATLOOM_UNROLL
  for (int i = 0; i < Count; ++i) {
    a[i] = run.a + run.rows[first + i] * run.a_pitch;
    b[i] = run.b + run.cols[first + i] * run.b_pitch;
  }
  V totals[Count] = {};
  for (Index at = 0; at < run.bytes;) {
    Sums<Math, Count, 1> sums;
    const auto step = [&](auto read) MATLOOM_LAMBDA {
      MATLOOM_UNROLL
      for (int i = 0; i < Count; ++i) {
        const V left = read(a[i] + at), right[] = {read(b[i] + at)};
        sums.mad(
            i, [left](int component) MATLOOM_LAMBDA { return Math::left(left, component); }, right);
      }
    };
    const Index end = least(at + chain_bytes, run.bytes);
    for (; at + Simd::bytes <= end; at += Simd::bytes)
      step([](const std::byte* from) MATLOOM_LAMBDA { return load<V>(from); });
    if (at < end) {
      const auto mask = Simd::mask(static_cast<int>(end - at));
      step([&](const std::byte* from) MATLOOM_LAMBDA { return as<V>(Simd::load(from, mask)); });
      at = end;
    }
    V chains[Count];
    sums.finish({run.conjugate_a, run.conjugate_b}, chains);
    MATLOOM_UNROLL
    for (int i = 0; i < Count; ++i) totals[i] += chains[i];
  }
  constexpr int word_bytes = Math::word_bytes;
  MATLOOM_UNROLL
  for (int i = 0; i < Count; ++i) {
    store_prefix<16, word_bytes>(run.sums + (first + i) * word_bytes,
                                 as<Bits<16>>(add_words<word_bytes>(totals[i])));
  }
}

template <class Math>
void sampled_kernel(const SampledRun& given) {
  constexpr int together = 4, ahead = 3 * together;
  const SampledRun run = given;
  const Index fetched = least(run.bytes, Index{256});
  Index i = 0;
  for (; i + together <= run.count; i += together) {
    for (Index j = i + ahead; j < least(i + ahead + together, run.count); ++j) {
      for (Index at = 0; at < fetched; at += 64) fetch(run.b + run.cols[j] * run.b_pitch + at);
    }
    sample_some<Math, together>(run, i);
  }
  for (; i < run.count; ++i) sample_some<Math, 1>(run, i);
}

}  // namespace
}  // namespace matloom::cpu
