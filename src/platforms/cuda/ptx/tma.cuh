// Hopper's tensor memory accelerator, which copies boxes of an array between global and shared
// memory, and the barriers that count its bytes. Shared memory is named by 32-bit addresses.
#pragma once

#include <cuda.h>

#include <cstdint>

namespace matloom::gpu::cuda {

using SharedAddress = std::uint32_t;

inline constexpr int barrier_bytes = 8;

/// True for one lane of a warp, always the same. Unlike a comparison, this tells the compiler so,
/// and it then issues an instruction with uniform operands directly and not in a loop over the
/// lanes.
__device__ __forceinline__ bool is_elected() {
  int elected = 0;
  asm volatile("{.reg .pred p; elect.sync _|p, 0xffffffff; selp.b32 %0, 1, 0, p;}" : "=r"(elected));
  return elected != 0;
}

__device__ __forceinline__ void make_barrier(SharedAddress barrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}

/// Comes between making barriers and the synchronisation after which others use them.
__device__ __forceinline__ void publish_barriers() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

/// For whole warps, which unlike with `__syncthreads` may reach it at different places.
__device__ __forceinline__ void wait_at_block_barrier() {
  asm volatile("bar.warp.sync 0xffffffff; bar.sync 0, %0;" ::"r"(blockDim.x) : "memory");
}

/// The two halves of the cluster's barrier.
__device__ __forceinline__ void arrive_at_cluster() {
  asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
}

__device__ __forceinline__ void wait_for_cluster() {
  asm volatile("barrier.cluster.wait;" ::: "memory");
}

/// In a kernel without clusters, each block is one.
__device__ __forceinline__ int rank_in_cluster() {
  return static_cast<int>(__clusterRelativeBlockRank());
}

/// Waits until the phase of this parity is over. On a new barrier, phase 1 counts as over.
__device__ __forceinline__ void wait_for_phase(SharedAddress barrier, int parity) {
  asm volatile(
      "{.reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;"
      "@!done bra again;}" ::"r"(barrier),
      "r"(parity)
      : "memory");
}

/// Whether it is, without waiting.
__device__ __forceinline__ bool is_over(SharedAddress barrier, int parity) {
  int over = 0;
  asm volatile(
      "{.reg .pred p; mbarrier.test_wait.parity.shared::cta.b64 p, [%1], %2; selp.b32 %0, 1, 0, p;}"
      : "=r"(over)
      : "r"(barrier), "r"(parity)
      : "memory");
  return over != 0;
}

/// Arrives, and makes the phase last until copies have brought `bytes` as well.
__device__ __forceinline__ void expect_bytes(SharedAddress barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
               : "memory");
}

/// Arrives at the barrier with the same address in another block of the cluster.
__device__ __forceinline__ void arrive_in(int block, SharedAddress barrier) {
  asm volatile(
      "{.reg .b32 there; mapa.shared::cluster.u32 there, %0, %1;"
      "mbarrier.arrive.shared::cluster.b64 _, [there];}" ::"r"(barrier),
      "r"(block)
      : "memory");
}

/// A place in a mapped array, innermost coordinate first.
struct Corner {
  int x;
  int y;
  int z;
};

__device__ __forceinline__ void prefetch_map(const CUtensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

/// Into L2. The address and the count are multiples of 16.
__device__ __forceinline__ void prefetch_bytes(const void* first, int count) {
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(first), "r"(count));
}

/// What lies outside the array arrives as zeros, and is counted.
__device__ __forceinline__ void load_box(SharedAddress to, const CUtensorMap& map, Corner at,
                                         SharedAddress barrier) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%2, %3, %4}], [%5];" ::"r"(to),
      "l"(&map), "r"(at.x), "r"(at.y), "r"(at.z), "r"(barrier)
      : "memory");
}

/// Loads into the same place, and counts at the same barrier, in each block of the mask.
__device__ __forceinline__ void load_box(SharedAddress to, const CUtensorMap& map, Corner at,
                                         SharedAddress barrier, std::uint16_t blocks) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
      ".multicast::cluster [%0], [%1, {%2, %3, %4}], [%5], %6;" ::"r"(to),
      "l"(&map), "r"(at.x), "r"(at.y), "r"(at.z), "r"(barrier), "h"(blocks)
      : "memory");
}

/// Comes between a thread's writes to shared memory and the barrier before they are stored.
__device__ __forceinline__ void publish_to_tma() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

/// What L2 does with the lines of a store: evicts them before all others, or in their turn.
__device__ __forceinline__ std::uint64_t eviction_policy(bool first) {
  std::uint64_t early = 0, normal = 0;
  asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(early));
  asm("createpolicy.fractional.L2::evict_normal.b64 %0;" : "=l"(normal));
  return first ? early : normal;
}

/// What would lie outside the array is dropped.
__device__ __forceinline__ void store_box(const CUtensorMap& map, Corner at, SharedAddress from,
                                          std::uint64_t policy) {
  asm volatile(
      "cp.async.bulk.tensor.3d.global.shared::cta.bulk_group.L2::cache_hint"
      " [%0, {%1, %2, %3}], [%4], %5; cp.async.bulk.commit_group;" ::"l"(&map),
      "r"(at.x), "r"(at.y), "r"(at.z), "r"(from), "l"(policy)
      : "memory");
}

/// Waits until all but the calling thread's last `Unread` stores have read their shared memory.
template <int Unread>
__device__ __forceinline__ void wait_for_stores() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(Unread) : "memory");
}

/// Stores four 8x8 matrices of 16-bit elements, a pair of each from every lane. Lanes `8 * i` to
/// `8 * i + 7` name the rows of matrix `i`.
__device__ __forceinline__ void store_matrices(SharedAddress row, const std::uint32_t (&pairs)[4]) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(row),
               "r"(pairs[0]), "r"(pairs[1]), "r"(pairs[2]), "r"(pairs[3])
               : "memory");
}

/// The same, with each matrix transposed.
__device__ __forceinline__ void store_transposes(SharedAddress row,
                                                 const std::uint32_t (&pairs)[4]) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(row),
               "r"(pairs[0]), "r"(pairs[1]), "r"(pairs[2]), "r"(pairs[3])
               : "memory");
}

}  // namespace matloom::gpu::cuda
