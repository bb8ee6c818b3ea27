// Devices, memory and errors. Nothing here runs until a caller names a GPU.
#include "cuda/runtime.hpp"

#include <algorithm>
#include <map>
#include <mutex>

#include "core/allocator.hpp"
#include "core/fail.hpp"
#include "cuda/kernels/kernels.hpp"

namespace matloom::cuda {
namespace {

/// Takes a failure off the thread's record, where a later call would find it.
bool failed(cudaError_t status) {
  if (status != cudaSuccess) cudaGetLastError();
  return status != cudaSuccess;
}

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

void check_present(Device device) {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (failed(status) || count == 0) {
    fail(Error::Kind::runtime, "cannot use ", device, ": ", absence(status));
  }
  if (device.kind != Device::Kind::cuda || device.index < 0 || device.index >= count) {
    refuse("cannot use ", device, ": the last GPU of this machine is ", Device::cuda(count - 1));
  }
}

/// Between calls a device's pool keeps this fraction of its memory at most. Mapping a workspace
/// afresh takes longer than most products.
constexpr int kept_fraction = 64;

struct Known {
  Gpu gpu;
  cudaMemPool_t pool;  ///< our own, so that the settings of the default one stay the program's
};

Known examine(Device device) {
  const DeviceScope scope(device);
  const RelaxedCapture relaxed;
  const auto attribute = [&](cudaDeviceAttr name) {
    int value = 0;
    check(cudaDeviceGetAttribute(&value, name, device.index), "query the GPU");
    return value;
  };
  cudaFuncAttributes image{};
  check(cudaFuncGetAttributes(&image, kernel_for(CopyArguments{}).entry), "load a kernel");
  const int chip = 10 * attribute(cudaDevAttrComputeCapabilityMajor) +
                   attribute(cudaDevAttrComputeCapabilityMinor);
  int driver = 0;
  check(cudaDriverGetVersion(&driver), "query the driver");
  const Gpu gpu{.multiprocessors = attribute(cudaDevAttrMultiProcessorCount),
                .capability = image.ptxVersion,
                .shared_bytes = attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin),
                .wgmma = chip == 90,
                .fast_f64 = image.ptxVersion >= 80 &&
                            attribute(cudaDevAttrSingleToDoublePrecisionPerfRatio) <= 2 &&
                            (chip == 80 || chip == 90),
                // A graph can hold an early start from CUDA 12.3 on.
                .overlaps = image.ptxVersion >= 90 && driver >= 12030};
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
  static std::mutex mutex;
  static auto& devices =
      *new std::map<int, Known>;  // never destroyed, so a destructor may multiply
  const std::lock_guard lock(mutex);
  const auto found = devices.find(device.index);
  return found != devices.end() ? found->second : devices[device.index] = examine(device);
}

void check_allocation(cudaError_t status, std::size_t bytes, Device device) {
  if (status != cudaSuccess) check(status, text("allocate ", bytes, " bytes on ", device).c_str());
}

void check_scalar(const char* name, const Scalar& scalar, const Problem& p) {
  if (scalar.pointer() == nullptr) return;
  check_memory(name, scalar.pointer(), p.device, p.stream);
  if (reinterpret_cast<std::uintptr_t>(scalar.pointer()) % alignment_of(scalar.pointee()) != 0) {
    refuse(name, "'s pointer ", scalar.pointer(), " is not aligned for ", scalar.pointee());
  }
}

template <class Free>
Buffer own(void* memory, Device device, Free free) {
  const auto release = [device, free](std::byte* data) {
    try {
      const DeviceScope owner(device);
      const RelaxedCapture relaxed;
      check(free(data), "free memory");
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
      // A deleter may not throw, and a broken device or stream fails the next call on it too.
    }
  };
  return {static_cast<std::byte*>(memory), release};
}

}  // namespace

void check(cudaError_t status, const char* action) {
  if (!failed(status)) return;
  fail(status == cudaErrorMemoryAllocation ? Error::Kind::memory : Error::Kind::runtime,
       "CUDA could not ", action, ": ", cudaGetErrorString(status));
}

Gpu find_gpu(Device device) {
  check_present(device);
  return known(device).gpu;
}

void enter_context() {
  int device = 0;
  check(cudaGetDevice(&device), "find the current GPU");
  check(cudaSetDevice(device), "select the GPU");
}

