// Accesses to global memory that C++ has no words for.
#pragma once

#include <cstdint>

#include "matloom/detail/host_device.hpp"

namespace matloom::cuda {

__device__ __forceinline__ void prefetch_to_l2(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

/// A store under a predicate. For an `if`, the compiler branches round the store and all that leads
/// to it.
template <class T>
__device__ __forceinline__ void store_if(bool wanted, T* to, T value) {
  const int test = wanted ? 1 : 0;
  if constexpr (sizeof(T) == 1) {
    asm volatile("{.reg .pred p; setp.ne.b32 p, %0, 0; @p st.global.b8 [%1], %2;}" ::"r"(test),
                 "l"(to), "r"(static_cast<int>(value))
                 : "memory");
  } else if constexpr (sizeof(T) == 2) {
    asm volatile("{.reg .pred p; setp.ne.b32 p, %0, 0; @p st.global.b16 [%1], %2;}" ::"r"(test),
                 "l"(to), "h"(detail::bit_cast<std::uint16_t>(value))
                 : "memory");
  } else {
    asm volatile("{.reg .pred p; setp.ne.b32 p, %0, 0; @p st.global.b32 [%1], %2;}" ::"r"(test),
                 "l"(to), "r"(detail::bit_cast<std::uint32_t>(value))
                 : "memory");
  }
}

}  // namespace matloom::cuda
