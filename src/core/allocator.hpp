// Lets a caller that has a GPU allocator of its own, such as PyTorch's, supply the workspace. Such
// an allocator may hold nearly all of the GPU's memory, unused, and so leave none for ours.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/backend.hpp"

namespace matloom {

/// Its functions are called on the thread that multiplies, with `device` current. They may be
/// called while a stream is being captured.
class Allocator {
 public:
  virtual ~Allocator() = default;

  /// Memory aligned to 256 bytes, whose release is ordered on `stream`. `bytes` is not 0. Throws an
  /// `Error` of kind `memory` if there is none.
  [[nodiscard]] virtual Buffer allocate(std::size_t bytes, Device device, void* stream) = 0;

  /// Gives unused memory back to the driver. It is called before a second and last try for memory
  /// that must be our own.
  virtual void release_cache(Device device) = 0;
};

/// Whether the driver is asked where each operand and scalar lies. A caller that already knows them
/// all to be on the device that their views name can save that time.
enum class Pointers : std::uint8_t { checked, trusted };

/// Makes an allocator the calling thread's source of stream-ordered GPU workspace, until the end of
/// the scope. Null stands for matloom's own pool. Scopes nest.
class UsingAllocator {
 public:
  explicit UsingAllocator(Allocator* allocator, Pointers pointers = Pointers::checked);
  ~UsingAllocator();
  UsingAllocator(const UsingAllocator&) = delete;
  UsingAllocator& operator=(const UsingAllocator&) = delete;

  /// What the calling thread's innermost scope says.
  [[nodiscard]] static Allocator* allocator();
  [[nodiscard]] static Pointers pointers();

 private:
  Allocator* allocator_;
  Pointers pointers_;
  const UsingAllocator* outer_;
};

/// Calls `attempt`. If that runs out of memory, the thread's allocator releases its cache and
/// `attempt` is called once more.
template <class Attempt>
auto with_room(Device device, Attempt attempt) {
  try {
    return attempt();
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::memory || UsingAllocator::allocator() == nullptr) throw;
  }
  UsingAllocator::allocator()->release_cache(device);
  return attempt();
}

}  // namespace matloom