void allow_shared_memory(const void* kernel) {
  int device = 0;
  check(cudaGetDevice(&device), "find the current GPU");
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, kernel), "load a kernel");
  // Always the most, so that threads that launch one kernel with different sizes do not compete.
  const int most =
      known(Device::cuda(device)).gpu.shared_bytes - static_cast<int>(attributes.sharedSizeBytes);
  if (attributes.maxDynamicSharedSizeBytes == most) return;
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, most),
        "give a kernel its shared memory");
}

DeviceScope::DeviceScope(Device device) {
  check_present(device);
  check(cudaGetDevice(&previous_), "find the current GPU");
  changed_ = previous_ != device.index;
  if (changed_) check(cudaSetDevice(device.index), "select the GPU");
}

DeviceScope::~DeviceScope() {
  if (changed_) failed(cudaSetDevice(previous_));
}

RelaxedCapture::RelaxedCapture() { failed(cudaThreadExchangeStreamCaptureMode(&mode_)); }
RelaxedCapture::~RelaxedCapture() { failed(cudaThreadExchangeStreamCaptureMode(&mode_)); }

bool is_capturing(void* stream) {
  cudaStreamCaptureStatus capture{};
  check(cudaStreamIsCapturing(static_cast<cudaStream_t>(stream), &capture), "query the stream");
  return capture != cudaStreamCaptureStatusNone;
}

void check_memory(const char* name, const void* pointer, Device device, void* stream) {
  if (UsingAllocator::pointers() == Pointers::trusted) return;
  cudaPointerAttributes memory{};
  check(cudaPointerGetAttributes(&memory, pointer), "look up a pointer");
  if (memory.type == cudaMemoryTypeManaged) return;
  // What a graph allocates is not mapped before its launch, and until then looks like the host's.
  if (memory.type == cudaMemoryTypeUnregistered && is_capturing(stream)) return;
  if (memory.type != cudaMemoryTypeDevice) {
    refuse(name, " is said to be on ", device, " but ", pointer, " is not GPU memory");
  }
  if (memory.device != device.index) {
    refuse(name, " is said to be on ", device, " but ", pointer, " is memory of ",
           Device::cuda(memory.device));
  }
}

void check_memory_but_a(const Problem& p) {
  if (p.k != 0) check_memory(p.transposed ? "A" : "B", p.b.data, p.device, p.stream);
  check_memory("C", p.c.data, p.device, p.stream);
  check_scalar("alpha", p.alpha, p);
  check_scalar("beta", p.beta, p);
}

void check_dense_memory(const Problem& p) {
  if (p.k != 0) check_memory(p.transposed ? "B" : "A", p.a.data, p.device, p.stream);
  check_memory_but_a(p);
}

Buffer allocate_on_stream(std::size_t bytes, Device device, cudaStream_t stream) {
  const DeviceScope scope(device);
  if (Allocator* const allocator = UsingAllocator::allocator()) {
    return allocator->allocate(std::max<std::size_t>(bytes, 1), device, stream);
  }
  const RelaxedCapture relaxed;
  cudaMemPool_t pool = known(device).pool;
  if (pool == nullptr)
    fail(Error::Kind::runtime, "cannot allocate on ", device,
         ": it has no stream-ordered memory pools");
  void* memory = nullptr;
  const cudaError_t status =
      cudaMallocFromPoolAsync(&memory, std::max<std::size_t>(bytes, 1), pool, stream);
  check_allocation(status, bytes, device);
  return own(memory, device, [stream](void* data) { return cudaFreeAsync(data, stream); });
}

Buffer allocate_workspace(std::size_t bytes, const Problem& problem) {
  if (bytes == 0) return nullptr;
  return allocate_on_stream(bytes, problem.device, static_cast<cudaStream_t>(problem.stream));
}

Buffer allocate_lasting(std::size_t bytes, Device device) {
  const DeviceScope scope(device);
  const RelaxedCapture relaxed;
  void* memory = nullptr;
  with_room(device, [&] {
    check_allocation(cudaMalloc(&memory, std::max<std::size_t>(bytes, 1)), bytes, device);
  });
  return own(memory, device, cudaFree);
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

void transfer(void* to, const void* from, std::size_t bytes, Device device) {
  const DeviceScope scope(device);
  if (bytes != 0) check(cudaMemcpy(to, from, bytes, cudaMemcpyDefault), "copy memory");
  // A copy from pageable memory may return before its last part has reached the device.
  check(cudaStreamSynchronize(nullptr), "finish a copy");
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
