// CMakeLists.txt has the linker divert each function that is named with STAND_IN here.
#include "stand_in.hpp"

#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <cstdlib>
#include <cstring>
#include <map>
#include <set>

#define STAND_IN(name) extern "C" cudaError_t __wrap_##name

namespace matloom::gpu::cuda::stand_in {
namespace {

int contexts[gpus];
/// The host's memory that kernels may use.
std::set<const void*> registered;

cudaError_t called(const char* function) {
  const std::string name = function + std::strlen("__wrap_");
  calls.push_back(name);
  if (current < 0) current = 0;
  opened[current] = true;
  return name == starved ? cudaErrorMemoryAllocation : cudaSuccess;
}

cudaError_t allocate(const char* function, void** memory, std::size_t bytes) {
  const cudaError_t status = called(function);
  if (status == cudaSuccess) *memory = std::aligned_alloc(256, (bytes / 256 + 1) * 256);
  return status;
}

/// For streams, events and pools, which need only differ from null.
template <class Handle>
cudaError_t make(const char* function, Handle* handle) {
  *handle = reinterpret_cast<Handle>(contexts);
  return called(function);
}

CUresult get_device(CUdevice* device) {
  calls.emplace_back("cuCtxGetDevice");
  *device = current;
  return current < 0 ? CUDA_ERROR_INVALID_CONTEXT : CUDA_SUCCESS;
}
CUresult get_context(int** context) {
  *context = current < 0 ? nullptr : &contexts[current];
  return CUDA_SUCCESS;
}
CUresult set_context(const int* context) {
  current = context == nullptr ? -1 : static_cast<int>(context - contexts);
  return CUDA_SUCCESS;
}
CUresult encode() {
  calls.emplace_back("cuTensorMapEncodeTiled");
  return CUDA_SUCCESS;
}

}  // namespace

// The real runtime is still linked, and makes these calls too.
extern "C" void* __real_dlopen(const char* file, int flags);
extern "C" void* __real_dlsym(void* library, const char* name);
extern "C" void* __wrap_dlopen(const char* file, int flags) {
  return (flags & RTLD_NOLOAD) != 0 ? contexts : __real_dlopen(file, flags);
}
extern "C" void* __wrap_dlsym(void* library, const char* name) {
  if (library != contexts) return __real_dlsym(library, name);
  return std::map<std::string, void*>{
      {"cuCtxGetDevice", reinterpret_cast<void*>(get_device)},
      {"cuCtxGetCurrent", reinterpret_cast<void*>(get_context)},
      {"cuCtxSetCurrent", reinterpret_cast<void*>(set_context)},
      {"cuTensorMapEncodeTiled", reinterpret_cast<void*>(encode)}}[name];
}
STAND_IN(cudaGetLastError)() { return cudaSuccess; }
STAND_IN(cudaDriverGetVersion)(int* version) { return *version = CUDART_VERSION, cudaSuccess; }
STAND_IN(cudaGetDeviceCount)(int* count) {
  calls.emplace_back("cudaGetDeviceCount");
  return *count = gpus, cudaSuccess;
}
STAND_IN(cudaDeviceGetAttribute)(int* value, cudaDeviceAttr name, int device) {
  *value = std::map<cudaDeviceAttr, int>{
      {cudaDevAttrComputeCapabilityMajor, 9},
      {cudaDevAttrMultiProcessorCount, 132},
      {cudaDevAttrWarpSize, 32},
      {cudaDevAttrMaxSharedMemoryPerBlockOptin, 227 * 1024},
      {cudaDevAttrMemoryPoolsSupported, device != gpu_without_pools}}[name];
  return cudaSuccess;
}
STAND_IN(cudaSetDevice)(int device) { return current = device, called(__func__); }
STAND_IN(cudaGetDevice)(int* device) { return *device = current, called(__func__); }

STAND_IN(cudaFuncGetAttributes)(cudaFuncAttributes* attributes) {
  return attributes->ptxVersion = 90, called(__func__);
}
STAND_IN(cudaFuncSetAttribute)() { return was_reset = false, called(__func__); }

STAND_IN(cudaLaunchKernelExC)() { return was_reset ? cudaErrorInvalidValue : called(__func__); }

STAND_IN(cudaPointerGetAttributes)(cudaPointerAttributes* memory, void* pointer) {
  if (was_reset) registered.clear();
  memory->type = registered.contains(pointer) ? cudaMemoryTypeHost : cudaMemoryTypeManaged;
  return memory->devicePointer = pointer, called(__func__);
}
// No kernel runs, so the memory is given what a check writes when it finds no fault.
STAND_IN(cudaHostRegister)(void* memory, std::size_t bytes) {
  std::memset(memory, 0xff, bytes);
  registered.insert(memory);
  return was_reset = false, called(__func__);
}
STAND_IN(cudaMemGetInfo)(std::size_t* /*unused*/, std::size_t* total) {
  return *total = 64 * kept_bytes, called(__func__);
}
STAND_IN(cudaMemPoolCreate)(cudaMemPool_t* pool) { return make(__func__, pool); }
STAND_IN(cudaMemPoolSetAttribute)(cudaMemPool_t, cudaMemPoolAttr, const std::uint64_t* value) {
  return pool_limit = *value, called(__func__);
}
STAND_IN(cudaMemPoolTrimTo)() { return called(__func__); }
STAND_IN(cudaDeviceSynchronize)() { return called(__func__); }
STAND_IN(cudaMalloc)(void** to, std::size_t bytes) { return allocate(__func__, to, bytes); }
STAND_IN(cudaMallocFromPoolAsync)(void** to, std::size_t bytes) {
  return allocate(__func__, to, bytes);
}
STAND_IN(cudaFree)(void* memory) { return std::free(memory), called(__func__); }
STAND_IN(cudaFreeAsync)(void* memory) { return std::free(memory), called(__func__); }
STAND_IN(cudaMemcpyAsync)(void* to, const void* from, std::size_t bytes) {
  return std::memcpy(to, from, bytes), called(__func__);
}
STAND_IN(cudaMemsetAsync)(void* to, int value, std::size_t bytes) {
  return std::memset(to, value, bytes), called(__func__);
}

STAND_IN(cudaThreadExchangeStreamCaptureMode)() { return called(__func__); }
STAND_IN(cudaStreamIsCapturing)(cudaStream_t, cudaStreamCaptureStatus* status) {
  *status = capturing ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
  return called(__func__);
}
STAND_IN(cudaStreamCreateWithFlags)(cudaStream_t* stream) { return make(__func__, stream); }
STAND_IN(cudaStreamWaitEvent)() { return called(__func__); }
STAND_IN(cudaStreamSynchronize)() { return called(__func__); }
STAND_IN(cudaStreamDestroy)() { return called(__func__); }
STAND_IN(cudaEventCreateWithFlags)(cudaEvent_t* event) { return make(__func__, event); }
STAND_IN(cudaEventRecord)() { return called(__func__); }
STAND_IN(cudaEventQuery)() { return called(__func__); }
STAND_IN(cudaEventSynchronize)() { return called(__func__); }
STAND_IN(cudaEventDestroy)() { return called(__func__); }

}  // namespace matloom::gpu::cuda::stand_in
