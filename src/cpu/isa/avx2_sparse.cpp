// The sparse kernels for AVX2, apart from the dense ones so that the two compile side by side.
#include "cpu/isa/simd_avx2.hpp"
#include "cpu/isa/tables.hpp"
#include "cpu/kernels/sparse_tables.hpp"

namespace matloom::cpu {

namespace {

/// For each set of eight lanes, the numbers of its members.
struct Members {
  constexpr Members() {
    for (int set = 0; set < 256; ++set) {
      for (int lane = 0, count = 0; lane < 8; ++lane) {
        if ((set >> lane & 1) != 0) lanes[set][count++] = static_cast<std::byte>(lane);
      }
    }
  }
  std::byte lanes[256][8] = {};
};

struct Choosing : Avx2<> {
  template <class V>
  MATLOOM_INLINE static bool any(V x) {
    return _mm256_testz_si256(as<__m256i>(x), as<__m256i>(x)) == 0;
  }

  /// Stores a whole register, which starts with the lanes of `x` whose `chosen` is not zero.
  /// Returns how many those are.
  template <class V>
  MATLOOM_INLINE static int store_chosen(std::byte* to, V x, V chosen) {
    static constexpr Members members;
    const unsigned set = _mm256_movemask_ps(as<__m256>(chosen != 0));
    const auto order = _mm256_cvtepu8_epi32(_mm_loadu_si64(members.lanes[set]));
    cpu::store(to, _mm256_permutevar8x32_epi32(as<__m256i>(x), order));
    return __builtin_popcount(set) / (8 / lane_count<V>);
  }
};

}  // namespace

constinit const SparseKernels avx2_sparse = sparse_kernels<Choosing>();

}  // namespace matloom::cpu
