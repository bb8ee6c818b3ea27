// GPU memory: where a pointer lies, and where workspace comes from.
#pragma once

#include "platforms/cuda/runtime.hpp"

namespace matloom::cuda {

/// Refuses memory that is neither `device`'s nor managed. A kernel that faulted on it would end all
/// use of the GPU in this process.
void check_memory(const char* name, const void* pointer, Device device, void* stream);

/// The same for the operands and scalars of a problem, and for one whose A is sparse.
void check_dense_memory(const Problem& problem);
void check_memory_but_a(const Problem& problem);

/// From the thread's `Allocator` if it has one, else from our pool. On a GPU without pools,
/// dropping it waits for the stream. `device` must be current.
Buffer allocate_on_stream(std::size_t bytes, Device device, cudaStream_t stream);
/// On the problem's stream. Null for no bytes.
Buffer allocate_workspace(std::size_t bytes, const Problem& problem);

/// Memory that belongs to no stream or graph. Dropping it waits for the work that may still use it,
/// on whichever stream.
Buffer allocate_lasting(std::size_t bytes, Device device);

}  // namespace matloom::cuda
