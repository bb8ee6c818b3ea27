// AVX-512 with VNNI's integer dot-product instructions.
// They are assembly because GCC 12 copies each sum to another register around their intrinsics.
#include "cpu/isa/simd_avx512.hpp"
#include "cpu/isa/tables.hpp"
#include "cpu/kernels/tables.hpp"

namespace matloom::cpu {
namespace {

struct Pairs {
  MATLOOM_INLINE static Bits<64> mad(Bits<64> a, Bits<64> b, Bits<64> sum) {
    asm("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
  }
};

struct Quads {
  MATLOOM_INLINE static Bits<64> mad(Bits<64> unsigned_bytes, Bits<64> signed_bytes, Bits<64> sum) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(unsigned_bytes), "v"(signed_bytes));
    return sum;
  }
};

constexpr const auto& made = VnniFormats<Avx512<>, Quads>::formats;
constexpr const auto& bytes = avx512_vnni_bytes;

}  // namespace

constinit const Format avx512_vnni_pairs = pair_format<Avx512<>, Pairs>(1);
constinit const Format avx512_vnni_bytes[2][2] = {{made[0][0], made[0][1]},
                                                  {made[1][0], made[1][1]}};
constinit const WeightKernels avx512_vnni_rounded[2] = {
    rounded_kernels<Avx512<>, Quads, std::int8_t, 8>(),
    rounded_kernels<Avx512<>, Quads, std::int8_t, 4>()};
constinit const Isa avx512_vnni_isa{"avx512_vnni",
                                    &avx512_kernels,
                                    &avx512_vnni_pairs,
                                    {{&bytes[0][0], &bytes[0][1]}, {&bytes[1][0], &bytes[1][1]}},
                                    nullptr,
                                    avx512_vnni_rounded};

}  // namespace matloom::cpu
