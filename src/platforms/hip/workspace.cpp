#include "platforms/hip/workspace.hpp"

#include <algorithm>
#include <bit>

#include "core/allocator.hpp"
#include "platforms/hip/platform.hpp"

namespace matloom::gpu::hip {
namespace {

/// There are few sizes of block, each at most an eighth larger than was asked for, and none tiny.
std::size_t block_bytes(std::size_t bytes) {
  const std::size_t step = std::max<std::size_t>(std::bit_floor(bytes) / 8, 64 << 10);
  return (bytes + step - 1) / step * step;
}

}  // namespace

Buffer Workspace::allocate_lasting(std::size_t bytes) {
  const RelaxedCapture relaxed(platform());
  void* memory = nullptr;
  const auto attempt = [&] { return hipMalloc(&memory, std::max<std::size_t>(bytes, 1)); };
  with_room(device_, [&] {
    if (succeeded(attempt())) return;
    trim(0);
    check(attempt(), "allocate ", bytes, " bytes on ", device_);
  });
  // `hipFree` first waits for all of the device's streams.
  return {static_cast<std::byte*>(memory),
          [device = device_](std::byte* data) { quietly(device, [&] { return hipFree(data); }); }};
}

Buffer Workspace::allocate(std::size_t bytes, hipStream_t stream) {
  const RelaxedCapture relaxed(platform());
  bytes = block_bytes(bytes);
  const auto taken = std::make_shared<Blocks>(reuse(bytes, stream));
  if (taken->empty()) {
    taken->push_back({allocate_lasting(bytes), bytes, platform().make_event(device_)});
  } else {
    // The same handle may by now name another stream, so this does not rely on it.
    platform().order_after(taken->front().released.get(), stream);
  }
  return {taken->front().memory.get(),
          [this, taken, stream](std::byte* /*data*/) { release(*taken, stream); }};
}

Workspace::Blocks Workspace::reuse(std::size_t bytes, hipStream_t stream) {
  const std::lock_guard lock(mutex_);
  // One stream is never made to wait for another's work.
  const auto block = std::ranges::find_if(idle_, [&](const Block& x) {
    return x.bytes == bytes &&
           (x.stream == stream || succeeded(hipEventQuery(as_event(x.released.get()))));
  });
  Blocks taken;
  if (block != idle_.end()) taken.splice(taken.end(), idle_, block);
  return taken;
}

void Workspace::release(Blocks& taken, hipStream_t stream) noexcept {
  Block& block = taken.front();
  block.stream = stream;
  const auto mark = [&] { return hipEventRecord(as_event(block.released.get()), stream); };
  if (block.bytes > most_idle_ || !quietly(device_, mark)) return taken.clear();
  {
    const std::lock_guard lock(mutex_);
    idle_.splice(idle_.begin(), taken);
  }
  trim(most_idle_);
}

void Workspace::trim(std::size_t bytes) {
  Blocks spare;  // freed after the lock is given up, since that waits for the device
  const std::lock_guard lock(mutex_);
  auto block = idle_.begin();
  for (; block != idle_.end() && block->bytes <= bytes; ++block) bytes -= block->bytes;
  spare.splice(spare.end(), idle_, block, idle_.end());
}

}  // namespace matloom::gpu::hip
