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
    const auto* at = reinterpret_cast<const std::byte*>(cols);
    if constexpr (Word == 4) {
      const Bits<64> lanes = sizeof(I) == 2 ? widen<2>(at) : cpu::load<Bits<64>>(at);
      return as<Bits<64>>(_mm512_mask_i32gather_ps(__m512{}, all, as<__m512i>(lanes), from, 4));
    } else {
      const Bits<32> lanes = sizeof(I) == 2 ? Avx2<>::widen<2>(at) : cpu::load<Bits<32>>(at);
      return as<Bits<64>>(_mm512_mask_i32gather_pd(__m512d{}, 0xff, as<__m256i>(lanes), from, 8));
    }
  }
};

}  // namespace

constinit const SparseKernels avx512_sparse = sparse_kernels<Gathering>();

}  // namespace matloom::cpu
