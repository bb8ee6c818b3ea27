// Stands in for the CUDA runtime on a machine that we lack: three H100s, the last without memory
// pools. It records the calls and runs no kernel, and its "GPU memory" is the host's.
#pragma once

#include <atomic>
#include <string>
#include <vector>

namespace matloom::gpu::cuda::stand_in {

inline constexpr int gpus = 3;
inline constexpr int gpu_without_pools = 2;
/// What a pool may keep, which is a fraction of each GPU's memory.
inline constexpr std::size_t kept_bytes = 64 << 20;
/// The limit that a pool was last given.
inline std::atomic<std::size_t> pool_limit;

/// Whether a context was opened on each GPU. As in CUDA, `cudaSetDevice` opens one, and other calls
/// open the first GPU's in a thread that has none.
inline std::atomic<bool> opened[gpus];

/// The GPU of this thread's context, or -1.
inline thread_local int current = -1;
/// The functions that this thread has called.
inline thread_local std::vector<std::string> calls;
/// The name of a function that this thread will find to be out of memory.
inline thread_local std::string starved;
inline thread_local bool capturing = false;
/// Whether kernels' attributes and the registrations of memory are lost, until one is made again.
inline thread_local bool was_reset = false;

}  // namespace matloom::gpu::cuda::stand_in
