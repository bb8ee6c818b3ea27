#include "platforms/cuda/memory.hpp"

#include <algorithm>

#include "core/allocator.hpp"
#include "core/fail.hpp"

namespace matloom::cuda {
namespace {

void check_scalar(const char* name, const Scalar& scalar, const Problem& p) {
  if (scalar.pointer() == nullptr) return;
  check_memory(name, scalar.pointer(), p.device, p.stream);
  if (reinterpret_cast<std::uintptr_t>(scalar.pointer()) % alignment_of(scalar.pointee()) != 0) {
    refuse(name, "'s pointer ", scalar.pointer(), " is not aligned for ", scalar.pointee());
  }
}

/// `allocate(&memory, bytes)` and `free(memory)` are calls of the runtime.
template <class Allocate, class Free>
Buffer own(std::size_t bytes, Device device, Allocate allocate, Free free) {
  const RelaxedCapture relaxed;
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
  if (is_capturing(stream)) {
    fail(Error::Kind::runtime, "a product that needs workspace cannot be captured on ", device,
         ", which has no stream-ordered memory pools");
  }
  return own(bytes, device, cudaMalloc, [stream](void* data) {
    failed(cudaStreamSynchronize(stream));
    return cudaFree(data);
  });
}

}  // namespace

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
  check_scalar("alpha", p.epilogue.alpha, p);
  check_scalar("beta", p.epilogue.beta, p);
}

void check_dense_memory(const Problem& p) {
  if (p.k != 0) check_memory(p.transposed ? "B" : "A", p.a.data, p.device, p.stream);
  check_memory_but_a(p);
}

Buffer allocate_on_stream(std::size_t bytes, Device device, cudaStream_t stream) {
  if (Allocator* const allocator = UsingAllocator::allocator()) {
    return allocator->allocate(std::max<std::size_t>(bytes, 1), device, stream);
  }
  cudaMemPool_t pool = find_pool(device);
  if (pool == nullptr) return allocate_without_pool(bytes, device, stream);
  return own(
      bytes, device,
      [&](void** data, std::size_t size) {
        return cudaMallocFromPoolAsync(data, size, pool, stream);
      },
      [stream](void* data) { return cudaFreeAsync(data, stream); });
}

Buffer allocate_workspace(std::size_t bytes, const Problem& problem) {
  if (bytes == 0) return nullptr;
  return allocate_on_stream(bytes, problem.device, static_cast<cudaStream_t>(problem.stream));
}

Buffer allocate_lasting(std::size_t bytes, Device device) {
  const DeviceScope scope(device);
  return own(bytes, device, cudaMalloc, cudaFree);
}

void transfer(void* to, const void* from, std::size_t bytes, Device device) {
  const DeviceScope scope(device);
  if (bytes != 0) check(cudaMemcpy(to, from, bytes, cudaMemcpyDefault), "copy memory");
  // A copy from pageable memory may return before its last part has reached the device.
  check(cudaStreamSynchronize(nullptr), "finish a copy");
}

}  // namespace matloom::cuda
