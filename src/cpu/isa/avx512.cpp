// AVX-512 without VNNI.
#include "cpu/isa/simd_avx512.hpp"
#include "cpu/isa/tables.hpp"
#include "cpu/kernels/tables.hpp"

namespace matloom::cpu {
namespace {

struct Pairs {
  MATLOOM_INLINE static Bits<64> mad(Bits<64> a, Bits<64> b, Bits<64> sum) {
    return sum + as<Bits<64>>(_mm512_madd_epi16(as<__m512i>(a), as<__m512i>(b)));
  }
};

constexpr Format pairs = pair_format<Avx512<>, Pairs>(2);
constexpr WeightKernels rounded[] = {rounded_kernels<Avx512<>, Pairs, std::int16_t, 8>(),
                                     rounded_kernels<Avx512<>, Pairs, std::int16_t, 4>()};

}  // namespace

constinit const VectorKernels avx512_kernels =
    vector_kernels<Avx512<>, SplitWide<Avx512<>>>(avx512_sparse);
constinit const Isa avx512_isa{"avx512", &avx512_kernels, &pairs, {}, nullptr, rounded};

}  // namespace matloom::cpu
