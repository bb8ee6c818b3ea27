// Asynchronous copies for a pipeline: in groups that end in order, and filled up with zeros. They
// need Ampere.
#pragma once

namespace matloom::cuda {

__device__ __forceinline__ unsigned shared_address(const void* shared) {
  return static_cast<unsigned>(__cvta_generic_to_shared(shared));
}

/// Starts to write `Bytes` (4, 8 or 16) at the shared address `to`: the first `valid` from `from`,
/// and then zeros. Unless `valid` is 0, the memory checker wants all `Bytes` within an allocation.
template <int Bytes>
__device__ __forceinline__ void copy_or_zero(unsigned to, const void* from, int valid) {
  if constexpr (Bytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(valid));
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(to), "l"(from), "n"(Bytes),
                 "r"(valid));
  }
}

/// Likewise, but all of the bytes come from `from` if `reads`, and none if not. That is cheaper.
template <int Bytes>
__device__ __forceinline__ void copy_whole_or_zero(unsigned to, const void* from, bool reads) {
#define MATLOOM_COPY(cache)                                           \
  asm volatile("{.reg .pred p; setp.eq.b32 p, %3, 0; cp.async." cache \
               ".shared.global [%0], [%1], %2, p;}" ::"r"(to),        \
               "l"(from), "n"(Bytes), "r"(int{reads}))
  if constexpr (Bytes == 16) {
    MATLOOM_COPY("cg");
  } else {
    MATLOOM_COPY("ca");
  }
#undef MATLOOM_COPY
}

/// Makes a group, which may be empty, of the copies that this thread has started since the last.
__device__ __forceinline__ void close_copy_group() { asm volatile("cp.async.commit_group;"); }

/// Waits for all but the thread's newest `Pending` groups. Other threads see them after a barrier.
template <int Pending>
__device__ __forceinline__ void wait_for_copy_groups() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}

}  // namespace matloom::cuda
