// AVX-VNNI: the integer dot-product instructions at 32 bytes, for CPUs without AVX-512.
// They are assembly because GCC 12 copies each sum to another register around their intrinsics.
#include "cpu/isa/simd_avx2.hpp"
#include "cpu/isa/tables.hpp"
#include "cpu/kernels/tables.hpp"

namespace matloom::cpu {
namespace {

struct Pairs {
  MATLOOM_INLINE static Bits<32> mad(Bits<32> a, Bits<32> b, Bits<32> sum) {
    asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
    return sum;
  }
};

struct Quads {
  MATLOOM_INLINE static Bits<32> mad(Bits<32> unsigned_bytes, Bits<32> signed_bytes, Bits<32> sum) {
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(unsigned_bytes), "x"(signed_bytes));
    return sum;
  }
};

constexpr const auto& bytes = VnniFormats<Avx2<>, Quads>::formats;
constexpr Format pairs = pair_format<Avx2<>, Pairs>(1);
constexpr WeightKernels rounded[] = {rounded_kernels<Avx2<>, Quads, std::int8_t, 8>(),
                                     rounded_kernels<Avx2<>, Quads, std::int8_t, 4>()};

}  // namespace

constinit const Isa avx2_vnni_isa{
    "avx2_vnni", &avx2_kernels,
    &pairs,      {{&bytes[0][0], &bytes[0][1]}, {&bytes[1][0], &bytes[1][1]}},
    nullptr,     rounded};

}  // namespace matloom::cpu
