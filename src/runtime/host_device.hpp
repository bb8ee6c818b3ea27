// The back end for a SYCL device that is this machine's CPU. A GPU's kernels would be slow there,
// so the CPU's own run as tasks of the device's queues.
#pragma once

#include <memory>

#include "gpu/plugin.hpp"

namespace matloom {

std::unique_ptr<Backend> make_host_device_backend(const gpu::Plugin& plugin);

/// Until the end of the scope, an error of a task that this thread submits goes to `handler`.
/// Without a handler the thread waits for its turn, and does the work itself.
class HandlingTaskErrors {
 public:
  using Handler = std::function<void(std::exception_ptr)>;

  explicit HandlingTaskErrors(const Handler& handler);
  ~HandlingTaskErrors();
  HandlingTaskErrors(const HandlingTaskErrors&) = delete;
  HandlingTaskErrors& operator=(const HandlingTaskErrors&) = delete;

 private:
  const Handler* outer_;
};

}  // namespace matloom
