// Whether this process may run AMX instructions. The library and the header-only tiles both ask.
#pragma once

#if defined(__x86_64__) && defined(__linux__)
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>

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

/// Linux lets a process use AMX's registers only after it has asked; the grant covers all threads.
inline bool amx_granted() {
  constexpr int request_permission = 0x1023;
  constexpr int tile_data = 18;
  static const bool granted = syscall(SYS_arch_prctl, request_permission, tile_data) == 0;
  return granted;
}

}  // namespace matloom::detail
#endif
