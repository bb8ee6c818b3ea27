// Where HIP's runtime would return an error or misbehave, this returns an error.
#include "stand_in.hpp"

#include <elf.h>
#include <hip/hip_runtime_api.h>

#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <utility>

struct ihipStream_t {
  int device;
  bool capturing = false;
  std::atomic<int> recorded = 0;  ///< counts its events
  std::atomic<int> finished = 0;
};
struct ihipEvent_t {
  int device;
  hipStream_t stream = nullptr;
  int turn = 0;

  [[nodiscard]] bool is_pending() const { return stream != nullptr && stream->finished < turn; }
};
struct ihipModule_t {
  int device;
  const matloom::stand_in::EmulatedImage* emulated;
  std::string_view elf;
};
struct ihipModuleSymbol_t {
  hipModule_t module;
  std::uintptr_t kernel;
};

namespace {

using matloom::stand_in::chips;
constexpr int devices = chips.size();

struct Allocation {
  std::size_t bytes;
  int device;
  bool on_host;
  bool managed;
};

matloom::stand_in::Controls controls;
std::mutex mutex;
auto& allocations = *new std::map<const char*, Allocation>;
auto& live_streams = *new std::set<hipStream_t>;
ihipStream_t default_streams[] = {{0}, {1}, {2}, {3}, {4}};
std::atomic<int> captures = 0;

thread_local int current = 0;
thread_local hipError_t last_error = hipSuccess;
thread_local hipStreamCaptureMode capture_mode = hipStreamCaptureModeGlobal;

hipError_t error(hipError_t status) { return last_error = status; }
hipError_t unless(bool wrong, hipError_t status) { return wrong ? error(status) : hipSuccess; }

/// Null for a handle that names no stream.
hipStream_t resolve(hipStream_t stream) {
  if (stream == nullptr || stream == hipStreamPerThread) return &default_streams[current];
  const std::lock_guard lock(mutex);
  return live_streams.contains(stream) ? stream : nullptr;
}

bool breaks_capture() { return captures > 0 && capture_mode != hipStreamCaptureModeRelaxed; }

hipError_t allocate(void** memory, std::size_t bytes, bool on_host, bool managed) {
  if (breaks_capture()) return error(hipErrorStreamCaptureUnsupported);
  const std::lock_guard lock(mutex);
  if (std::cmp_greater(bytes, controls.free_bytes.load())) return error(hipErrorOutOfMemory);
  if (posix_memalign(memory, 256, bytes) != 0) return error(hipErrorOutOfMemory);
  std::memset(*memory, 0xff, bytes);
  allocations[static_cast<char*>(*memory)] = {bytes, current, on_host, managed};
  controls.free_bytes -= static_cast<std::int64_t>(bytes);
  ++controls.allocations;
  return hipSuccess;
}

/// ROCm 6 renamed the member.
void set_type(auto& attributes, hipMemoryType type) {
  if constexpr (requires { attributes.type; }) {
    attributes.type = type;
  } else {
    attributes.memoryType = type;
  }
}

/// Does `work` unless the stream is being captured.
template <class Work>
hipError_t submit(hipStream_t handle, Work work) try {
  hipStream_t stream = resolve(handle);
  if (stream != nullptr && !stream->capturing) work();
  return unless(stream == nullptr, hipErrorContextIsDestroyed);
} catch (const std::exception&) {
  return error(hipErrorLaunchFailure);
}

}  // namespace

matloom::stand_in::Controls* hip_stand_in_controls() { return &controls; }

hipError_t hipGetLastError() { return std::exchange(last_error, hipSuccess); }
const char* hipGetErrorString(hipError_t status) {
  return status == hipErrorOutOfMemory ? "out of memory" : "the stand-in refuses";
}

hipError_t hipGetDeviceCount(int* count) {
  *count = devices;
  return hipSuccess;
}
hipError_t hipGetDevice(int* device) {
  *device = current;
  return hipSuccess;
}
hipError_t hipSetDevice(int device) {
  if (device < 0 || device >= devices) return error(hipErrorInvalidDevice);
  current = device;
  return hipSuccess;
}
hipError_t hipGetDeviceProperties(hipDeviceProp_t* properties, int device) {
  if (device < 0 || device >= devices) return error(hipErrorInvalidDevice);
  *properties = {};
  std::string_view("A stand-in").copy(properties->name, sizeof properties->name);
  std::string_view(chips[device]).copy(properties->gcnArchName, sizeof properties->gcnArchName);
  properties->multiProcessorCount = 6;
  properties->totalGlobalMem = matloom::stand_in::device_bytes;
  return hipSuccess;
}

