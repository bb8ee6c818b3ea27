// Where a pointer lies, and where memory comes from.
#include <algorithm>
#include <list>
#include <map>
#include <mutex>

#include "core/allocator.hpp"
#include "core/fail.hpp"
#include "platforms/cuda/runtime.hpp"

namespace matloom::gpu::cuda {
namespace {

/// `allocate(&memory, bytes)` and `free(memory)` are calls of the runtime.
template <class Allocate, class Free>
Buffer own(std::size_t bytes, Device device, Allocate allocate, Free free) {
  const RelaxedCapture relaxed(platform());
  void* memory = nullptr;
  with_room(device, [&] {
    const cudaError_t status = allocate(&memory, std::max<std::size_t>(bytes, 1));
    if (status != cudaSuccess)
      check(status, text("allocate ", bytes, " bytes on ", device).c_str());
  });
  return {static_cast<std::byte*>(memory),
          [device, free](std::byte* data) { succeeds_on(device, [&] { return free(data); }); }};
}

Buffer allocate_without_pool(std::size_t bytes, Device device, cudaStream_t stream) {
  if (platform().is_capturing(stream)) {
    fail(Error::Kind::runtime, "a product that needs workspace cannot be captured on ", device,
         ", which has no stream-ordered memory pools");
  }
  return own(bytes, device, cudaMalloc, [stream](void* data) {
    failed(cudaStreamSynchronize(stream));
    return cudaFree(data);
  });
}

/// The driver counts memory in use towards what a pool may keep. Lasting memory therefore raises
/// that limit, or it would leave no room for workspace. A pool grows in large steps, and so does
/// the limit, which spares most calls the driver. Returns the limit.
std::uint64_t count_lasting(const DeviceState& state, Index change) {
  constexpr Index step = 32 << 20;
  static std::mutex mutex;
  static auto& lasting =
      *new std::map<const DeviceState*, Index>;  // for destructors that drop some
  const std::lock_guard lock(mutex);
  Index& bytes = lasting[&state];
  const Index steps_before = bytes / step;
  bytes += change;
  std::uint64_t limit = state.kept_bytes + bytes / step * step;
  if (bytes / step != steps_before)
    failed(cudaMemPoolSetAttribute(state.pool, cudaMemPoolAttrReleaseThreshold, &limit));
  return limit;
}

/// `cudaDeviceSynchronize` ends every capture with an error, another thread's too. Freeing memory
/// that is no pool's also waits for the device, and leaves captures alone.
cudaError_t wait_for_device() {
  void* memory = nullptr;
  return failed(cudaMalloc(&memory, 1)) ? cudaDeviceSynchronize() : cudaFree(memory);
}

/// The host's side of a mailbox, in whole pages. It is our own memory and not the driver's, so that
/// it outlives a reset of the device.
struct alignas(4096) Pages {
  std::byte bytes[Mailbox::bytes];
};

/// Null if the pages are not registered with the driver.
void* device_address(const Pages& pages) {
  cudaPointerAttributes memory{};
  if (failed(cudaPointerGetAttributes(&memory, &pages))) return nullptr;
  return memory.type == cudaMemoryTypeHost ? memory.devicePointer : nullptr;
}

}  // namespace

void CudaPlatform::check_memory(const char* name, const void* pointer, const Stream& stream) const {
  const Device device = stream.device;
  cudaPointerAttributes memory{};
  check(cudaPointerGetAttributes(&memory, pointer), "look up a pointer");
  if (memory.type == cudaMemoryTypeManaged) return;
  // What a graph allocates is not mapped before its launch, and until then looks like the host's.
  if (memory.type == cudaMemoryTypeUnregistered && stream.is_capturing()) return;
  if (memory.type != cudaMemoryTypeDevice) {
    refuse(name, " is said to be on ", device, " but ", pointer, " is not GPU memory");
  }
  if (memory.device != device.index) {
    refuse(name, " is said to be on ", device, " but ", pointer, " is memory of ",
           Device::cuda(memory.device));
  }
}

Buffer CudaPlatform::allocate(std::size_t bytes, const Stream& on) const {
  cudaMemPool_t pool = state_of(on.device).pool;
  cudaStream_t stream = as_stream(on.handle);
  if (pool == nullptr) return allocate_without_pool(bytes, on.device, stream);
  return own(
      bytes, on.device,
      [&](void** data, std::size_t size) {
        return cudaMallocFromPoolAsync(data, size, pool, stream);
      },
      [stream](void* data) { return cudaFreeAsync(data, stream); });
}

Buffer CudaPlatform::allocate_lasting(std::size_t bytes, const Stream& like) const {
  const DeviceState& state = state_of(like.device);
  if (state.pool == nullptr || bytes > state.kept_bytes)
    return own(bytes, like.device, cudaMalloc, cudaFree);
  const auto change = static_cast<Index>(bytes);
  return own(
      bytes, like.device,
      [&](void** data, std::size_t size) {
        const cudaError_t status =
            cudaMallocFromPoolAsync(data, size, state.pool, as_stream(like.handle));
        if (status == cudaSuccess) count_lasting(state, change);
        return status;
      },
      [&state, change](void* data) {
        // For a pool's memory, `cudaFree` neither waits nor gives anything back to the driver.
        failed(wait_for_device());
        failed(cudaFree(data));
        return cudaMemPoolTrimTo(state.pool, count_lasting(state, -change));
      });
}

// Registering pages takes far longer than a small kernel, so they are kept for the next borrower.
Mailbox CudaPlatform::borrow_mailbox() const {
  static std::mutex mutex;
  static auto& idle = *new std::list<Pages>;
  const auto taken = std::make_shared<std::list<Pages>>();
  if (const std::lock_guard lock(mutex); !idle.empty())
    taken->splice(taken->end(), idle, idle.begin());
  Pages& pages = taken->empty() ? taken->emplace_back() : taken->front();
  const Buffer on_host(pages.bytes, [taken](std::byte* /*data*/) {
    const std::lock_guard lock(mutex);
    idle.splice(idle.begin(), *taken);
  });
  void* on_device = device_address(pages);
  constexpr unsigned flags = cudaHostRegisterPortable | cudaHostRegisterMapped;
  if (on_device == nullptr && !failed(cudaHostRegister(&pages, sizeof pages, flags)))
    on_device = device_address(pages);
  return on_device != nullptr ? Mailbox{on_host, on_device} : Mailbox{};
}

void CudaPlatform::copy(void* to, const void* from, std::size_t bytes, void* stream) const {
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, as_stream(stream)), "copy memory");
}

void CudaPlatform::fill(void* to, int byte, std::size_t bytes, void* stream) const {
  check(cudaMemsetAsync(to, byte, bytes, as_stream(stream)), "clear memory");
}

}  // namespace matloom::gpu::cuda
