// The sparse kernels for AVX-512, apart from the dense ones so that the two compile side by side.
#include "cpu/isa/simd_avx512.hpp"
#include "cpu/isa/tables.hpp"
#include "cpu/kernels/sparse_tables.hpp"

namespace matloom::cpu {

namespace {

struct Gathering : Avx512<> {
  /// A register of the words at these columns, which are below 2³¹.
  template <int Word, class I>
  requires(Word <= 8) MATLOOM_INLINE static Bits<64> gather(const std::byte* from, const I* cols) {
    const auto lanes = indices<64 / Word, I>(reinterpret_cast<const std::byte*>(cols));
    // The mask is hidden from GCC. If it saw a full one it would not clear the destination, and
    // each gather would wait for that register's previous value.
    Mask every = all;
    asm("" : "+k"(every));
    if constexpr (Word == 4) {
      return as<Bits<64>>(_mm512_mask_i32gather_ps(__m512{}, every, as<__m512i>(lanes), from, 4));
    } else {
      return as<Bits<64>>(_mm512_mask_i32gather_pd(__m512d{}, every, as<__m256i>(lanes), from, 8));
    }
  }

  template <class V>
  MATLOOM_INLINE static V load_halves(const std::byte* low, const std::byte* high) {
    return std::conditional_t<sizeof(V) == 64, Avx512<>, Avx2<>>::template load_halves<V>(low,
                                                                                          high);
  }

  template <class V>
  MATLOOM_INLINE static bool any(V x) {
    return _mm512_test_epi32_mask(as<__m512i>(x), as<__m512i>(x)) != 0;
  }

  /// Stores a whole register, which starts with the lanes of `x` whose `chosen` is not zero.
  /// Returns how many those are.
  template <class V>
  MATLOOM_INLINE static int store_chosen(std::byte* to, V x, V chosen) {
    const auto lanes = as<__m512i>(x), flags = as<__m512i>(chosen);
    constexpr bool wide = lane_count<V> == 8;
    const Mask mask =
        wide ? _mm512_test_epi64_mask(flags, flags) : _mm512_test_epi32_mask(flags, flags);
    cpu::store(to, wide ? _mm512_mask_compress_epi64(lanes, mask, lanes)
                        : _mm512_mask_compress_epi32(lanes, mask, lanes));
    return __builtin_popcount(mask);
  }

 private:
  template <int Count, class I>
  MATLOOM_INLINE static Bits<4 * Count> indices(const std::byte* at) {
    using Lanes = Bits<4 * Count>;
    if constexpr (sizeof(I) == 2 && Count == 16) return widen<2>(at);
    if constexpr (sizeof(I) == 2 && Count == 8) return Avx2<>::widen<2>(at);
    if constexpr (sizeof(I) == 4) return cpu::load<Lanes>(at);
    if constexpr (sizeof(I) == 8) {
      return shuffle<Count>(cpu::load<Lanes>(at), cpu::load<Lanes>(at + sizeof(Lanes)),
                            [](int i) { return 2 * i; });
    }
  }
};

}  // namespace

constinit const SparseKernels avx512_sparse = sparse_kernels<Gathering>();

}  // namespace matloom::cpu