hipError_t hipMalloc(void** memory, std::size_t bytes) {
  return allocate(memory, bytes, false, false);
}
hipError_t hipMallocManaged(void** memory, std::size_t bytes, unsigned /*flags*/) {
  return allocate(memory, bytes, true, true);
}
hipError_t hipHostMalloc(void** memory, std::size_t bytes, unsigned /*flags*/) {
  return allocate(memory, bytes, true, false);
}
hipError_t hipFree(void* memory) {
  if (breaks_capture()) return error(hipErrorStreamCaptureUnsupported);
  const std::lock_guard lock(mutex);
  const auto freed = allocations.extract(static_cast<char*>(memory));
  if (!freed) return error(hipErrorInvalidValue);
  controls.free_bytes += static_cast<std::int64_t>(freed.mapped().bytes);
  std::free(memory);
  return hipSuccess;
}

hipError_t hipPointerGetAttributes(hipPointerAttribute_t* attributes, const void* pointer) {
  const auto* const byte = static_cast<const char*>(pointer);
  const std::lock_guard lock(mutex);
  *attributes = {};
  const auto above = allocations.upper_bound(byte);
  if (above != allocations.begin()) {
    const auto& [start, found] = *std::prev(above);
    if (byte < start + found.bytes) {
      set_type(*attributes, found.on_host ? hipMemoryTypeHost : hipMemoryTypeDevice);
      attributes->device = found.device;
      attributes->devicePointer = const_cast<void*>(pointer);
      attributes->isManaged = found.managed ? 1 : 0;
      return hipSuccess;
    }
  }
  return unless(controls.is_old, hipErrorInvalidValue);
}

hipError_t hipMemcpyAsync(void* to, const void* from, std::size_t bytes, hipMemcpyKind /*kind*/,
                          hipStream_t stream) {
  return submit(stream, [&] { std::memcpy(to, from, bytes); });
}
hipError_t hipMemsetAsync(void* to, int byte, std::size_t bytes, hipStream_t stream) {
  return submit(stream, [&] { std::memset(to, byte, bytes); });
}

hipError_t hipStreamCreateWithFlags(hipStream_t* stream, unsigned /*flags*/) {
  const std::lock_guard lock(mutex);
  live_streams.insert(*stream = new ihipStream_t{current});
  ++controls.streams;
  return hipSuccess;
}
/// The object stays, for the events that were recorded on it.
hipError_t hipStreamDestroy(hipStream_t stream) {
  const std::lock_guard lock(mutex);
  if (live_streams.erase(stream) == 0) return error(hipErrorContextIsDestroyed);
  --controls.streams;
  return hipSuccess;
}
int hipGetStreamDeviceId(hipStream_t handle) {
  hipStream_t stream = resolve(handle);
  return stream != nullptr ? stream->device : -1;
}
hipError_t hipStreamSynchronize(hipStream_t handle) {
  hipStream_t stream = resolve(handle);
  if (stream == nullptr) return error(hipErrorContextIsDestroyed);
  stream->finished = stream->recorded.load();
  return unless(stream->capturing, hipErrorStreamCaptureUnsupported);
}

hipError_t hipStreamBeginCapture(hipStream_t stream, hipStreamCaptureMode /*mode*/) {
  stream->capturing = true;
  ++captures;
  return hipSuccess;
}
hipError_t hipStreamEndCapture(hipStream_t stream, hipGraph_t* /*graph*/) {
  stream->capturing = false;
  --captures;
  return hipSuccess;
}
hipError_t hipStreamIsCapturing(hipStream_t handle, hipStreamCaptureStatus* status) {
  hipStream_t stream = resolve(handle);
  if (stream == nullptr) return error(hipErrorContextIsDestroyed);
  *status = stream->capturing ? hipStreamCaptureStatusActive : hipStreamCaptureStatusNone;
  return hipSuccess;
}
hipError_t hipThreadExchangeStreamCaptureMode(hipStreamCaptureMode* mode) {
  std::swap(*mode, capture_mode);
  return hipSuccess;
}

