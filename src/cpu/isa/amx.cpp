// Intel AMX, for bf16 and bytes; everything else is AVX-512's.
//
// The instructions are assembly because GCC 12's intrinsics under-declare the memory they touch,
// which lets the optimiser delete the stores that a tile load depends on.
#include "cpu/isa/simd_avx512.hpp"
#include "cpu/isa/tables.hpp"
#include "cpu/kernels/engine.hpp"

namespace matloom::cpu {
namespace {

/// The operand of `ldtilecfg`: palette 1, with all eight registers at their full size.
struct alignas(64) TileConfig {
  std::uint8_t palette = 1;
  std::uint8_t start_row_and_reserved[15] = {};
  std::uint16_t row_bytes[16] = {64, 64, 64, 64, 64, 64, 64, 64};
  std::uint8_t rows[16] = {16, 16, 16, 16, 16, 16, 16, 16};
};

struct SavedState {
  TileConfig config{0, {}, {}, {}};
  std::byte tiles[8][1024] = {};
};
thread_local constinit SavedState callers;

struct Amx {
  using Simd = Avx512<>;

  /// The configuration is per thread. If the caller has one, it may have tiles too, and gets all
  /// back.
  static void acquire() {
    asm volatile("sttilecfg %0" : "=m"(callers.config));
    for_constants<8>([](auto i) {
      if (callers.config.rows[i] != 0) store<i>(callers.tiles[i], 64);
    });
    static constexpr TileConfig config;
    asm volatile("ldtilecfg %0" : : "m"(config));
  }
  /// No configuration spares the kernel 8 KiB of state on each context switch, and lets the core
  /// sleep deeply.
  static void release() {
    if (callers.config.palette == 0) {
      asm volatile("tilerelease");
      return;
    }
    asm volatile("ldtilecfg %0" : : "m"(callers.config));
    for_constants<8>([](auto i) {
      if (callers.config.rows[i] != 0) load<i>(callers.tiles[i], 64);
    });
  }

  template <int T>
  MATLOOM_INLINE static void zero() {
    asm volatile("tilezero %%tmm%c0" : : "i"(T));
  }
  template <int T>
  MATLOOM_INLINE static void load(const std::byte* from, Index stride) {
    asm volatile("tileloadd (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(stride), "i"(T) : "memory");
  }
  /// A load that does not push other lines out of the L1 cache.
  template <int T>
  MATLOOM_INLINE static void stream(const std::byte* from, Index stride) {
    asm volatile("tileloaddt1 (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(stride), "i"(T) : "memory");
  }
  template <int T>
  MATLOOM_INLINE static void store(std::byte* to, Index stride) {
    asm volatile("tilestored %%tmm%c2, (%0,%1,1)" : : "r"(to), "r"(stride), "i"(T) : "memory");
  }

  template <DType A, DType B, int Sum, int Left, int Right>
  MATLOOM_INLINE static void mad() {
#define MATLOOM_DOT(name) \
  asm volatile(name " %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(Sum), "i"(Left), "i"(Right))
    if constexpr (A == DType::bf16) MATLOOM_DOT("tdpbf16ps");
    if constexpr (A == DType::i8 && B == DType::i8) MATLOOM_DOT("tdpbssd");
    if constexpr (A == DType::i8 && B == DType::u8) MATLOOM_DOT("tdpbsud");
    if constexpr (A == DType::u8 && B == DType::i8) MATLOOM_DOT("tdpbusd");
    if constexpr (A == DType::u8 && B == DType::u8) MATLOOM_DOT("tdpbuud");
#undef MATLOOM_DOT
  }
};

}  // namespace

constinit const Isa amx_isa = EngineFormats<Amx>::isa("amx", &avx512_kernels, &avx512_vnni_pairs);

}  // namespace matloom::cpu
