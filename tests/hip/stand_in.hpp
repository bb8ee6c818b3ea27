// A stand-in for HIP's runtime, which LD_PRELOAD puts in the place of the real one. Its devices'
// memory is the host's. Work is done at once, but an event stays pending until someone waits.
//
// It takes two kinds of image. It runs the kernels of an `EmulatedImage`. For real machine code it
// checks the chip and the kernels' names, and runs nothing.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

namespace matloom::stand_in {

/// As the runtime names them. The tests' build has no kernels for the last.
inline constexpr std::array chips{"gfx942:sramecc+:xnack-", "gfx1100", "gfx90a:sramecc+:xnack-",
                                  "gfx1201", "gfx900:xnack-"};
inline constexpr std::size_t device_bytes = std::size_t{1} << 30;

struct EmulatedImage {
  const char* chip;
  /// `kernel` is the kernel's name, read as a hexadecimal number.
  void (*launch)(const char* chip, std::uintptr_t kernel, unsigned blocks, unsigned threads,
                 unsigned shared_bytes, void** parameters);
};

/// What a test can see and set.
struct Controls {
  /// For `hipMalloc` to hand out, over all devices.
  std::atomic<std::int64_t> free_bytes = device_bytes;
  std::atomic<bool> fails_launches = false;
  /// Whether an unknown pointer is an error, as in ROCm 5.
  std::atomic<bool> is_old = true;

  std::atomic<int> allocations = 0;
  std::atomic<int> modules = 0;
  std::atomic<int> launches = 0;
  std::atomic<int> pending_waits = 0;  ///< of a stream for another's pending event
  std::atomic<int> streams = 0;        ///< that exist
};

}  // namespace matloom::stand_in

/// Tests look it up by name, since they also run without the stand-in.
extern "C" matloom::stand_in::Controls* hip_stand_in_controls();