hipError_t hipEventCreateWithFlags(hipEvent_t* event, unsigned /*flags*/) {
  *event = new ihipEvent_t{current};
  return hipSuccess;
}
hipError_t hipEventDestroy(hipEvent_t event) {
  delete event;
  return hipSuccess;
}
hipError_t hipEventRecord(hipEvent_t event, hipStream_t handle) {
  hipStream_t stream = resolve(handle);
  if (stream == nullptr || stream->device != event->device) return error(hipErrorInvalidHandle);
  const std::lock_guard lock(mutex);
  *event = {event->device, stream, ++stream->recorded};
  return hipSuccess;
}
hipError_t hipEventQuery(hipEvent_t event) {
  if (breaks_capture()) return error(hipErrorStreamCaptureUnsupported);
  const std::lock_guard lock(mutex);
  return unless(event->is_pending(), hipErrorNotReady);
}
hipError_t hipEventSynchronize(hipEvent_t event) {
  const std::lock_guard lock(mutex);
  if (event->is_pending()) event->stream->finished = event->turn;
  return hipSuccess;
}
hipError_t hipStreamWaitEvent(hipStream_t handle, hipEvent_t event, unsigned /*flags*/) {
  hipStream_t stream = resolve(handle);
  const std::lock_guard lock(mutex);
  if (event->is_pending() && event->stream != stream) ++controls.pending_waits;
  return unless(stream == nullptr, hipErrorContextIsDestroyed);
}

hipError_t hipModuleLoadData(hipModule_t* module, const void* image) {
  if (breaks_capture()) return error(hipErrorStreamCaptureUnsupported);
  const std::string_view name = chips[current];
  const std::string chip(name.substr(0, name.find(':')));
  ihipModule_t loaded{current, nullptr, {}};
  if (std::memcmp(image, ELFMAG, SELFMAG) == 0) {
    const auto& header = *static_cast<const Elf64_Ehdr*>(image);
    loaded.elf = {static_cast<const char*>(image), header.e_shoff};
    if (loaded.elf.find("amdgcn-amd-amdhsa--" + chip) == std::string_view::npos) {
      return error(hipErrorNoBinaryForGpu);
    }
  } else {
    loaded.emulated = static_cast<const matloom::stand_in::EmulatedImage*>(image);
    if (chip != loaded.emulated->chip) return error(hipErrorNoBinaryForGpu);
  }
  *module = new ihipModule_t(loaded);
  ++controls.modules;
  return hipSuccess;
}

hipError_t hipModuleGetFunction(hipFunction_t* function, hipModule_t module, const char* name) {
  // Machine code has a descriptor for each kernel, under the kernel's name and this suffix.
  if (module->emulated == nullptr &&
      module->elf.find(std::string(name) + ".kd") == std::string_view::npos) {
    return error(hipErrorNotFound);
  }
  *function = new ihipModuleSymbol_t{module, std::strtoull(name, nullptr, 16)};
  return hipSuccess;
}

hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned blocks, unsigned blocks_y,
                                 unsigned blocks_z, unsigned threads, unsigned threads_y,
                                 unsigned threads_z, unsigned shared_bytes, hipStream_t stream,
                                 void** parameters, void** /*extra*/) {
  const ihipModule_t& module = *function->module;
  if (controls.fails_launches) return error(hipErrorLaunchFailure);
  if (module.device != current || module.device != hipGetStreamDeviceId(stream)) {
    return error(hipErrorInvalidDevice);
  }
  if (blocks == 0 || std::uint64_t{blocks} * threads > UINT32_MAX || shared_bytes > 65536 ||
      blocks_y * blocks_z * threads_y * threads_z != 1) {
    return error(hipErrorInvalidConfiguration);
  }
  ++controls.launches;
  return submit(stream, [&] {
    if (const auto* const image = module.emulated) {
      image->launch(image->chip, function->kernel, blocks, threads, shared_bytes, parameters);
    }
  });
}
