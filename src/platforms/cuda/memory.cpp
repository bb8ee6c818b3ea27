// Where a pointer lies, and where memory comes from.
#include <algorithm>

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
  return own(bytes, like.device, cudaMalloc, cudaFree);
}

void CudaPlatform::copy(void* to, const void* from, std::size_t bytes, void* stream) const {
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, as_stream(stream)), "copy memory");
}

void CudaPlatform::fill(void* to, int byte, std::size_t bytes, void* stream) const {
  check(cudaMemsetAsync(to, byte, bytes, as_stream(stream)), "clear memory");
}

}  // namespace matloom::gpu::cuda
