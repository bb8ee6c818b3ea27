// Finds the devices and their facts, and switches contexts. Nothing here runs until a caller names
// a GPU.
#include <cudaTypedefs.h>

#include <atomic>
#include <vector>

#include "core/fail.hpp"
#include "gpu/kernels.hpp"
#include "platforms/cuda/hopper/plan_route.hpp"
#include "platforms/cuda/runtime.hpp"

namespace matloom::gpu::cuda {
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

/// What stays the same for the life of the process.
struct Driver {
  explicit Driver(int count) : devices(count) {}

  PFN_cuCtxGetDevice_v2000 get_device =
      reinterpret_cast<PFN_cuCtxGetDevice_v2000>(driver_function("cuCtxGetDevice"));
  PFN_cuCtxGetCurrent_v4000 get_context =
      reinterpret_cast<PFN_cuCtxGetCurrent_v4000>(driver_function("cuCtxGetCurrent"));
  PFN_cuCtxSetCurrent_v4000 set_context =
      reinterpret_cast<PFN_cuCtxSetCurrent_v4000>(driver_function("cuCtxSetCurrent"));
  std::vector<std::atomic<const DeviceState*>> devices;  ///< each null until it is first used
};

/// Never destroyed, so that a destructor may multiply.
Driver* driver = nullptr;

/// Starts the driver, unless that is done.
void check_present(Device device) {
  // If this throws, the next call tries again.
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

DeviceState examine(Device device) {
  const DeviceScope scope(platform(), device);
  const RelaxedCapture relaxed(platform());
  const auto attribute = [&](cudaDeviceAttr name) {
    int value = 0;
    check(cudaDeviceGetAttribute(&value, name, device.index), "query the GPU");
    return value;
  };
  // A kernel tells which architecture the code that runs here was compiled for.
  const CopyArguments any{};
  cudaFuncAttributes image{};
  check_loading([&] { return cudaFuncGetAttributes(&image, kernels().find(&any).entry); },
                "load a kernel");
  const int chip = 10 * attribute(cudaDevAttrComputeCapabilityMajor) +
                   attribute(cudaDevAttrComputeCapabilityMinor);
  int version = 0;
  check(cudaDriverGetVersion(&version), "query the driver");
  const bool has_engine = image.ptxVersion >= 80;
  const Gpu gpu{.multiprocessors = attribute(cudaDevAttrMultiProcessorCount),
                .lanes = attribute(cudaDevAttrWarpSize),
                .shared_bytes = attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin),
                .has_engine = has_engine,
                .fast_f64 = has_engine &&
                            attribute(cudaDevAttrSingleToDoublePrecisionPerfRatio) <= 2 &&
                            (chip == 80 || chip == 90),
                .native = chip == 90 ? &hopper_route() : nullptr};
  // A kernel's early start (programmatic dependent launch) can be captured in a graph only from
  // CUDA 12.3 on.
  const bool overlaps = image.ptxVersion >= 90 && version >= 12030;
  cudaMemPool_t pool = nullptr;
  if (attribute(cudaDevAttrMemoryPoolsSupported) == 0) return {gpu, overlaps, pool};
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location = {cudaMemLocationTypeDevice, device.index};
  std::size_t unused = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&unused, &total), "query the GPU's memory");
  check(cudaMemPoolCreate(&pool, &properties), "make a memory pool");
  std::uint64_t kept = total / kept_fraction;
  check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept), "size a pool");
  return {gpu, overlaps, pool, kept};
}

}  // namespace

const DeviceState& state_of(Device device) {
  check_present(device);
  std::atomic<const DeviceState*>& kept = driver->devices[device.index];
  if (kept == nullptr) {
    // No lock is held meanwhile, because an allocator that makes room may wait for another thread.
    auto found = std::make_unique<const DeviceState>(examine(device));
    if (const DeviceState* none = nullptr; kept.compare_exchange_strong(none, found.get())) {
      return *found.release();
    }
    if (found->pool != nullptr)
      succeeds_on(device, [&] { return cudaMemPoolDestroy(found->pool); });
  }
  return *kept;
}

const Gpu& CudaPlatform::find_gpu(Device device) const { return state_of(device).gpu; }

Platform::Binding CudaPlatform::bind(Device device) const {
  check_present(device);
  CUdevice current = 0;
  if (driver->get_device(&current) == CUDA_SUCCESS && current == device.index) return {};
  CUcontext previous = nullptr;
  if (driver->get_context(&previous) != CUDA_SUCCESS) previous = nullptr;
  check(cudaSetDevice(device.index), "select the GPU");
  return {true, previous};
}

// The previous context is restored through the driver, because `cudaSetDevice` would open a context
// on the device.
void CudaPlatform::unbind(Binding binding) const noexcept {
  driver->set_context(static_cast<CUcontext>(binding.previous));
}

std::string CudaPlatform::describe() const {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (failed(status) || count == 0) return text("gpu:      none (", absence(status), ")\n");
  std::string lines;
  for (int index = 0; index < count; ++index) {
    lines += text("gpu:      ", Device::cuda(index), " ");
    cudaDeviceProp gpu{};
    const cudaError_t query = cudaGetDeviceProperties(&gpu, index);
    lines +=
        failed(query)
            ? text("(", cudaGetErrorString(query), ")\n")
            : text(gpu.name, ", sm_", gpu.major, gpu.minor, ", ", gpu.multiProcessorCount,
                   " multiprocessors, ", gpu.totalGlobalMem >> 20, " MiB; ",
                   gpu.major == 9 ? "run on hardware"
                                  : "only compiled for this chip, and its routes run on an H100",
                   "\n");
  }
  return lines;
}

int CudaPlatform::device_count() const {
  int count = 0;
  return failed(cudaGetDeviceCount(&count)) ? 0 : count;
}

std::vector<int> CudaPlatform::architectures() const {
  std::vector<int> capabilities;
  for (int index = 0, count = device_count(); index < count; ++index) {
    int major = 0, minor = 0;
    // `describe` names a failing GPU, and the others are still of use.
    if (failed(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, index)) ||
        failed(cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, index))) {
      continue;
    }
    capabilities.push_back(10 * major + minor);
  }
  return capabilities;
}

}  // namespace matloom::gpu::cuda
