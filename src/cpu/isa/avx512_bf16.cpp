// AVX-512 with the dot product of bf16 pairs; everything else is VNNI's.
// It is assembly for the same reason as in avx512_vnni.cpp.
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
};

/// Its rate is that of AMD's cores. For Intel's, see `Machine::slow_bf16_pairs`.
constexpr Format pairs = [] {
  Format format = tile_format<Pairs>("bf16 pairs", DType::bf16, DType::bf16, DType::f32, 1);
  DotShapes<Pairs>::add_to(format);
  return format;
}();

constexpr const auto& bytes = avx512_vnni_bytes;

}  // namespace

constinit const Isa avx512_bf16_isa{"avx512_bf16",
                                    &avx512_kernels,
                                    &avx512_vnni_pairs,
                                    {{&bytes[0][0], &bytes[0][1]}, {&bytes[1][0], &bytes[1][1]}},
                                    &pairs};

}  // namespace matloom::cpu
