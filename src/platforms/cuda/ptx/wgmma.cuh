// Hopper's warpgroup product: four warps add 64 lines of A times N lines of B, 32 bytes of K deep,
// to sums in their registers. Both operands lie in shared memory, in TMA's 128-byte swizzle.
#pragma once

#include <cstdint>

#include "platforms/cuda/hopper/plan.hpp"

namespace matloom::gpu::cuda {

/// Eight rows of 128 bytes repeat the swizzle. A row is a line's steps of K, or else one step of 64
/// lines, and then the next 64 lines are a box further on.
__device__ __forceinline__ std::uint64_t describe_tile(std::uint32_t address) {
  constexpr std::uint64_t swizzle_128 = 1;
  constexpr std::uint64_t fields =
      swizzle_128 << 62 | std::uint64_t{8 * box_row_bytes / 16} << 32 | box_bytes / 16 << 16;
  return fields | address % (1 << 18) / 16;
}

/// What to add to a descriptor for the next instruction's steps of K.
constexpr int descriptor_step_along_k = 32 / 16;
constexpr int descriptor_step_across = 16 * box_row_bytes / 16;

// Each is named for the columns that its sums cover.
#define MATLOOM_SUMS_16 "%3, %4, %5, %6, %7, %8, %9, %10"
#define MATLOOM_SUMS_32 MATLOOM_SUMS_16 ", %11, %12, %13, %14, %15, %16, %17, %18"
#define MATLOOM_SUMS_48 MATLOOM_SUMS_32 ", %19, %20, %21, %22, %23, %24, %25, %26"
#define MATLOOM_SUMS_64 MATLOOM_SUMS_48 ", %27, %28, %29, %30, %31, %32, %33, %34"
#define MATLOOM_SUMS_80 MATLOOM_SUMS_64 ", %35, %36, %37, %38, %39, %40, %41, %42"
#define MATLOOM_SUMS_96 MATLOOM_SUMS_80 ", %43, %44, %45, %46, %47, %48, %49, %50"
#define MATLOOM_SUMS_112 MATLOOM_SUMS_96 ", %51, %52, %53, %54, %55, %56, %57, %58"
#define MATLOOM_SUMS_128 MATLOOM_SUMS_112 ", %59, %60, %61, %62, %63, %64, %65, %66"
#define MATLOOM_SUMS_144 MATLOOM_SUMS_128 ", %67, %68, %69, %70, %71, %72, %73, %74"
#define MATLOOM_SUMS_160 MATLOOM_SUMS_144 ", %75, %76, %77, %78, %79, %80, %81, %82"
#define MATLOOM_SUMS_176 MATLOOM_SUMS_160 ", %83, %84, %85, %86, %87, %88, %89, %90"
#define MATLOOM_SUMS_192 MATLOOM_SUMS_176 ", %91, %92, %93, %94, %95, %96, %97, %98"
#define MATLOOM_SUMS_208 MATLOOM_SUMS_192 ", %99, %100, %101, %102, %103, %104, %105, %106"
#define MATLOOM_SUMS_224 MATLOOM_SUMS_208 ", %107, %108, %109, %110, %111, %112, %113, %114"
#define MATLOOM_SUMS_240 MATLOOM_SUMS_224 ", %115, %116, %117, %118, %119, %120, %121, %122"
#define MATLOOM_SUMS_256 MATLOOM_SUMS_240 ", %123, %124, %125, %126, %127, %128, %129, %130"
#define MATLOOM_BIND(i)                                                                       \
  "+r"(d[i]), "+r"(d[i + 1]), "+r"(d[i + 2]), "+r"(d[i + 3]), "+r"(d[i + 4]), "+r"(d[i + 5]), \
      "+r"(d[i + 6]), "+r"(d[i + 7])
#define MATLOOM_BIND_16 MATLOOM_BIND(0)
#define MATLOOM_BIND_32 MATLOOM_BIND_16, MATLOOM_BIND(8)
#define MATLOOM_BIND_48 MATLOOM_BIND_32, MATLOOM_BIND(16)
#define MATLOOM_BIND_64 MATLOOM_BIND_48, MATLOOM_BIND(24)
#define MATLOOM_BIND_80 MATLOOM_BIND_64, MATLOOM_BIND(32)
#define MATLOOM_BIND_96 MATLOOM_BIND_80, MATLOOM_BIND(40)
#define MATLOOM_BIND_112 MATLOOM_BIND_96, MATLOOM_BIND(48)
#define MATLOOM_BIND_128 MATLOOM_BIND_112, MATLOOM_BIND(56)
#define MATLOOM_BIND_144 MATLOOM_BIND_128, MATLOOM_BIND(64)
#define MATLOOM_BIND_160 MATLOOM_BIND_144, MATLOOM_BIND(72)
#define MATLOOM_BIND_176 MATLOOM_BIND_160, MATLOOM_BIND(80)
#define MATLOOM_BIND_192 MATLOOM_BIND_176, MATLOOM_BIND(88)
#define MATLOOM_BIND_208 MATLOOM_BIND_192, MATLOOM_BIND(96)
#define MATLOOM_BIND_224 MATLOOM_BIND_208, MATLOOM_BIND(104)
#define MATLOOM_BIND_240 MATLOOM_BIND_224, MATLOOM_BIND(112)
#define MATLOOM_BIND_256 MATLOOM_BIND_240, MATLOOM_BIND(120)
// The inputs are bound as outputs so that their numbers come first, whatever N is.
#define MATLOOM_WIDTH(n, types, flags)                                                             \
  if constexpr (2 * Sums == n) {                                                                   \
    asm volatile("{.reg .pred p; setp.ne.b32 p, %2, 0; wgmma.mma_async.sync.aligned.m64n" #n types \
                 " {" MATLOOM_SUMS_##n "}, %0, %1, p" flags ";}"                                   \
                 : "+l"(a), "+l"(b), "+r"(adds), MATLOOM_BIND_##n);                                \
  }
#define MATLOOM_WIDTHS(w, x, y, z, ...) \
  MATLOOM_WIDTH(w, __VA_ARGS__)         \
  MATLOOM_WIDTH(x, __VA_ARGS__) MATLOOM_WIDTH(y, __VA_ARGS__) MATLOOM_WIDTH(z, __VA_ARGS__)
#define MATLOOM_WGMMA(name, types, flags)            \
  if constexpr (Op == Wgmma::name) {                 \
    MATLOOM_WIDTHS(16, 32, 48, 64, types, flags)     \
    MATLOOM_WIDTHS(80, 96, 112, 128, types, flags)   \
    MATLOOM_WIDTHS(144, 160, 176, 192, types, flags) \
    MATLOOM_WIDTHS(208, 224, 240, 256, types, flags) \
  }

/// Starts `d = a @ b`, plus `d` if `adds`. Sum `4 * g + 2 * h + e` of lane `l` of warp `w` is in
/// row `16 * w + 8 * h + l / 4` and column `8 * g + 2 * (l % 4) + e`.
template <Wgmma Op, int Sums>
__device__ __forceinline__ void wgmma(std::uint32_t (&d)[Sums], std::uint64_t a, std::uint64_t b,
                                      int adds) {
  static_assert(Sums % 8 == 0 && Sums <= 128);
  MATLOOM_WGMMA(f16_kk, "k16.f32.f16.f16", ", 1, 1, 0, 0")
  MATLOOM_WGMMA(f16_mk, "k16.f32.f16.f16", ", 1, 1, 1, 0")
  MATLOOM_WGMMA(f16_kn, "k16.f32.f16.f16", ", 1, 1, 0, 1")
  MATLOOM_WGMMA(f16_mn, "k16.f32.f16.f16", ", 1, 1, 1, 1")
  MATLOOM_WGMMA(bf16_kk, "k16.f32.bf16.bf16", ", 1, 1, 0, 0")
  MATLOOM_WGMMA(bf16_mk, "k16.f32.bf16.bf16", ", 1, 1, 1, 0")
  MATLOOM_WGMMA(bf16_kn, "k16.f32.bf16.bf16", ", 1, 1, 0, 1")
  MATLOOM_WGMMA(bf16_mn, "k16.f32.bf16.bf16", ", 1, 1, 1, 1")
  MATLOOM_WGMMA(u8_u8, "k32.s32.u8.u8", "")
  MATLOOM_WGMMA(i8_u8, "k32.s32.s8.u8", "")
  MATLOOM_WGMMA(u8_i8, "k32.s32.u8.s8", "")
  MATLOOM_WGMMA(i8_i8, "k32.s32.s8.s8", "")
  MATLOOM_WGMMA(tf32, "k8.f32.tf32.tf32", ", 1, 1")
  MATLOOM_WGMMA(e4m3_e4m3, "k32.f32.e4m3.e4m3", ", 1, 1")
  MATLOOM_WGMMA(e5m2_e4m3, "k32.f32.e5m2.e4m3", ", 1, 1")
  MATLOOM_WGMMA(e4m3_e5m2, "k32.f32.e4m3.e5m2", ", 1, 1")
  MATLOOM_WGMMA(e5m2_e5m2, "k32.f32.e5m2.e5m2", ", 1, 1")
}

// A's registers come after the sums, so their numbers depend on N. The second operand is unused.
#define MATLOOM_REGISTER_WIDTH(n, registers, types)                                                \
  if constexpr (2 * Sums == n) {                                                                   \
    asm volatile("{.reg .pred p; setp.ne.b32 p, %2, 0; wgmma.mma_async.sync.aligned.m64n" #n types \
                 " {" MATLOOM_SUMS_##n "}, {" registers "}, %0, p, 1, 1, 0;}"                      \
                 : "+l"(b), "+r"(unused), "+r"(adds), MATLOOM_BIND_##n                             \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]));                                    \
  }
#define MATLOOM_REGISTER_WIDTHS(types)                        \
  MATLOOM_REGISTER_WIDTH(64, "%35, %36, %37, %38", types)     \
  MATLOOM_REGISTER_WIDTH(96, "%51, %52, %53, %54", types)     \
  MATLOOM_REGISTER_WIDTH(128, "%67, %68, %69, %70", types)    \
  MATLOOM_REGISTER_WIDTH(160, "%83, %84, %85, %86", types)    \
  MATLOOM_REGISTER_WIDTH(192, "%99, %100, %101, %102", types) \
  MATLOOM_REGISTER_WIDTH(256, "%131, %132, %133, %134", types)

/// Starts `d += a @ b` for an A in four registers. Register `2 * g + h` of lane `l` has steps
/// `8 * g + 2 * (l % 4)` and the next of row `8 * h + l / 4`. B runs along K.
template <class Half, int Sums>
__device__ __forceinline__ void wgmma_from_registers(std::uint32_t (&d)[Sums],
                                                     const std::uint32_t* a, std::uint64_t b) {
  static_assert(Sums == 128 || (Sums % 16 == 0 && Sums >= 32 && Sums <= 96));
  int unused = 0, adds = 1;
  if constexpr (std::is_same_v<Half, f16>) {
    MATLOOM_REGISTER_WIDTHS("k16.f32.f16.f16")
  } else {
    MATLOOM_REGISTER_WIDTHS("k16.f32.bf16.bf16")
  }
}

/// Keeps the compiler from moving its own use of the sums across this point.
template <int Sums>
__device__ __forceinline__ void pin(std::uint32_t (&d)[Sums]) {
#pragma unroll
  for (int i = 0; i < Sums; ++i) asm volatile("" : "+r"(d[i])::"memory");
}

/// Comes between any other use of the sums and the products that follow.
__device__ __forceinline__ void begin_products() {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

/// Makes one group of the products started since the last call.
__device__ __forceinline__ void commit_products() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int Unfinished>
__device__ __forceinline__ void wait_for_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Unfinished) : "memory");
}

/// A warpgroup gives registers to the block's pool, or takes them from it.
template <int Count>
__device__ __forceinline__ void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Count));
}

template <int Count>
__device__ __forceinline__ void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Count));
}

}  // namespace matloom::gpu::cuda
