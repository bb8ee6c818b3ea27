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

/// Weights of 4 bits are too small to saturate it. It is assembly because GCC 12 copies each sum to
/// another register around the intrinsics.
struct Nibbles {
  MATLOOM_INLINE static Bits<32> mad(Bits<32> nibbles, Bits<32> bytes, Bits<32> sum) {
    Bits<32> products;
    asm("vpmaddubsw %3, %2, %1\n\tvpaddw %1, %0, %0"
        : "+x"(sum), "=&x"(products)
        : "x"(nibbles), "x"(bytes));
    return sum;
  }
  MATLOOM_INLINE static Bits<32> total(Bits<32> sum) {
    return as<Bits<32>>(_mm256_madd_epi16(as<__m256i>(sum), _mm256_set1_epi16(1)));
  }
};

constexpr Format pairs = pair_format<Avx2<>, Pairs>(2);
constexpr WeightKernels rounded[] = {rounded_kernels<Avx2<>, Pairs, std::int16_t, 8>(),
                                     rounded_kernels<Avx2<>, Nibbles, std::int8_t, 4>()};

}  // namespace

constinit const VectorKernels avx2_kernels = vector_kernels<Avx2<>, SplitWide<Avx2<>>>(avx2_sparse);
constinit const Isa avx2_isa{"avx2", &avx2_kernels, &pairs, {}, nullptr, rounded};

}  // namespace matloom::cpu
