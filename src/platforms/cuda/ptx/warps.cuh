// What some warps of a block do together, and what the lanes of one warp do.
#pragma once

namespace matloom::cuda {

/// A barrier for whole warps that may wait in different places of the code.
template <int Barrier>
__device__ __forceinline__ void sync_warps(int threads) {
  asm volatile("barrier.sync %0, %1;" ::"n"(Barrier), "r"(threads) : "memory");
}

/// Transposes 8 by 8 halves, of which lane `4 * g + t` has word t of row g.
__device__ __forceinline__ unsigned transpose_halves(unsigned word) {
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(word));
  return word;
}

}  // namespace matloom::cuda
