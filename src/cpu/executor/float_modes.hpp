// A thread's floating-point state. The rounding and denormal modes decide bits, so workers take the
// caller's. The flags for overflow and invalid operations go the other way, so that the caller sees
// them whichever thread raised them.
#pragma once

#include <cfenv>

namespace matloom::cpu {

inline constexpr int reported_flags = FE_OVERFLOW | FE_INVALID;

#if defined(__x86_64__)

// The kernels use SSE alone, whose flags have the values of the FE_ constants.
using FloatModes = unsigned;
inline FloatModes float_modes() { return __builtin_ia32_stmxcsr(); }
inline void set_float_modes(FloatModes modes) { __builtin_ia32_ldmxcsr(modes); }
inline int float_flags() { return static_cast<int>(float_modes()) & reported_flags; }
inline void raise_float_flags(int flags) { set_float_modes(float_modes() | flags); }

#else

using FloatModes = std::fenv_t;
inline FloatModes float_modes() {
  FloatModes modes;
  std::fegetenv(&modes);
  return modes;
}
inline void set_float_modes(const FloatModes& modes) { std::fesetenv(&modes); }
inline int float_flags() { return std::fetestexcept(reported_flags); }
inline void raise_float_flags(int flags) { std::feraiseexcept(flags); }

#endif

}  // namespace matloom::cpu
