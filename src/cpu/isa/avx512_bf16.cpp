// AVX-512 with the dot product of bf16 pairs; everything else is VNNI's.
// The dot product is assembly for the same reason as in avx512_vnni.cpp.
#include "cpu/isa/simd_avx512.hpp"
#include "cpu/isa/tables.hpp"
#include "cpu/kernels/tables.hpp"

namespace matloom::cpu {
namespace {

/// A word is two bf16. They travel in the lanes of floats, and nothing but `mad` looks at them.
struct Pairs : Plain<Avx512<>, float> {
  static constexpr int group = 2;
  MATLOOM_INLINE static V mad(V a, V b, V sum, int /*component*/) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
  }

  MATLOOM_INLINE static V broadcast_half(const std::byte* a) {
    return as<V>(splat<Bits<64>>(std::uint32_t{load<std::uint16_t>(a)}));
  }

  /// Rounds a tile's sums, `Vectors` to a row, and writes `cols` of each row. The instruction
  /// differs from the store's rounding only for subnormal numbers, which `mad` never gives.
  template <int Vectors, bool Partial, int Count>
  MATLOOM_INLINE static void write_halves(const V (&sums)[Count], int cols, std::byte* c,
                                          Index c_row) {
    constexpr int last = (Vectors - 1) / 2 * 2;
    const auto mask = static_cast<__mmask32>((std::uint64_t{1} << (cols - 16 * last)) - 1);
    MATLOOM_UNROLL
    for (int first = 0; first < Count; first += Vectors) {
      std::byte* const row = step_on(c, c_row);
      MATLOOM_UNROLL
      for (int v = 0; v < Vectors; v += 2) {
        const V low = sums[first + v], high = sums[first + least(v + 1, Vectors - 1)];
        const auto halves = as<__m512i>(_mm512_cvtne2ps_pbh(high, low));
        if (v == last && (Partial || Vectors % 2 != 0)) {
          _mm512_mask_storeu_epi16(row + v * Index{32}, mask, halves);
        } else {
          store(row + v * Index{32}, halves);
        }
      }
    }
  }
};

/// Its rate is that of AMD's cores. For Intel's, see `Machine::slow_bf16_pairs`.
constexpr Format pairs = [] {
  Format format = tile_format<Pairs>("bf16 pairs", DType::bf16, DType::bf16, DType::f32, 1);
  DotShapes<Pairs>::add_to(format);
  // The packed pairs are this format's words, and are read as they are.
  format.weights[static_cast<int>(Code::bf16)] = &weight_kernels<Pairs, Code::f32>;
  return format;
}();

constexpr const auto& bytes = avx512_vnni_bytes;

}  // namespace

constinit const Isa avx512_bf16_isa{"avx512_bf16",
                                    &avx512_kernels,
                                    &avx512_vnni_pairs,
                                    {{&bytes[0][0], &bytes[0][1]}, {&bytes[1][0], &bytes[1][1]}},
                                    &pairs,
                                    avx512_vnni_rounded};

}  // namespace matloom::cpu
