// AVX2 with FMA and F16C, at 16 or 32 bytes. simd_generic.hpp says what each trait means.
#pragma once

#include <immintrin.h>

#include "cpu/kernels/vector.hpp"

namespace matloom::cpu {
namespace {

template <int Bytes = 32>
struct Avx2 {
  static constexpr int bytes = Bytes;
  static constexpr int registers = 16;
  static constexpr int sum_registers = 12;
  static constexpr bool cheap_masks = false;  // masked stores are microcoded on AMD before Zen 4
  static constexpr bool converts_f16 = true;
  static constexpr bool tuned = true;
  template <int Other>
  using Width = Avx2<Other>;

  using Mask = __m256i;
  MATLOOM_INLINE static Mask mask(int used) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32(used),
                              _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28));
  }
  MATLOOM_INLINE static Bits<32> load(const std::byte* from, Mask mask) {
    return as<Bits<32>>(_mm256_maskload_ps(reinterpret_cast<const float*>(from), mask));
  }
  MATLOOM_INLINE static void store(std::byte* to, Bits<32> value, Mask mask) {
    _mm256_maskstore_ps(reinterpret_cast<float*>(to), mask, as<__m256>(value));
  }
  template <class V>
  MATLOOM_INLINE static V load_halves(const std::byte* low, const std::byte* high) {
    return as<V>(_mm256_insertf128_ps(_mm256_castps128_ps256(cpu::load<__m128>(low)),
                                      cpu::load<__m128>(high), 1));
  }
  /// Lane `i` of the result is lane `lanes[i]` of `x`.
  MATLOOM_INLINE static Bits<32> pick_lanes(Bits<32> x, Bits<32> lanes) {
    return as<Bits<32>>(_mm256_permutevar8x32_ps(as<__m256>(x), as<__m256i>(lanes)));
  }
  /// An aligned store that bypasses the caches.
  MATLOOM_INLINE static void stream(std::byte* to, Bits<32> value) {
    _mm256_stream_si256(reinterpret_cast<__m256i*>(to), as<__m256i>(value));
  }

  MATLOOM_INLINE static __m128 fma(__m128 a, __m128 b, __m128 c) { return _mm_fmadd_ps(a, b, c); }
  MATLOOM_INLINE static __m128d fma(__m128d a, __m128d b, __m128d c) {
    return _mm_fmadd_pd(a, b, c);
  }
  MATLOOM_INLINE static __m256 fma(__m256 a, __m256 b, __m256 c) {
    return _mm256_fmadd_ps(a, b, c);
  }
  MATLOOM_INLINE static __m256d fma(__m256d a, __m256d b, __m256d c) {
    return _mm256_fmadd_pd(a, b, c);
  }

  template <class V>
  MATLOOM_INLINE static V multiply_low_halves(V a, V b) {
    if constexpr (sizeof(V) == 16) {
      return as<V>(_mm_mul_epu32(as<__m128i>(a), as<__m128i>(b)));
    } else {
      return as<V>(_mm256_mul_epu32(as<__m256i>(a), as<__m256i>(b)));
    }
  }

  template <int Size>
  MATLOOM_INLINE static Bits<32> widen(const std::byte* from) {
    if constexpr (Size == 1) {
      return as<Bits<32>>(_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(cpu::load<std::int64_t>(from))));
    } else {
      return as<Bits<32>>(_mm256_cvtepu16_epi32(cpu::load<__m128i>(from)));
    }
  }

  MATLOOM_INLINE static __m256d to_doubles(__m128 x) { return _mm256_cvtps_pd(x); }

  static void from_f16(const std::byte* from, std::byte* to) {
    cpu::store(to, _mm256_cvtph_ps(cpu::load<__m128i>(from)));
  }
  static void to_f16(const std::byte* from, std::byte* to) {
    cpu::store(to, _mm256_cvtps_ph(cpu::load<__m256>(from), _MM_FROUND_TO_NEAREST_INT));
  }
};

}  // namespace
}  // namespace matloom::cpu
