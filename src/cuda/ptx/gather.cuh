// Loads for kernels that stream indices and gather through them.
#pragma once

#include <cstdint>

namespace matloom::cuda {

/// Makes the compiler keep `pointer` in registers. It would otherwise compute it again at each use.
template <class T>
__device__ __forceinline__ void keep(T*& pointer) {
  asm volatile("" : "+l"(pointer));
}

/// `base + index * bytes` in one instruction, which the compiler does not move into a branch.
template <class T>
__device__ __forceinline__ const T* indexed(const T* base, int index, int bytes) {
  const T* address;
  asm volatile("mad.wide.s32 %0, %1, %2, %3;" : "=l"(address) : "r"(index), "r"(bytes), "l"(base));
  return address;
}

/// Says whether the L2 cache should drop what is loaded before anything else.
__device__ __forceinline__ std::uint64_t eviction_policy(bool first) {
  std::uint64_t policy = 0;
#if __CUDA_ARCH__ >= 800
  if (first) {
    asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
  } else {
    asm("createpolicy.fractional.L2::evict_normal.b64 %0;" : "=l"(policy));
  }
#endif
  return policy;
}

/// Takes no room in the L1 cache, and brings what follows into the L2.
__device__ __forceinline__ uint4 load_streamed(const uint4* from, std::uint64_t policy) {
#if __CUDA_ARCH__ >= 800
  uint4 x;
  asm volatile(
      "ld.global.nc.L1::no_allocate.L2::cache_hint.L2::256B.v4.u32 {%0, %1, %2, %3}, [%4], %5;"
      : "=r"(x.x), "=r"(x.y), "=r"(x.z), "=r"(x.w)
      : "l"(from), "l"(policy));
  return x;
#else
  return __ldg(from);
#endif
}

}  // namespace matloom::cuda
