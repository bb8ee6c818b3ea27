// Copies from global to shared memory that pass through no register, so a thread can have any
// number in flight. Before Ampere, and below 4 bytes, they are plain loads and stores.
#pragma once

namespace matloom::cuda {

/// The innermost cache that a copy passes through. Only 16-byte copies can bypass L1.
enum class Cache { l1, l2 };

/// Starts a copy of one `T`, which both addresses must be aligned to.
template <Cache Level, class T>
__device__ __forceinline__ void copy_async(T* shared, const T* global) {
#if __CUDA_ARCH__ >= 800
  const auto to = static_cast<unsigned>(__cvta_generic_to_shared(shared));
  if constexpr (sizeof(T) == 16 && Level == Cache::l2) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(global) : "memory");
  } else if constexpr (sizeof(T) >= 4) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(to), "l"(global), "n"(sizeof(T))
                 : "memory");
  } else {
    *shared = *global;
  }
#else
  *shared = *global;
#endif
}

/// Waits for the calling thread's copies. Other threads see them after a barrier.
__device__ __forceinline__ void wait_for_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

}  // namespace matloom::cuda
