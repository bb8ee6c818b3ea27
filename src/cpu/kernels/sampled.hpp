// Dot products of chosen rows of A with chosen columns of B, with vectors along K.
#pragma once

#include "cpu/kernels/dots.hpp"
#include "cpu/sparse/tables.hpp"

namespace matloom::cpu {
namespace {

/// `add_words` of four vectors, in the same order but with fewer shuffles.
template <class V>
MATLOOM_INLINE auto add_words_of_four(const V (&x)[4]) {
  const auto add_pairs = [](auto y, auto z) MATLOOM_LAMBDA {
    return __builtin_shufflevector(y, z, 0, 1, 4, 5) + __builtin_shufflevector(y, z, 2, 3, 6, 7);
  };
  const auto y = add_pairs(add_words<16>(x[0]), add_words<16>(x[1]));
  const auto z = add_pairs(add_words<16>(x[2]), add_words<16>(x[3]));
  return __builtin_shufflevector(y, z, 0, 2, 4, 6) + __builtin_shufflevector(y, z, 1, 3, 5, 7);
}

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
  std::byte* const to = run.sums + first * word_bytes;
  if constexpr (word_bytes == 4 && Count == 4) {
    store_prefix<16, 16>(to, as<Bits<16>>(add_words_of_four(totals)));
  } else {
    MATLOOM_UNROLL
    for (int i = 0; i < Count; ++i) {
      store_prefix<16, word_bytes>(to + i * word_bytes,
                                   as<Bits<16>>(add_words<word_bytes>(totals[i])));
    }
  }
}

template <class Math>
void sampled_kernel(const SampledRun& given) {
  constexpr int together = 4, ahead = 3 * together;
  const SampledRun run = given;
  const Index fetched = least(run.bytes, Index{256});
  Index i = 0;
  for (; i + together <= run.count; i += together) {
    for (Index j = i + ahead; run.fetches && j < least(i + ahead + together, run.count); ++j) {
      for (Index at = 0; at < fetched; at += 64) fetch(run.b + run.cols[j] * run.b_pitch + at);
    }
    sample_some<Math, together>(run, i);
  }
  for (; i < run.count; ++i) sample_some<Math, 1>(run, i);
}

}  // namespace
}  // namespace matloom::cpu
