// A device's memory, and workspace whose release is ordered on a stream.
//
// HIP has an allocator for that, but releases of ROCm up to 7.2 are reported to corrupt or leak its
// memory. So workspace is made of `hipMalloc` and events alone.
#pragma once

#include <list>
#include <mutex>

#include "gpu/platform.hpp"
#include "platforms/hip/status.hpp"

namespace matloom::gpu::hip {

/// Its functions need a `DeviceScope`, and it must outlive their buffers.
class Workspace {
 public:
  /// It keeps up to `most_idle` bytes that are not in use.
  Workspace(Device device, std::size_t most_idle) : device_(device), most_idle_(most_idle) {}

  /// Dropping it waits for the device only if more than those bytes would then be idle.
  [[nodiscard]] Buffer allocate(std::size_t bytes, hipStream_t stream);
  /// Dropping it waits for the device.
  [[nodiscard]] Buffer allocate_lasting(std::size_t bytes);

 private:
  struct Block {
    Buffer memory;
    std::size_t bytes;
    Handle released;               ///< an event behind its last use
    hipStream_t stream = nullptr;  ///< of that use; it may be gone
  };
  /// Blocks move between lists without an allocation, which a deleter could not report.
  using Blocks = std::list<Block>;

  /// One idle block that suits, or none.
  Blocks reuse(std::size_t bytes, hipStream_t stream);
  void release(Blocks& taken, hipStream_t stream) noexcept;
  /// Frees the oldest idle blocks until no more than `bytes` are left.
  void trim(std::size_t bytes);

  Device device_;
  std::size_t most_idle_;
  std::mutex mutex_;
  Blocks idle_;  ///< the newest first
};

}  // namespace matloom::gpu::hip
