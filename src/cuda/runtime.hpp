// The CUDA runtime with its statuses turned into `Error`s.
#pragma once

#include <cuda_runtime_api.h>

#include <string>

#include "core/backend.hpp"
#include "cuda/backend.hpp"
#include "cuda/planner.hpp"

namespace matloom::cuda {

/// Throws unless `status` is success. `action` completes "CUDA could not ...".
void check(cudaError_t status, const char* action);

/// Refuses a device that this machine does not have.
Gpu find_gpu(Device device);

/// Gives the calling thread the current device's context. The runtime does so when it needs one,
/// and the driver's own functions never do.
void enter_context();

/// Lets a kernel ask for all the shared memory of the current device.
void allow_shared_memory(const void* kernel);

/// Makes a device the calling thread's current one, until the end of the scope.
class DeviceScope {
 public:
  explicit DeviceScope(Device device);
  ~DeviceScope();
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;

 private:
  int previous_ = 0;
  bool changed_ = false;
};

/// Lets this thread make calls that a stream capture, its own or another thread's, would forbid.
class RelaxedCapture {
 public:
  RelaxedCapture();
  ~RelaxedCapture();
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

/// Refuses memory that is neither `device`'s nor managed. A kernel that faulted on it would end all
/// use of the GPU in this process.
void check_memory(const char* name, const void* pointer, Device device, void* stream);

/// The same for the operands and scalars of a problem, and for one whose A is sparse.
void check_dense_memory(const Problem& problem);
void check_memory_but_a(const Problem& problem);

Buffer allocate_on_stream(std::size_t bytes, Device device, cudaStream_t stream);
/// On the problem's stream. Null for no bytes.
Buffer allocate_workspace(std::size_t bytes, const Problem& problem);

/// Memory that belongs to no stream or graph. Dropping it waits for the work that may still use it,
/// on whichever stream.
Buffer allocate_lasting(std::size_t bytes, Device device);

std::string describe_gpus();

}  // namespace matloom::cuda
