// A platform that needs its own compiler and runtime is a shared library beside libmatloom.so,
// which the registry of devices opens at first use. It exports `matloom_plugin` and nothing else.
#pragma once

#include <functional>
#include <span>

#include "gpu/platform.hpp"

namespace matloom::gpu {

/// What SYCL's queues have beyond a stream: they may run out of order, with events between their
/// commands, and they run functions on the host.
class EventQueues {
 public:
  [[nodiscard]] virtual Device device_of(const void* stream) const = 0;

  /// Calls `submit`. All that it puts on the stream runs in order, after the events that `depends`
  /// points to, and waits for nothing else unless the queue does. Returns the event of its end.
  [[nodiscard]] virtual Handle after(std::span<const void* const> depends, void* stream,
                                     const std::function<void()>& submit) const = 0;

  /// Whether the device is this machine's CPU, so that all its memory is the host's.
  [[nodiscard]] virtual bool is_cpu(Device device) const = 0;

  /// Runs `task` in the stream's order, and then drops it. What it throws goes to the queue's
  /// handler of errors.
  virtual void run_on_host(std::function<void()> task, const Stream& stream) const = 0;

 protected:
  ~EventQueues() = default;
};

struct Plugin {
  /// MATLOOM_VERSION. It stays the first member, since all that follows may change with it.
  const char* release;
  const Platform& platform;
  const EventQueues* queues = nullptr;
};

}  // namespace matloom::gpu

/// It does not call the platform's runtime, and the table is never destroyed.
extern "C" [[gnu::visibility("default")]] const matloom::gpu::Plugin* matloom_plugin();
