// Devices, contexts and errors. Nothing here runs until a caller names a GPU.
#include "platforms/cuda/runtime.hpp"

#include <cudaTypedefs.h>

#include <atomic>
#include <vector>

#include "core/allocator.hpp"
#include "core/fail.hpp"
#include "gpu/kernels.hpp"

namespace matloom::cuda {
namespace {

/// Why `cudaGetDeviceCount` returned `status` or no device.
std::string absence(cudaError_t status) {
  int driver = 0;
  if (failed(cudaDriverGetVersion(&driver)) || driver == 0) return "no NVIDIA driver is installed";
  if (status != cudaErrorInsufficientDriver) {
    return cudaGetErrorString(status == cudaSuccess ? cudaErrorNoDevice : status);
  }
  return text("the NVIDIA driver supports CUDA ", driver / 1000, " but this build needs CUDA ",
              CUDART_VERSION / 1000);
}

struct Known {
  Gpu gpu;
  cudaMemPool_t pool;
};

/// What stays the same for the life of the process.
struct Driver {
  explicit Driver(int count) : devices(count) {}

  PFN_cuCtxGetDevice_v2000 get_device =
      reinterpret_cast<PFN_cuCtxGetDevice_v2000>(driver_function("cuCtxGetDevice"));
  PFN_cuCtxGetCurrent_v4000 get_context =
      reinterpret_cast<PFN_cuCtxGetCurrent_v4000>(driver_function("cuCtxGetCurrent"));
  PFN_cuCtxSetCurrent_v4000 set_context =
      reinterpret_cast<PFN_cuCtxSetCurrent_v4000>(driver_function("cuCtxSetCurrent"));
  std::vector<std::atomic<const Known*>> devices;  ///< each null until it is first used
};

/// Never destroyed, so that a destructor may multiply.
Driver* driver = nullptr;

/// Starts the driver, unless that is done.
void check_present(Device device) {
  // A start that throws is tried again.
  static const int count = [&] {
    int found = 0;
    const cudaError_t status = cudaGetDeviceCount(&found);
    if (failed(status) || found == 0) {
      fail(Error::Kind::runtime, "cannot use ", device, ": ", absence(status));
    }
    driver = new Driver(found);
    return found;
  }();
  if (device.kind != Device::Kind::cuda || device.index < 0 || device.index >= count) {
    refuse("cannot use ", device, ": the last GPU of this machine is ", Device::cuda(count - 1));
  }
}

/// Between calls a device's pool keeps this fraction of its memory at most. Mapping a workspace
/// afresh takes longer than most products.
constexpr int kept_fraction = 64;

Known examine(Device device) {
  const DeviceScope scope(device);
  const RelaxedCapture relaxed;
  const auto attribute = [&](cudaDeviceAttr name) {
    int value = 0;
    check(cudaDeviceGetAttribute(&value, name, device.index), "query the GPU");
    return value;
  };
  cudaFuncAttributes image{};
  check_loading([&] { return cudaFuncGetAttributes(&image, kernel_for(CopyArguments{}).entry); },
                "load a kernel");
  const int chip = 10 * attribute(cudaDevAttrComputeCapabilityMajor) +
                   attribute(cudaDevAttrComputeCapabilityMinor);
  int version = 0;
  check(cudaDriverGetVersion(&version), "query the driver");
  const Gpu gpu{.multiprocessors = attribute(cudaDevAttrMultiProcessorCount),
                .capability = image.ptxVersion,
                .shared_bytes = attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin),
                .wgmma = chip == 90,
                .fast_f64 = image.ptxVersion >= 80 &&
                            attribute(cudaDevAttrSingleToDoublePrecisionPerfRatio) <= 2 &&
                            (chip == 80 || chip == 90),
                // A graph can hold an early start from CUDA 12.3 on.
                .overlaps = image.ptxVersion >= 90 && version >= 12030};
  cudaMemPool_t pool = nullptr;
  if (attribute(cudaDevAttrMemoryPoolsSupported) == 0) return {gpu, pool};
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location = {cudaMemLocationTypeDevice, device.index};
  std::size_t unused = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&unused, &total), "query the GPU's memory");
  check(cudaMemPoolCreate(&pool, &properties), "make a memory pool");
  std::uint64_t kept = total / kept_fraction;
  check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept), "size a pool");
  return {gpu, pool};
}

