// AVX-512 F, BW, DQ and VL, at 16, 32 or 64 bytes. simd_generic.hpp says what each trait means.
#pragma once

#include "cpu/isa/simd_avx2.hpp"

namespace matloom::cpu {
namespace {

// The zero-masking forms with a full mask compile to the plain instructions. GCC 12's plain forms
// pass an undefined vector, and then warn about it.
template <int Bytes = 64>
struct Avx512 : Avx2<> {
  static constexpr int bytes = Bytes;
  static constexpr int registers = 32;
  static constexpr int sum_registers = 24;
  static constexpr bool cheap_masks = true;
  template <int Other>
  using Width = Avx512<Other>;

  using Mask = __mmask16;
  static constexpr Mask all = 0xffff;
  MATLOOM_INLINE static Mask mask(int used) { return static_cast<Mask>((1U << used / 4) - 1); }
  MATLOOM_INLINE static Bits<Bytes> load(const std::byte* from, Mask mask) {
    if constexpr (Bytes == 16) return as<Bits<Bytes>>(_mm_maskz_loadu_epi32(mask, from));
    if constexpr (Bytes == 32) return as<Bits<Bytes>>(_mm256_maskz_loadu_epi32(mask, from));
    if constexpr (Bytes == 64) return as<Bits<Bytes>>(_mm512_maskz_loadu_epi32(mask, from));
  }
  MATLOOM_INLINE static void store(std::byte* to, Bits<Bytes> value, Mask mask) {
    if constexpr (Bytes == 16) _mm_mask_storeu_epi32(to, mask, as<__m128i>(value));
    if constexpr (Bytes == 32) _mm256_mask_storeu_epi32(to, mask, as<__m256i>(value));
    if constexpr (Bytes == 64) _mm512_mask_storeu_epi32(to, mask, as<__m512i>(value));
  }
  /// Reads the first `used` of `Size` bytes, and gives zero for the others. `used` is below `Size`.
  template <int Size>
  MATLOOM_INLINE static Bits<Size> load_bytes(const std::byte* from, Index used) {
    const std::uint64_t chosen = (std::uint64_t{1} << used) - 1;
    if constexpr (Size == 16) return as<Bits<Size>>(_mm_maskz_loadu_epi8(chosen, from));
    if constexpr (Size == 32) return as<Bits<Size>>(_mm256_maskz_loadu_epi8(chosen, from));
    if constexpr (Size == 64) return as<Bits<Size>>(_mm512_maskz_loadu_epi8(chosen, from));
  }
  template <int Size>
  MATLOOM_INLINE static void store_bytes(std::byte* to, Bits<Size> value, Index used) {
    const std::uint64_t chosen = (std::uint64_t{1} << used) - 1;
    if constexpr (Size == 32) _mm256_mask_storeu_epi8(to, chosen, as<__m256i>(value));
    if constexpr (Size == 64) _mm512_mask_storeu_epi8(to, chosen, as<__m512i>(value));
  }
  template <class V>
  MATLOOM_INLINE static V load_halves(const std::byte* low, const std::byte* high) {
    return as<V>(_mm512_insertf32x8(_mm512_castps256_ps512(cpu::load<__m256>(low)),
                                    cpu::load<__m256>(high), 1));
  }
  MATLOOM_INLINE static Bits<64> pick_lanes(Bits<64> x, Bits<64> lanes) {
    return as<Bits<64>>(_mm512_maskz_permutexvar_ps(all, as<__m512i>(lanes), as<__m512>(x)));
  }
  MATLOOM_INLINE static void stream(std::byte* to, Bits<64> value) {
    _mm512_stream_si512(reinterpret_cast<__m512i*>(to), as<__m512i>(value));
  }

  using Avx2<>::fma;
  MATLOOM_INLINE static __m512 fma(__m512 a, __m512 b, __m512 c) {
    return _mm512_fmadd_ps(a, b, c);
  }
  MATLOOM_INLINE static __m512d fma(__m512d a, __m512d b, __m512d c) {
    return _mm512_fmadd_pd(a, b, c);
  }

  template <class V>
  MATLOOM_INLINE static V multiply_low_halves(V a, V b) {
    if constexpr (sizeof(V) == 64) {
      return as<V>(_mm512_maskz_mul_epu32(0xff, as<__m512i>(a), as<__m512i>(b)));
    } else {
      return Avx2<>::multiply_low_halves(a, b);
    }
  }

  template <int Size>
  MATLOOM_INLINE static Bits<64> widen(const std::byte* from) {
    if constexpr (Size == 1) {
      return as<Bits<64>>(_mm512_maskz_cvtepu8_epi32(all, cpu::load<__m128i>(from)));
    } else {
      return as<Bits<64>>(_mm512_maskz_cvtepu16_epi32(all, cpu::load<__m256i>(from)));
    }
  }

  MATLOOM_INLINE static __m512d to_doubles(__m256 x) { return _mm512_maskz_cvtps_pd(0xff, x); }

  static void from_f16(const std::byte* from, std::byte* to) {
    cpu::store(to, _mm512_maskz_cvtph_ps(all, cpu::load<__m256i>(from)));
  }
  static void to_f16(const std::byte* from, std::byte* to) {
    cpu::store(to, _mm512_maskz_cvtps_ph(all, cpu::load<__m512>(from), _MM_FROUND_TO_NEAREST_INT));
  }
  /// AVX512-BF16 has an instruction for this, but it turns subnormal numbers into zero.
  static void to_bf16(const std::byte* from, std::byte* to) {
    const auto x = cpu::load<__m512i>(from);
    const auto every = [](int value) { return _mm512_set1_epi32(value); };
    constexpr int any_nan = 0x81;
    const Mask odd = _mm512_test_epi32_mask(x, every(0x10000));
    const Mask nan = _mm512_fpclass_ps_mask(as<__m512>(x), any_nan);
    __m512i rounded =
        _mm512_mask_add_epi32(as<__m512i>(as<Bits<64>>(x) + 0x7fffU), odd, x, every(0x8000));
    rounded = _mm512_mask_or_epi32(rounded, nan, x, every(0x400000));
    const auto halves = as<Vector<std::uint16_t, 64>>(rounded);
    cpu::store(to, low_half(shuffle<32>(halves, halves, [](int i) { return 2 * i % 32 + 1; })));
  }
};

}  // namespace
}  // namespace matloom::cpu
