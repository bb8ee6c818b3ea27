// From Hopper on, each kernel of a call but the first is started before the one ahead of it has
// ended, which hides the gap between them. For a kernel launched the ordinary way these do nothing.
#pragma once

namespace matloom::cuda {

/// Waits until the kernel ahead has ended and its writes are visible. Every kernel must call it: a
/// kernel further behind relies on that too.
__device__ __forceinline__ void wait_for_earlier_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// Lets the next kernel start once every block has called this or ended.
__device__ __forceinline__ void admit_next_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

}  // namespace matloom::cuda
