// Intel AMX, for bf16 and bytes; everything else is AVX-512's.
#include "cpu/isa/simd_avx512.hpp"
#include "cpu/isa/tables.hpp"
#include "cpu/kernels/engine.hpp"
#include "matloom/detail/amx_instructions.hpp"

namespace matloom::cpu {
namespace {

template <DType Type>
using ElementOf =
    std::conditional_t<Type == DType::bf16, bf16,
                       std::conditional_t<Type == DType::i8, std::int8_t, std::uint8_t>>;

struct SavedState {
  detail::AmxConfig config{0, {}, {}, {}};
  std::byte tiles[8][1024] = {};
};
thread_local constinit SavedState callers;

struct Amx {
  using Simd = Avx512<>;

  /// Our caller may be using AMX on this thread too. Its configuration and registers are saved
  /// here, and `release` restores them.
  static void acquire() {
    detail::amx_read_config(callers.config);
    for_constants<8>([](auto i) {
      if (callers.config.rows[i] != 0) store<i>(callers.tiles[i], 64);
    });
    static constexpr detail::AmxConfig config;
    detail::amx_configure(config);
  }
  /// If the caller had no configuration, the thread is left without one. That spares Linux 8 KiB of
  /// state on each context switch, and lets the core sleep deeply.
  static void release() {
    if (callers.config.palette == 0) return detail::amx_release();
    detail::amx_configure(callers.config);
    for_constants<8>([](auto i) {
      if (callers.config.rows[i] != 0) load<i>(callers.tiles[i], 64);
    });
  }

  template <int T>
  MATLOOM_INLINE static void zero() {
    detail::amx_zero<T>();
  }
  template <int T>
  MATLOOM_INLINE static void load(const std::byte* from, Index stride) {
    detail::amx_load<T>(from, stride);
  }
  template <int T>
  MATLOOM_INLINE static void stream(const std::byte* from, Index stride) {
    detail::amx_stream<T>(from, stride);
  }
  template <int T>
  MATLOOM_INLINE static void store(std::byte* to, Index stride) {
    detail::amx_store<T>(to, stride);
  }

  template <DType A, DType B, int Sum, int Left, int Right>
  MATLOOM_INLINE static void mad() {
    detail::amx_dot<ElementOf<A>, ElementOf<B>, Sum, Left, Right>();
  }
};

}  // namespace

constinit const Isa amx_isa =
    EngineFormats<Amx>::isa("amx", &avx512_kernels, &avx512_vnni_pairs, avx512_vnni_rounded);

}  // namespace matloom::cpu
