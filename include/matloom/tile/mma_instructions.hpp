// The PTX instructions of the tensor cores, for tiles and for the library's own kernels.
//
// Each `mma` adds the product of 16 rows (8 for
// the smallest f64) and 8 columns to `sums`; operands are consecutive registers.
#pragma once

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
#define MATLOOM_TILES_ON_MMA

#include <cstdint>

#include "matloom/tile/elements.hpp"

namespace matloom::detail {

/// f16, bf16 or tf32, with f32 sums.
template <class T>
__device__ __forceinline__ void mma(float* sums, const std::uint32_t* a, const std::uint32_t* b) {
#define MATLOOM_MMA(shape, type)                                            \
  asm volatile("mma.sync.aligned." shape ".row.col.f32." type "." type      \
               ".f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
               : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3]) \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
  if constexpr (OneOf<T, f16>) MATLOOM_MMA("m16n8k16", "f16");
  if constexpr (OneOf<T, bf16>) MATLOOM_MMA("m16n8k16", "bf16");
  if constexpr (OneOf<T, tf32>) MATLOOM_MMA("m16n8k8", "tf32");
#undef MATLOOM_MMA
}

/// f16 with f16 sums, or bytes with i32 sums.
template <class T>
__device__ __forceinline__ void mma(std::uint32_t* sums, const std::uint32_t* a,
                                    const std::uint32_t* b) {
#define MATLOOM_MMA(type)                                                   \
  asm volatile("mma.sync.aligned.m16n8k16.row.col.s32." type "." type       \
               ".s32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"          \
               : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3]) \
               : "r"(a[0]), "r"(a[1]), "r"(b[0]))
  if constexpr (OneOf<T, std::int8_t>) MATLOOM_MMA("s8");
  if constexpr (OneOf<T, std::uint8_t>) MATLOOM_MMA("u8");
#undef MATLOOM_MMA
  if constexpr (OneOf<T, f16>) {
    asm volatile(
        "mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 {%0,%1}, {%2,%3,%4,%5}, {%6,%7}, "
        "{%0,%1};"
        : "+r"(sums[0]), "+r"(sums[1])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
  }
}

/// Bytes again, 32 steps of K deep, and with a sign for each operand. The sums wrap.
template <bool signed_a, bool signed_b>
__device__ __forceinline__ void mma_bytes(std::uint32_t* sums, const std::uint32_t* a,
                                          const std::uint32_t* b) {
#define MATLOOM_MMA(types)                                                  \
  asm volatile("mma.sync.aligned.m16n8k32.row.col.s32." types               \
               ".s32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
               : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3]) \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
  if constexpr (signed_a && signed_b) MATLOOM_MMA("s8.s8");
  if constexpr (signed_a && !signed_b) MATLOOM_MMA("s8.u8");
  if constexpr (!signed_a && signed_b) MATLOOM_MMA("u8.s8");
  if constexpr (!signed_a && !signed_b) MATLOOM_MMA("u8.u8");
#undef MATLOOM_MMA
}

/// Ampere has only 8 rows by 4 steps, which would run at half the rate on Hopper.
template <int rows, int depth>
__device__ __forceinline__ void mma_f64(double* sums, const double* a, const double* b) {
#define MATLOOM_MMA(depth, operands, ...)                                                          \
  asm volatile("mma.sync.aligned.m16n8k" depth ".row.col.f64.f64.f64.f64 {%0,%1,%2,%3}, " operands \
               ", {%0,%1,%2,%3};"                                                                  \
               : "+d"(sums[0]), "+d"(sums[1]), "+d"(sums[2]), "+d"(sums[3])                        \
               : __VA_ARGS__)
  if constexpr (rows == 8) {
    asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1}, {%2}, {%3}, {%0,%1};"
                 : "+d"(sums[0]), "+d"(sums[1])
                 : "d"(a[0]), "d"(b[0]));
  } else if constexpr (__CUDA_ARCH__ < 900) {
#pragma unroll
    for (int i = 0; i < depth / 2; ++i) mma_f64<8, 4>(sums + i % 2 * 2, a + i, b + i / 2);
  } else if constexpr (depth == 4) {
    MATLOOM_MMA("4", "{%4,%5}, {%6}", "d"(a[0]), "d"(a[1]), "d"(b[0]));
  } else if constexpr (depth == 8) {
    MATLOOM_MMA("8", "{%4,%5,%6,%7}, {%8,%9}", "d"(a[0]), "d"(a[1]), "d"(a[2]), "d"(a[3]),
                "d"(b[0]), "d"(b[1]));
  } else {
    MATLOOM_MMA("16", "{%4,%5,%6,%7,%8,%9,%10,%11}, {%12,%13,%14,%15}", "d"(a[0]), "d"(a[1]),
                "d"(a[2]), "d"(a[3]), "d"(a[4]), "d"(a[5]), "d"(a[6]), "d"(a[7]), "d"(b[0]),
                "d"(b[1]), "d"(b[2]), "d"(b[3]));
  }
#undef MATLOOM_MMA
}

/// Loads `count` blocks of 8 lines of 16 bytes from shared memory. Lane 8i + j names line j of
/// block i. `transposed` takes the lines as 16-bit elements.
template <int count>
__device__ __forceinline__ void load_matrices(std::uint32_t* to, const void* line,
                                              bool transposed) {
  const auto address = static_cast<std::uint32_t>(__cvta_generic_to_shared(line));
  // Two predicated instructions cost less than a branch, and nothing if `transposed` is a constant.
#define MATLOOM_LOAD(form, flag, operands, ...)                                    \
  asm volatile("{.reg .pred p; setp.ne.b32 p, " flag                               \
               ", 0;"                                                              \
               "@p ldmatrix.sync.aligned.m8n8." form ".trans.shared.b16 " operands \
               "@!p ldmatrix.sync.aligned.m8n8." form ".shared.b16 " operands "}"  \
               : __VA_ARGS__                                                       \
               : "r"(address), "r"(int{transposed})                                \
               : "memory")
  if constexpr (count == 4) {
    MATLOOM_LOAD("x4", "%5", "{%0,%1,%2,%3}, [%4];", "=r"(to[0]), "=r"(to[1]), "=r"(to[2]),
                 "=r"(to[3]));
  } else if constexpr (count == 2) {
    MATLOOM_LOAD("x2", "%3", "{%0,%1}, [%2];", "=r"(to[0]), "=r"(to[1]));
  } else {
    MATLOOM_LOAD("x1", "%2", "{%0}, [%1];", "=r"(to[0]));
  }
#undef MATLOOM_LOAD
}

}  // namespace matloom::detail
#endif
