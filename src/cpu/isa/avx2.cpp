// AVX2. Its byte multiply-add saturates, so bytes are widened to 16 bits and multiplied in pairs.
#include "cpu/isa/simd_avx2.hpp"
#include "cpu/isa/tables.hpp"
#include "cpu/kernels/tables.hpp"

namespace matloom::cpu {
namespace {

struct Pairs {
  MATLOOM_INLINE static Bits<32> mad(Bits<32> a, Bits<32> b, Bits<32> sum) {
    return sum + as<Bits<32>>(_mm256_madd_epi16(as<__m256i>(a), as<__m256i>(b)));
  }
};

constexpr Format pairs = pair_format<Avx2<>, Pairs>(2);

}  // namespace

constinit const VectorKernels avx2_kernels = vector_kernels<Avx2<>, SplitWide<Avx2<>>>(avx2_sparse);
constinit const Isa avx2_isa{"avx2", &avx2_kernels, &pairs};

}  // namespace matloom::cpu
