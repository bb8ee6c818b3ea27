// The CUDA runtime with its statuses turned into `Error`s.
#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <string>

#include "core/backend.hpp"
#include "gpu/planner.hpp"

struct CUctx_st;

namespace matloom::cuda {

/// Takes a failure off the thread's record, where a later call would find it.
bool failed(cudaError_t status);

/// Throws unless `status` is success. `action` completes "CUDA could not ...".
void check(cudaError_t status, const char* action);

/// If `status` is a lack of memory, has the thread's allocator release its cache, and says whether
/// the call is worth another try.
bool made_room(cudaError_t status);

/// Checks a call that may have to load a kernel, which takes memory on the current device.
template <class Call>
void check_loading(Call call, const char* action) {
  const cudaError_t status = call();
  check(made_room(status) ? call() : status, action);
}

/// A function of the driver, as of CUDA 12.0. It is found through the runtime, because the library
/// must load where there is no driver to link.
void* driver_function(const char* name);

/// Refuses a device that this machine does not have.
const Gpu& find_gpu(Device device);

/// Our own pool of stream-ordered memory, so that the settings of the default one stay the
/// program's. Null on a GPU that has no pools.
cudaMemPool_t find_pool(Device device);

/// Gives the calling thread a context on a device, until the end of the scope. Then the thread has
/// its old context again, or none. Nearly every call of the runtime needs such a scope: in a thread
/// without a context, it would open one on the first GPU.
class DeviceScope {
 public:
  explicit DeviceScope(Device device);
  ~DeviceScope();
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;

 private:
  CUctx_st* previous_ = nullptr;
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

/// Whether `call` succeeds on `device`, whatever is being captured. For deleters and others that
/// may not throw; a broken device or stream fails the next call on it too.
template <class Call>
bool succeeds_on(Device device, Call call) noexcept {
  try {
    const DeviceScope scope(device);
    const RelaxedCapture relaxed;
    return !failed(call());
  } catch (const std::exception&) {
    return false;
  }
}

/// Any thread may drop these. They are made on `device`, which must be current.
using OwnedEvent = std::shared_ptr<CUevent_st>;
using OwnedStream = std::shared_ptr<CUstream_st>;
OwnedEvent make_event(Device device, unsigned flags);
/// It waits for no other stream, and so may work while one is being captured.
OwnedStream make_stream(Device device);

/// Whether work on `stream`, of the current device, goes into a graph instead of being run.
bool is_capturing(void* stream);

std::string describe_gpus();

}  // namespace matloom::cuda
