// Accesses to shared memory by its 32-bit addresses, which the compiler leaves in their order.
#pragma once

#include "platforms/cuda/ptx/tma.cuh"

namespace matloom::gpu::cuda {

__device__ __forceinline__ std::uint32_t load_shared(SharedAddress from) {
  std::uint32_t word;
  asm volatile("ld.shared.b32 %0, [%1];" : "=r"(word) : "r"(from) : "memory");
  return word;
}

__device__ __forceinline__ uint2 load_shared_pair(SharedAddress from) {
  uint2 pair;
  asm volatile("ld.shared.v2.b32 {%0, %1}, [%2];"
               : "=r"(pair.x), "=r"(pair.y)
               : "r"(from)
               : "memory");
  return pair;
}

__device__ __forceinline__ void store_shared(SharedAddress to, std::uint32_t word) {
  asm volatile("st.shared.b32 [%0], %1;" ::"r"(to), "r"(word) : "memory");
}

__device__ __forceinline__ void store_shared(SharedAddress to, std::uint32_t first,
                                             std::uint32_t second) {
  asm volatile("st.shared.v2.b32 [%0], {%1, %2};" ::"r"(to), "r"(first), "r"(second) : "memory");
}

/// The same place in another block of the cluster.
__device__ __forceinline__ SharedAddress address_in(int block, SharedAddress own) {
  SharedAddress there;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(there) : "r"(own), "r"(block));
  return there;
}

/// Stores four words in any block of the cluster, and counts their bytes at a barrier there.
__device__ __forceinline__ void send(SharedAddress to, const std::uint32_t* words,
                                     SharedAddress barrier) {
  asm volatile(
      "st.async.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], {%1, %2, %3, %4}, "
      "[%5];" ::"r"(to),
      "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3]), "r"(barrier)
      : "memory");
}

}  // namespace matloom::gpu::cuda