const Known& known(Device device) {
  check_present(device);
  std::atomic<const Known*>& kept = driver->devices[device.index];
  if (kept == nullptr) {
    // No lock is held meanwhile, because an allocator that makes room may wait for another thread.
    auto found = std::make_unique<const Known>(examine(device));
    if (const Known* none = nullptr; kept.compare_exchange_strong(none, found.get())) {
      return *found.release();
    }
    if (found->pool != nullptr)
      succeeds_on(device, [&] { return cudaMemPoolDestroy(found->pool); });
  }
  return *kept;
}

}  // namespace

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
  void* function = nullptr;
#if CUDART_VERSION >= 12050
  const cudaError_t status =
      cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault);
#else
  const cudaError_t status = cudaGetDriverEntryPoint(name, &function, cudaEnableDefault);
#endif
  check(status, "find a function of the driver");
  if (function == nullptr) fail(Error::Kind::runtime, "the NVIDIA driver lacks ", name);
  return function;
}

const Gpu& find_gpu(Device device) { return known(device).gpu; }

cudaMemPool_t find_pool(Device device) { return known(device).pool; }

// The way back is through the driver, because `cudaSetDevice` opens a context on the device.
DeviceScope::DeviceScope(Device device) {
  check_present(device);
  CUdevice current = 0;
  changed_ = driver->get_device(&current) != CUDA_SUCCESS || current != device.index;
  if (!changed_) return;
  if (driver->get_context(&previous_) != CUDA_SUCCESS) previous_ = nullptr;
  check(cudaSetDevice(device.index), "select the GPU");
}

DeviceScope::~DeviceScope() {
  if (changed_) driver->set_context(previous_);
}

RelaxedCapture::RelaxedCapture() { failed(cudaThreadExchangeStreamCaptureMode(&mode_)); }
RelaxedCapture::~RelaxedCapture() { failed(cudaThreadExchangeStreamCaptureMode(&mode_)); }

OwnedEvent make_event(Device device, unsigned flags) {
  cudaEvent_t made = nullptr;
  check(cudaEventCreateWithFlags(&made, cudaEventDisableTiming | flags), "make an event");
  return {made, [device](cudaEvent_t event) {
            succeeds_on(device, [&] { return cudaEventDestroy(event); });
          }};
}

OwnedStream make_stream(Device device) {
  const RelaxedCapture relaxed;
  cudaStream_t made = nullptr;
  check(cudaStreamCreateWithFlags(&made, cudaStreamNonBlocking), "make a stream");
  return {made, [device](cudaStream_t stream) {
            succeeds_on(device, [&] { return cudaStreamDestroy(stream); });
          }};
}

bool is_capturing(void* stream) {
  cudaStreamCaptureStatus capture{};
  check(cudaStreamIsCapturing(static_cast<cudaStream_t>(stream), &capture), "query the stream");
  return capture != cudaStreamCaptureStatusNone;
}

bool is_capturing(Device device, void* stream) {
  const DeviceScope scope(device);
  return is_capturing(stream);
}

std::string describe_gpus() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (failed(status) || count == 0) return text("gpu:      none (", absence(status), ")\n");
  std::string lines;
  for (int index = 0; index < count; ++index) {
    lines += text("gpu:      ", Device::cuda(index), " ");
    cudaDeviceProp gpu{};
    const cudaError_t query = cudaGetDeviceProperties(&gpu, index);
    lines += failed(query)
                 ? text("(", cudaGetErrorString(query), ")\n")
                 : text(gpu.name, ", sm_", gpu.major, gpu.minor, ", ", gpu.multiProcessorCount,
                        " multiprocessors, ", gpu.totalGlobalMem >> 20, " MiB\n");
  }
  return lines;
}

void synchronize(Device device, void* stream) {
  const DeviceScope scope(device);
  check(cudaStreamSynchronize(static_cast<cudaStream_t>(stream)), "finish the work on a stream");
}

int device_count() {
  int count = 0;
  return failed(cudaGetDeviceCount(&count)) ? 0 : count;
}

std::vector<int> compute_capabilities() {
  std::vector<int> capabilities;
  for (int index = 0, count = device_count(); index < count; ++index) {
    int major = 0, minor = 0;
    // `describe_gpus` names a failing GPU, and the others are still of use.
    if (failed(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, index)) ||
        failed(cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, index))) {
      continue;
    }
    capabilities.push_back(10 * major + minor);
  }
  return capabilities;
}

}  // namespace matloom::cuda
