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

/// Takes no room in the L1 cache, and brings what follows into the L2.
__device__ __forceinline__ uint4 load_streamed(const uint4* from) {
#if __CUDA_ARCH__ >= 800
  uint4 x;
  asm volatile("ld.global.nc.L1::no_allocate.L2::256B.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(x.x), "=r"(x.y), "=r"(x.z), "=r"(x.w)
               : "l"(from));
  return x;
#else
  return __ldg(from);
#endif
}

}  // namespace matloom::cuda
