// Loops that do nothing but the operation whose peak rate they measure, on `threads` threads. The
// arithmetic ones are assembly, so that no compiler can shorten them.
#include <array>
#include <cstdint>
#include <cstring>

#include "array.hpp"

#if defined(__x86_64__)
#include <sys/syscall.h>
#include <unistd.h>
#define WIDEST_VECTORS __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define WIDEST_VECTORS
#endif

namespace bench {
namespace {

constexpr Word line_bytes = 64;
constexpr Word streams = 8;  // one stream alone leaves a core's prefetchers partly idle

WIDEST_VECTORS std::uint64_t read_streams(const char* data, Word bytes) {
  using Line = std::uint64_t __attribute__((vector_size(line_bytes)));
  const Word length = bytes / streams / line_bytes * line_bytes;
  Line sum{};
  for (Word offset = 0; offset < length; offset += line_bytes) {
    for (Word stream = 0; stream < streams; ++stream) {
      Line line;
      std::memcpy(&line, data + stream * length + offset, sizeof line);
      sum ^= line;
    }
  }
  std::uint64_t total = 0;
  for (int lane = 0; lane < 8; ++lane) total ^= sum[lane];
  return total;
}

}  // namespace

BENCH_EXPORT std::uint64_t read_memory(const char* data, Word bytes, Word threads) {
  const Word share = bytes / threads / line_bytes * line_bytes;
  std::uint64_t total = 0;
#pragma omp parallel for num_threads(threads) reduction(^ : total)
  for (Word thread = 0; thread < threads; ++thread) {
    total ^= read_streams(data + thread * share, share);
  }
  return total;
}

#if defined(__x86_64__)

// Twelve independent sums cover the latency of two FMA units.
#define FMA_LOOP(instruction, reg)                                                               \
  asm volatile("vzeroall\n vmovups (%1), %%" reg "14\n vmovups 64(%1), %%" reg                   \
               "15\n"                                                                            \
               "1:\n .irp i,0,1,2,3,4,5,6,7,8,9,10,11\n" instruction " %%" reg "14, %%" reg      \
               "15, %%" reg                                                                      \
               "\\i\n"                                                                           \
               ".endr\n dec %0\n jnz 1b\n vzeroupper"                                            \
               : "+r"(steps)                                                                     \
               : "r"(data)                                                                       \
               : "cc", "memory", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", \
                 "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15")

/// Each step is 12 FMAs of `lanes` floats, 8 or 16. `data` holds 32 floats.
BENCH_EXPORT void fma_steps(const float* data, Word steps, Word lanes, Word threads) {
#pragma omp parallel num_threads(threads) firstprivate(steps)
  if (lanes == 16) {
    FMA_LOOP("vfmadd231ps", "zmm");
  } else {
    FMA_LOOP("vfmadd231ps", "ymm");
  }
}

/// Each step is 12 dot products of 16 pairs of bf16. `data` holds 64 of them.
BENCH_EXPORT void bf16_steps(const void* data, Word steps, Word /*lanes*/, Word threads) {
#pragma omp parallel num_threads(threads) firstprivate(steps)
  FMA_LOOP("vdpbf16ps", "zmm");
}

/// Asks Linux for the tile registers, which a process must do before its first AMX instruction.
BENCH_EXPORT bool request_amx() {
  constexpr int request_permission = 0x1023;  // ARCH_REQ_XCOMP_PERM
  constexpr int tile_data = 18;               // XFEATURE_XTILEDATA
  return syscall(SYS_arch_prctl, request_permission, tile_data) == 0;
}

#define AMX_LOOP(multiply)                                                                      \
  asm volatile(                                                                                 \
      "ldtilecfg (%2)\n .irp i,4,5,6,7\n tileloadd (%1,%3,1), %%tmm\\i\n .endr\n"               \
      "1:\n" multiply " %%tmm6, %%tmm4, %%tmm0\n" multiply " %%tmm7, %%tmm4, %%tmm1\n" multiply \
      " %%tmm6, %%tmm5, %%tmm2\n" multiply                                                      \
      " %%tmm7, %%tmm5, %%tmm3\n dec %0\n jnz 1b\n tilerelease"                                 \
      : "+r"(steps)                                                                             \
      : "r"(data), "r"(config.data()), "r"(line_bytes)                                          \
      : "cc", "memory")

/// Each step is 4 products of full tiles, of bytes or of bf16. `data` holds one tile: 1 KiB.
BENCH_EXPORT void amx_steps(const void* data, Word steps, Word element_bytes, Word threads) {
  std::array<std::uint8_t, 64> config{1};  // palette 1
  for (int tile = 0; tile < 8; ++tile) {
    config[16 + 2 * tile] = line_bytes;  // bytes in a row
    config[48 + tile] = 16;              // rows
  }
#pragma omp parallel num_threads(threads) firstprivate(steps)
  if (element_bytes == 1) {
    AMX_LOOP("tdpbssd");
  } else {
    AMX_LOOP("tdpbf16ps");
  }
}

#endif

}  // namespace bench
