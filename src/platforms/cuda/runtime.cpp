#include "platforms/cuda/runtime.hpp"

#include <dlfcn.h>

#include "core/allocator.hpp"
#include "core/fail.hpp"

namespace matloom::gpu::cuda {

const Platform& platform() {
  static const Platform& instance = *new CudaPlatform;  // for destructors that multiply
  return instance;
}

bool failed(cudaError_t status) {
  if (status != cudaSuccess) cudaGetLastError();
  return status != cudaSuccess;
}

void check(cudaError_t status, const char* action) {
  if (!failed(status)) return;
  fail(status == cudaErrorMemoryAllocation ? Error::Kind::memory : Error::Kind::runtime,
       "CUDA could not ", action, ": ", cudaGetErrorString(status));
}

bool made_room(cudaError_t status) {
  if (status != cudaErrorMemoryAllocation || UsingAllocator::allocator() == nullptr) return false;
  failed(status);
  int index = 0;
  check(cudaGetDevice(&index), "find the current GPU");
  UsingAllocator::allocator()->release_cache(Device::cuda(index));
  return true;
}

void* driver_function(const char* name) {
  void* const driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  void* const function = driver != nullptr ? dlsym(driver, name) : nullptr;
  if (function == nullptr) fail(Error::Kind::runtime, "the NVIDIA driver lacks ", name);
  return function;
}

}  // namespace matloom::gpu::cuda
