// AMX's instructions, for the library's kernels and for the header-only tiles.
//
// They are assembly because GCC 12's intrinsics under-declare the memory that they touch, which
// lets the optimiser delete the stores that a tile load depends on. Assembly also needs no compiler
// flag. Register numbers are immediates, so they are template arguments.
#pragma once

#if defined(__x86_64__)
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "matloom/half.hpp"

// A copy that was not inlined could come from a file that is compiled with other flags.
#define MATLOOM_AMX_INLINE __attribute__((always_inline)) inline

namespace matloom::detail {

/// The shapes of a thread's registers. By default all eight have their full size.
struct alignas(64) AmxConfig {
  std::uint8_t palette = 1;  ///< 0 if the thread has no configuration
  std::uint8_t start_row_and_reserved[15] = {};
  std::uint16_t row_bytes[16] = {64, 64, 64, 64, 64, 64, 64, 64};
  std::uint8_t rows[16] = {16, 16, 16, 16, 16, 16, 16, 16};
};

/// Also clears every register.
MATLOOM_AMX_INLINE void amx_configure(const AmxConfig& config) {
  asm volatile("ldtilecfg %0" : : "m"(config));
}

/// `to` is an `AmxConfig`, or other memory of that size.
template <class Memory>
MATLOOM_AMX_INLINE void amx_read_config(Memory& to) {
  static_assert(sizeof to == sizeof(AmxConfig));
  asm volatile("sttilecfg %0" : "=m"(to));
}

/// Leaves the thread without a configuration.
MATLOOM_AMX_INLINE void amx_release() { asm volatile("tilerelease"); }

template <int number>
MATLOOM_AMX_INLINE void amx_zero() {
  asm volatile("tilezero %%tmm%c0" : : "i"(number));
}

/// `stride` is the bytes from one row to the next.
template <int number>
MATLOOM_AMX_INLINE void amx_load(const void* from, std::ptrdiff_t stride) {
  asm volatile("tileloadd (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(stride), "i"(number) : "memory");
}

/// A load that does not push other data out of the L1 cache.
template <int number>
MATLOOM_AMX_INLINE void amx_stream(const void* from, std::ptrdiff_t stride) {
  asm volatile("tileloaddt1 (%0,%1,1), %%tmm%c2"
               :
               : "r"(from), "r"(stride), "i"(number)
               : "memory");
}

template <int number>
MATLOOM_AMX_INLINE void amx_store(void* to, std::ptrdiff_t stride) {
  asm volatile("tilestored %%tmm%c2, (%0,%1,1)" : : "r"(to), "r"(stride), "i"(number) : "memory");
}

/// Adds the product of the registers `left` and `right` to `sum`. Their elements `A` and `B` are
/// both `bf16`, or bytes of any signs.
template <class A, class B, int sum, int left, int right>
MATLOOM_AMX_INLINE void amx_dot() {
#define MATLOOM_DOT(name) \
  asm volatile(name " %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(sum), "i"(left), "i"(right))
  if constexpr (std::is_same_v<A, bf16>) {
    MATLOOM_DOT("tdpbf16ps");
  } else if constexpr (std::is_signed_v<A>) {  // NOLINT(bugprone-branch-clone)
    if constexpr (std::is_signed_v<B>) MATLOOM_DOT("tdpbssd");
    if constexpr (std::is_unsigned_v<B>) MATLOOM_DOT("tdpbsud");
  } else {
    if constexpr (std::is_signed_v<B>) MATLOOM_DOT("tdpbusd");
    if constexpr (std::is_unsigned_v<B>) MATLOOM_DOT("tdpbuud");
  }
#undef MATLOOM_DOT
}

}  // namespace matloom::detail

#undef MATLOOM_AMX_INLINE
#endif
