// Whether this process may run AMX instructions. The library and the header-only tiles both ask.
#pragma once

#if defined(__x86_64__) && defined(__linux__)
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>

namespace matloom::detail {

/// Tests bits of CPUID's leaf 7. Clang 14's `__builtin_cpu_supports` knows none of the newer ones.
inline bool has_extended_features(unsigned subleaf, unsigned eax_bits, unsigned edx_bits) {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  return __get_cpuid_count(7, subleaf, &eax, &ebx, &ecx, &edx) != 0 &&
         (eax & eax_bits) == eax_bits && (edx & edx_bits) == edx_bits;
}

inline bool has_amx() {
  constexpr unsigned bf16_tile_int8_bits = 1U << 22 | 1U << 24 | 1U << 25;
  return has_extended_features(0, 0, bf16_tile_int8_bits);
}

enum class AmxPermission : unsigned char { not_asked, granted, refused };
inline std::atomic<AmxPermission> amx_permission{AmxPermission::not_asked};

/// Whether `request_amx` can be expected to succeed. It changes nothing.
inline bool amx_offered() {
  if (!has_amx() || amx_permission == AmxPermission::refused) return false;
  constexpr unsigned tile_state_bits = 3U << 17;  // set if the kernel saves those registers
  unsigned low = 0, high = 0;
  asm volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return (low & tile_state_bits) == tile_state_bits;
}

/// Linux lets a process use AMX's registers only after it has asked. The grant covers all threads
/// and cannot be undone. It enlarges signal frames, so that `sigaltstack` refuses a small stack.
/// Ask only when AMX instructions are about to run.
inline bool request_amx() {
  constexpr int request_permission = 0x1023;
  constexpr int tile_data = 18;
  if (AmxPermission known = amx_permission; known == AmxPermission::not_asked) {
    const bool granted = syscall(SYS_arch_prctl, request_permission, tile_data) == 0;
    amx_permission.compare_exchange_strong(
        known, granted ? AmxPermission::granted : AmxPermission::refused);
  }
  return amx_permission == AmxPermission::granted;
}

}  // namespace matloom::detail
#endif
