// The warp-wide instructions of the tensor cores. They need Ampere.
//
// Each `mma` adds the product of 16 rows and 8 columns to `sums`. With g = lane / 4 and
// t = lane % 4, and K counted in registers (of one f64 or tf32, two halves or four bytes):
//   a[i]    is row g + 8 * (i % 2) at K = t + 4 * (i / 2);
//   b[i]    is column g at K = t + 4 * i;
//   sums[i] is row g + 8 * (i / 2), column 2 * t + i % 2.
#pragma once

#include <cstdint>
#include <type_traits>

#include "matloom/half.hpp"

namespace matloom::cuda {

#ifdef __CUDACC__  // Clang refuses "+f" when tests compile the kernels for the CPU
#define MATLOOM_MMA(name, sum)                                                          \
  asm("mma.sync.aligned." name " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
      : sum(sums[0]), sum(sums[1]), sum(sums[2]), sum(sums[3])                          \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))

/// 16 steps of K in f16 or bf16, or 8 in tf32 if `T` is float.
template <class T>
__device__ __forceinline__ void mma(float (&sums)[4], const std::uint32_t* a,
                                    const std::uint32_t* b) {
  if constexpr (std::is_same_v<T, f16>) {
    MATLOOM_MMA("m16n8k16.row.col.f32.f16.f16.f32", "+f");
  } else if constexpr (std::is_same_v<T, bf16>) {
    MATLOOM_MMA("m16n8k16.row.col.f32.bf16.bf16.f32", "+f");
  } else {
    MATLOOM_MMA("m16n8k8.row.col.f32.tf32.tf32.f32", "+f");
  }
}

/// 32 steps of K in bytes. The sums wrap.
template <bool SignedA, bool SignedB>
__device__ __forceinline__ void mma(std::uint32_t (&sums)[4], const std::uint32_t* a,
                                    const std::uint32_t* b) {
  if constexpr (SignedA && SignedB) {
    MATLOOM_MMA("m16n8k32.row.col.s32.s8.s8.s32", "+r");
  } else if constexpr (SignedA) {
    MATLOOM_MMA("m16n8k32.row.col.s32.s8.u8.s32", "+r");
  } else if constexpr (SignedB) {
    MATLOOM_MMA("m16n8k32.row.col.s32.u8.s8.s32", "+r");
  } else {
    MATLOOM_MMA("m16n8k32.row.col.s32.u8.u8.s32", "+r");
  }
}

#undef MATLOOM_MMA
#endif

/// `Depth` steps of K in f64: 4 or 8. Ampere has only 8 rows by 4 steps, which would run at half
/// the rate on Hopper.
template <int Depth>
__device__ __forceinline__ void mma(double (&sums)[4], const double* a, const double* b) {
#if __CUDA_ARCH__ >= 900
  if constexpr (Depth == 4) {
    asm("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0,%1,%2,%3}, {%4,%5}, {%6}, "
        "{%0,%1,%2,%3};"
        : "+d"(sums[0]), "+d"(sums[1]), "+d"(sums[2]), "+d"(sums[3])
        : "d"(a[0]), "d"(a[1]), "d"(b[0]));
  } else {
    asm("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
        "{%0,%1,%2,%3};"
        : "+d"(sums[0]), "+d"(sums[1]), "+d"(sums[2]), "+d"(sums[3])
        : "d"(a[0]), "d"(a[1]), "d"(a[2]), "d"(a[3]), "d"(b[0]), "d"(b[1]));
  }
#else
#pragma unroll
  for (int i = 0; i < Depth / 2; ++i) {
    asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1}, {%2}, {%3}, {%0,%1};"
        : "+d"(sums[i % 2 * 2]), "+d"(sums[i % 2 * 2 + 1])
        : "d"(a[i]), "d"(b[i / 2]));
  }
#endif
}

/// Rounds to the nearest tf32. The tensor cores would cut the low bits off.
__device__ __forceinline__ std::uint32_t round_to_tf32(float x) {
  std::uint32_t rounded;
#if __CUDA_ARCH__ >= 900
  asm("cvt.rn.tf32.f32 %0, %1;" : "=r"(rounded) : "f"(x));
#else
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(rounded) : "f"(x));
#endif
  return rounded;
}

/// Loads four matrices of 8 rows of 16 bytes. Lane 8 * i + r gives the shared address of row r of
/// matrix i, and gets word t of its row g in `words[i]`; if `transposed`, of its transpose as 8 by
/// 8 halves.
__device__ __forceinline__ void load_matrices(std::uint32_t (&words)[4], unsigned row,
                                              bool transposed) {
  asm volatile(
      "{.reg .pred p; setp.ne.b32 p, %5, 0;"
      "@p ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
      "@!p ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];}"
      : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
      : "r"(row), "r"(int{transposed})
      : "memory");
}

}  // namespace matloom::cuda
